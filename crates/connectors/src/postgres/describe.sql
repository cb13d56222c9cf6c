-- The table with the oid $table, and its place in the publication $publication. It takes no lock on the table.
WITH RECURSIVE tree(oid, attached_by) AS (
    SELECT $table::oid, '0'::xid
  UNION ALL
    SELECT inhrelid, i.xmin FROM tree JOIN pg_inherits i ON inhparent = tree.oid
    JOIN pg_class c ON c.oid = inhrelid AND c.relispartition
),
-- Each column's type, unwrapped step by step: any domains, and one array.
types(number, oid, modifier, is_array, depth) AS (
    SELECT attnum, atttypid, atttypmod, false, 0 FROM pg_attribute
    WHERE attrelid = $table AND attnum > 0 AND NOT attisdropped
  UNION ALL
    SELECT number, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
        CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, is_array OR typtype <> 'd', depth + 1
    FROM types JOIN pg_type t USING (oid)
    WHERE typtype = 'd'
        OR NOT is_array AND (SELECT e.typarray = t.oid AND e.typdelim = ',' FROM pg_type e WHERE e.oid = t.typelem)
)
SELECT c.oid::int8, nspname AS schema, relname AS name, relkind AS kind,
    (SELECT coalesce(json_agg(a ORDER BY number), '[]') FROM (
        SELECT attname AS name, attnum AS number, atttypid::int8 AS type_oid, atttypmod AS modifier,
            format_type(atttypid, atttypmod) AS type_name, a.xmin::text::int8 AS changed_by,
            atthasmissing AS has_fast_default, attgenerated AS generated,
            element.oid::int8 AS element_oid, element.modifier AS element_modifier, element.is_array,
            format_type(base.oid, -1) AS base_name,
            ARRAY(SELECT enumlabel FROM pg_enum e WHERE enumtypid = element.oid ORDER BY e.oid) AS labels,
            (SELECT typnamespace::regnamespace::text FROM pg_type WHERE oid = element.oid AND typtype = 'b')
                AS operator_schema
        FROM pg_attribute a
        JOIN (SELECT DISTINCT ON (number) * FROM types ORDER BY number, depth DESC) element ON element.number = attnum
        JOIN (SELECT DISTINCT ON (number) * FROM types WHERE NOT is_array ORDER BY number, depth DESC) base
            ON base.number = attnum
        WHERE attrelid = c.oid) a) AS columns,
    (SELECT coalesce(json_agg(attname ORDER BY place), '[]') FROM (
        SELECT indkey, indnkeyatts FROM pg_index
        WHERE indrelid = c.oid AND indisvalid AND indimmediate AND NOT indisexclusion
            AND (indisprimary OR indisreplident AND c.relreplident = 'i')
        ORDER BY indisreplident DESC LIMIT 1) i, unnest(indkey::int2[]) WITH ORDINALITY k(number, place), pg_attribute
        WHERE attrelid = c.oid AND attnum = number AND place <= indnkeyatts) AS key,
    (SELECT coalesce(json_agg(l ORDER BY oid), '[]') FROM (
        SELECT l.oid::int8, l.oid::regclass::text AS name, l.relfilenode::int8 AS file,
            attached_by::text::int8, l.relkind = 'r' AND l.relpersistence = 'p' AS is_logged,
            l.relreplident = 'f' OR EXISTS (
                SELECT FROM pg_index WHERE indrelid = l.oid AND indisvalid AND indimmediate
                    AND CASE l.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) AS has_identity
        FROM tree JOIN pg_class l USING (oid) WHERE l.relkind <> 'p') l) AS leaves,
    -- Row filters and column lists came with version 15.
    (SELECT r.oid::int8 FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid
        WHERE pubname = $publication AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot
            AND to_json(r)->>'prqual' IS NULL AND to_json(r)->>'prattrs' IS NULL) AS membership
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $table
