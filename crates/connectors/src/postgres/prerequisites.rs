//! What `CREATE STREAM` and `ATTACH STREAM` check, each with its fix.

use postgres_protocol::escape::escape_literal;
use serde::Deserialize;
use tailwater_model::{Column, Error, ErrorKind, Identifier, Origin, Result, StreamRequest, Table, TableKind};

use super::errors::{MORE_SLOTS, malformed, unsuitable};
use super::server::Server;
use super::table::SourceTable;
use super::values::holds;

const OLDEST_VERSION: u32 = 140_000;
/// The first version that can publish stored generated columns.
pub(super) const GENERATED_COLUMNS_VERSION: u32 = 180_000;

#[derive(Deserialize)]
struct Deployment {
    version: u32,
    wal_level: String,
    is_standby: bool,
    has_room: bool,
    may_replicate: bool,
    may_publish: bool,
    /// These two are SQL.
    role: String,
    database: String,
}

const DEPLOYMENT: &str = "SELECT current_setting('server_version_num')::int AS version,
    current_setting('wal_level') AS wal_level, pg_is_in_recovery() AS is_standby,
    (SELECT count(*) FROM pg_replication_slots) < current_setting('max_replication_slots')::int AS has_room,
    EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
        OR rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')) AS may_replicate,
    has_database_privilege(current_database(), 'CREATE') AS may_publish,
    quote_ident(current_user) AS role, quote_ident(current_database()) AS database";

#[derive(Deserialize)]
struct Access {
    oid: u32,
    owns: bool,
    may_select: bool,
    may_use_schema: bool,
    has_policies: bool,
    /// These three are SQL.
    name: String,
    schema: String,
    owner: String,
}

/// The table that a new stream is to read, and the stream's columns.
pub(super) async fn inspect(server: &Server, request: &StreamRequest) -> Result<(SourceTable, Vec<Column>)> {
    let deployment: Deployment = server.record(DEPLOYMENT).await?.ok_or_else(|| malformed("settings"))?;
    deployment.check()?;
    let access = Access::find(server, &request.object).await?;
    let table = SourceTable::describe(server, access.oid, "").await?.ok_or_else(|| no_table(&request.object))?;
    if !matches!(table.kind, 'r' | 'p') {
        let why = format!("{} is a view or the like, not a table, and has no changes in the WAL", access.name);
        return Err(unsuitable(why, "Create a stream for each table under it"));
    }
    access.check(&deployment.role)?;
    check_leaves(&table)?;

    let is_sent =
        |generated: &str| generated.is_empty() || generated == "s" && deployment.version >= GENERATED_COLUMNS_VERSION;
    let own = table.columns.iter().filter(|column| is_sent(&column.generated));
    let columns: Vec<_> = match &request.columns[..] {
        [] => own.map(|column| Column::new(&column.name, column.column_type())).collect(),
        // None is NOT NULL, since a delete carries only the key.
        listed => listed.iter().map(|column| Column::new(&column.name, column.column_type.clone())).collect(),
    };
    table.check_columns(&columns)?;
    for name in columns.iter().map(|column| &column.name).chain(&table.key) {
        if !is_sent(&table.require_column(name)?.generated) {
            let why = format!("column {} is generated, and this Postgres does not send its changes", Identifier(name));
            return Err(unsuitable(why, "Leave it out. From version 18, Postgres sends those that are STORED"));
        }
    }
    Ok((table, columns))
}

impl Deployment {
    fn check(&self) -> Result<()> {
        let Self { role, database, wal_level, .. } = self;
        let denied = |why: String, fix: String| Error::new(ErrorKind::SourceDenied, why).with_hint(fix);
        Err(if self.version < OLDEST_VERSION {
            unsuitable("the server's version is older than Postgres 14", "Upgrade it to 14 or later")
        } else if self.is_standby {
            unsuitable("the server is a standby, where no publication can be made", "Name the primary in the URL")
        } else if wal_level != "logical" {
            let fix = "Run ALTER SYSTEM SET wal_level = logical, and restart Postgres";
            unsuitable(format!("wal_level is {wal_level}, and must be logical"), fix)
        } else if !self.may_replicate {
            let fix = format!("Run ALTER ROLE {role} REPLICATION, or on RDS GRANT rds_replication TO {role}");
            denied(format!("role {role} has no right to replication"), fix)
        } else if !self.may_publish {
            let fix = format!("Run GRANT CREATE ON DATABASE {database} TO {role}");
            denied(format!("role {role} has no right to create a publication"), fix)
        } else if !self.has_room {
            unsuitable("all replication slots are in use", MORE_SLOTS)
        } else {
            return Ok(());
        })
    }
}

impl Access {
    /// The name is taken as it stands, or else as SQL would take it. Its schema is `public` unless it has one.
    async fn find(server: &Server, object: &str) -> Result<Self> {
        let (exact, folded) = (escape_literal(object), escape_literal(&fold(object)));
        let query = format!(
            "SELECT c.oid::int8, pg_has_role(relowner, 'USAGE') AS owns, has_table_privilege(c.oid, 'SELECT') AS may_select,
                has_schema_privilege(n.oid, 'USAGE') AS may_use_schema, row_security_active(c.oid) AS has_policies,
                c.oid::regclass::text AS name, quote_ident(nspname) AS schema, relowner::regrole::text AS owner
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
                unnest(ARRAY[{exact}, {folded}, 'public.' || {exact}, 'public.' || {folded}]) WITH ORDINALITY w(name, rank)
            WHERE nspname || '.' || relname = w.name ORDER BY rank LIMIT 1"
        );
        server.record(&query).await?.ok_or_else(|| no_table(object))
    }

    fn check(&self, role: &str) -> Result<()> {
        let Self { name, schema, owner, .. } = self;
        let (why, fix) = if !self.may_use_schema {
            (format!("may not use schema {schema}"), format!("GRANT USAGE ON SCHEMA {schema} TO {role}"))
        } else if !self.owns {
            let fix = format!("GRANT {owner} TO {role}, or ALTER TABLE {name} OWNER TO {role}");
            (format!("does not own {name}, as it must to publish it"), fix)
        } else if !self.may_select {
            (format!("may not read {name}"), format!("GRANT SELECT ON {name} TO {role}"))
        } else if self.has_policies {
            (format!("is subject to row-level security on {name}"), format!("ALTER ROLE {role} BYPASSRLS"))
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::SourceDenied, format!("role {role} {why}")).with_hint(format!("Run {fix}")))
    }
}

/// A name without its quotes, and in lower case outside them.
fn fold(name: &str) -> String {
    let parts: Vec<_> = name.split('"').collect();
    let unquoted = parts.iter().enumerate().map(|(at, part)| match at % 2 {
        0 if part.is_empty() && at > 0 && at + 1 < parts.len() => "\"".to_owned(),
        0 => part.to_ascii_lowercase(),
        _ => (*part).to_owned(),
    });
    unquoted.collect()
}

fn no_table(object: &str) -> Error {
    Error::new(ErrorKind::SourceUnsuitable, format!("table {object} does not exist"))
        .with_hint("Give TABLE = 'schema.table', and name its database in the location's URL")
}

pub(super) fn check_leaves(table: &SourceTable) -> Result<()> {
    for leaf in &table.leaves {
        let name = &leaf.name;
        if !leaf.is_logged {
            let why = format!("{name} is unlogged, temporary or foreign, and has no changes in the WAL");
            return Err(unsuitable(why, format!("If it is unlogged, run ALTER TABLE {name} SET LOGGED")));
        }
        if !leaf.has_identity {
            return Err(unsuitable(
                format!("{name} has no replica identity, so Postgres refuses its updates once it is published"),
                format!(
                    "Give it a primary key that is not deferrable and run ALTER TABLE {name} REPLICA IDENTITY DEFAULT, \
                     or run ALTER TABLE {name} REPLICA IDENTITY FULL"
                ),
            ));
        }
    }
    Ok(())
}

pub(crate) fn check_table(origin: &Origin, table: &Table) -> Result<()> {
    let invalid = |why: String, fix: String| Err(Error::new(ErrorKind::Invalid, why).with_hint(fix));
    let object = &origin.object;
    if origin.key.is_empty() {
        let fix = "Give it a primary key that is not deferrable and create the stream again, or use READ_STREAM";
        return invalid(format!("{object} has no key, which a CDC table needs"), fix.to_owned());
    }
    if table.kind != TableKind::Typed {
        let why = "a CDC table of _id and doc takes only a collection's documents".to_owned();
        return invalid(why, format!("Declare the columns of {object}"));
    }
    for Column { name, column_type, .. } in &table.columns {
        let (source, name) = (origin.columns.iter().find(|column| column.name == *name), Identifier(name));
        let Some(Column { column_type: source, .. }) = source else {
            let names: Vec<_> = origin.columns.iter().map(|column| Identifier(&column.name).to_string()).collect();
            return invalid(format!("the stream has no column {name}"), format!("It has {}", names.join(", ")));
        };
        if !holds(column_type, source) {
            let why = format!("column {name} is {source} in the stream, which does not fit into {column_type}");
            return invalid(why, format!("Declare it as {source}"));
        }
    }
    if !is_same_key(&origin.key, &table.key) {
        let key = origin.key.iter().map(|name| Identifier(name).to_string()).collect::<Vec<_>>().join(", ");
        let why = format!("the table's primary key is not the key by which Postgres identifies rows of {object}");
        return invalid(why, format!("Declare PRIMARY KEY ({key}) NOT ENFORCED"));
    }
    Ok(())
}

pub(super) fn is_same_key(one: &[String], other: &[String]) -> bool {
    one.len() == other.len() && one.iter().all(|name| other.contains(name))
}
