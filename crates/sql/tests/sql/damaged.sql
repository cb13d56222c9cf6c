CREATE LOCATION IF NOT EXISTS l WITH (SOURCE = 'MONGODB', URL = 'mongodb://localhost/', USER = 'u', PASSWORD = 'p')
CREATE LOCATION k WITH (SOURCE = KAFKA, BROKERS = 'localhost:9092', SASL_MECHANISM = 'PLAIN', TLS = FALSE)
ALTER LOCATION l SET (URL = 'mongodb://localhost:1/', USER = 'u')
CREATE STREAM IF NOT EXISTS s LOCATION = 'l' COLLECTION = 'db.coll' SOFT_DELETE_FIELD = 'a' SOFT_DELETE_VALUE = 'b'
CREATE STREAM s (id BIGINT NOT NULL, at TIMESTAMP WITH TIME ZONE, n NUMERIC(10, 2)[]) LOCATION = 'k' TOPIC = 't' TYPE = 'CSV' DELIMITER = '\t'
CREATE STREAM s LOCATION = 'l' TABLE = 'public."Orders"'
ALTER STREAM s SET PARTITION 0 OFFSET 42
CREATE CDC TABLE t (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED) WITH (ON_HISTORY_LOST = 'reload')
ALTER CDC TABLE m."fs.files" ATTACH STREAM s
ALTER CDC TABLE orders RELOAD; SYNC CDC TABLE orders; VERIFY CDC TABLE orders
CREATE MIRROR m LOCATION = 'l' COLLECTIONS = 'db.$' EXCLUDE = 'db.tmp$, db.log' ENABLE_IMAGES = TRUE CONSISTENT = TRUE
ALTER MIRROR m PAUSE; SYNC MIRROR m; DROP MIRROR IF EXISTS m
CREATE TABLE p (a INT NOT NULL, b VARCHAR(3), c ARRAY(DOUBLE PRECISION))
CREATE TABLE p (a, b) AS SELECT "$op", doc FROM READ_STREAM(STREAM s, consume => false, LIMIT => 0, snapshot => true)
INSERT INTO p (a, b) VALUES (1, 'x'), (DEFAULT, NULL); DELETE FROM p AS q WHERE q.a = 1; TRUNCATE TABLE p
CREATE OR REPLACE VIEW v (a) AS SELECT doc.a FROM READ_SNAPSHOT(STREAM s); DROP VIEW v CASCADE
CREATE APPLICATION admin.a; CREATE SOURCE s USING MongoDBReader (Collections: 'a.$', MongoDBConfig: '{\"a.b\": {}}') OUTPUT TO c
CREATE TARGET t USING FileWriter (Directory: 'd', FileName: 'f') INPUT FROM c; END APPLICATION a
QUIESCE APPLICATION a; SHOW a CHECKPOINT HISTORY
SET max_staleness = '5s'; SHOW max_staleness; RESET max_staleness
BEGIN READ ONLY; SAVEPOINT a; ROLLBACK TO a; COMMIT
SELECT doc.ship.City, doc."a.b", doc['a'].b, doc.items[0].sku, doc->'items'->1->>'sku' FROM orders ORDER BY _id
SELECT JSON_VALUE(doc.status), sum(doc.amount::NUMERIC), avg(TRY_CAST(doc.amount AS DOUBLE PRECISION)) FROM orders GROUP BY 1
SELECT c.doc.name, item.sku FROM orders o JOIN customers c ON o.doc.customerId = c._id CROSS JOIN UNNEST(JSON_ARRAY_ELEMENTS(o.doc.items)) AS item
SELECT doc::TEXT FROM orders WHERE _id IN (1, 2.0, '"7"') OR doc.at >= '2024-01-01' AND doc.amount BETWEEN 1 AND 9.5
SELECT doc.amount['$numberDecimal'], '{"a":[1]}'::JSON -> 'a', doc.status = ANY (ARRAY['paid']) FROM orders WHERE doc.rush LIMIT 3
SELECT rank() OVER (PARTITION BY doc.status ORDER BY doc.amount DESC), coalesce(doc.user, doc.status) FROM orders
WITH t AS (SELECT doc AS d FROM orders) SELECT d.items, (SELECT count(*) FROM customers WHERE doc._id = d.customerId) FROM t
SELECT CASE WHEN doc.amount IS NULL THEN 0 ELSE 9223372036854775807 / doc._id::BIGINT END, doc.at::TIMESTAMPTZ + INTERVAL '1 day' FROM orders
EXPLAIN SELECT DISTINCT doc.status FROM orders UNION ALL SELECT doc.name FROM customers
SELECT table_name, state FROM information_schema.cdc_ingests WHERE table_name LIKE 'o%' -- a note
