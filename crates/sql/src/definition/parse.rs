//! `CREATE`, `ALTER`, `DROP`, `SYNC` and `VERIFY`.

use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_model::{
    ColumnType, Ddl, MirrorChanges, MirrorSpec, ObjectName, OnHistoryLost, Pattern, Result, Selection, SourceKind,
    StreamRequest, TableAction, TableKind, TableShape,
};

use super::Definition;
use super::options::{Given, invalid};
use crate::error::unsupported;
use crate::information_schema;
use crate::parse::{Tokens, column_list};

const OBJECTS: [&str; 4] = ["LOCATION", "STREAM", "CDC TABLE", "MIRROR"];
#[rustfmt::skip]
const OTHER_OBJECTS: [&str; 20] = [
    "APPLICATION", "DATABASE", "EXTENSION", "EXTERNAL TABLE", "FUNCTION", "INDEX", "MATERIALIZED VIEW", "OR REPLACE",
    "ROLE", "SCHEMA", "SEQUENCE", "SOURCE", "TABLE", "TARGET", "TEMP", "TEMPORARY", "UNBOUNDED", "UNIQUE", "USER",
    "VIEW",
];

pub(crate) fn parse(tokens: &mut Tokens) -> Result<Definition> {
    let verb = tokens
        .take_any(&["CREATE", "ALTER", "DROP", "SYNC", "VERIFY"])
        .ok_or_else(|| tokens.expected("a statement"))?;
    let object = tokens.take_any(&OBJECTS).or_else(|| tokens.take_any(&OTHER_OBJECTS));
    let object = object.ok_or_else(|| tokens.expected("LOCATION, STREAM, CDC TABLE, MIRROR, TABLE or VIEW"))?;
    Ok(Definition::Define(match (verb, object) {
        ("SYNC", "CDC TABLE") => return Ok(Definition::Sync(tokens.table_name()?)),
        ("SYNC", "MIRROR") => return Ok(Definition::SyncMirror(tokens.name()?)),
        ("VERIFY", "CDC TABLE") => return Ok(Definition::Verify(tokens.table_name()?)),
        ("CREATE", "STREAM") => return create_stream(tokens),
        ("CREATE", "LOCATION") => create_location(tokens)?,
        ("CREATE", "CDC TABLE") => create_cdc_table(tokens)?,
        ("CREATE", "MIRROR") => create_mirror(tokens)?,
        ("ALTER", "LOCATION") => alter_location(tokens)?,
        ("ALTER", "CDC TABLE") => Ddl::AlterCdcTable { name: tokens.table_name()?, action: table_action(tokens)? },
        ("ALTER", "MIRROR") => alter_mirror(tokens)?,
        ("DROP", "LOCATION" | "STREAM" | "CDC TABLE" | "MIRROR") => {
            let if_exists = tokens.take("IF EXISTS");
            let object = match object {
                "LOCATION" => ObjectName::Location(tokens.name()?),
                "STREAM" => ObjectName::Stream(tokens.name()?),
                "MIRROR" => ObjectName::Mirror(tokens.name()?),
                _ => ObjectName::CdcTable(tokens.table_name()?),
            };
            Ddl::Drop { object, if_exists }
        }
        (_, "TABLE") => {
            let hint = format!("For a table that follows a stream, write {verb} CDC TABLE");
            return Err(unsupported(format!("{verb} TABLE")).with_hint(hint));
        }
        _ => return Err(unsupported(format!("{verb} {object}"))),
    }))
}

pub(crate) fn check_schema(schema: &str) -> Result<()> {
    if [information_schema::NAME, "pg_catalog"].contains(&schema) {
        return Err(invalid(format!("the schema {schema} is reserved")));
    }
    Ok(())
}

fn create_location(tokens: &mut Tokens) -> Result<Ddl> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = tokens.name()?;
    tokens.expect("WITH")?;
    let mut given = Given::parse(tokens, "CREATE LOCATION")?;
    let source = given.require("source")?;
    let source = SourceKind::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(source.trim()));
    let source = source.ok_or_else(|| {
        invalid("the SOURCE is not known").with_hint("Write SOURCE = 'MONGODB', 'COSMOSDB', 'POSTGRES' or 'KAFKA'")
    })?;
    let url = given.require(if source == SourceKind::Kafka { "brokers" } else { "url" })?;
    let (user, password) = (given.take("user"), given.take("password").map(Into::into));
    Ok(Ddl::CreateLocation { name, if_not_exists, source, url, user, password, options: given.rest })
}

fn alter_location(tokens: &mut Tokens) -> Result<Ddl> {
    let name = tokens.name()?;
    tokens.expect("SET")?;
    let mut given = Given::parse(tokens, "ALTER LOCATION")?;
    if given.rest.0.is_empty() || given.take("source").is_some() {
        return Err(invalid("ALTER LOCATION changes URL, USER or PASSWORD, and never SOURCE"));
    }
    let url = given.take("url").or_else(|| given.take("brokers"));
    let (user, password) = (given.take("user"), given.take("password").map(Into::into));
    Ok(Ddl::AlterLocation { name, url, user, password, options: given.rest })
}

fn create_stream(tokens: &mut Tokens) -> Result<Definition> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = tokens.name()?;
    let (columns, key) = if tokens.take_sign(&Token::LParen) { column_list(tokens)? } else { Default::default() };
    if !key.is_empty() {
        return Err(invalid("a stream has no PRIMARY KEY").with_hint("Declare it on the CDC table"));
    }
    let mut given = Given::parse(tokens, "CREATE STREAM")?;
    let location = given.require("location")?;
    let named = |option: &'static str| Some((option, given.take(&option.to_ascii_lowercase())?));
    let (option, object) = (["COLLECTION", "TABLE", "TOPIC"].into_iter().find_map(named))
        .ok_or_else(|| invalid("CREATE STREAM needs COLLECTION = '…', TABLE = '…' or TOPIC = '…'"))?;
    let request = StreamRequest { object, columns, options: given.rest };
    Ok(Definition::CreateStream { ddl: Ddl::CreateStream { name, if_not_exists, location, request }, option })
}

fn create_mirror(tokens: &mut Tokens) -> Result<Ddl> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = tokens.name()?;
    check_schema(&name)?;
    let mut given = Given::parse(tokens, "CREATE MIRROR")?;
    let location = given.require("location")?;
    let include = Pattern::parse_list(&given.require("collections")?)?;
    let exclude = Pattern::parse_list(&given.take("exclude").unwrap_or_default())?;
    let database = include.first().map(|pattern| pattern.database.clone()).unwrap_or_default();
    let (enable_images, consistent) = (given.take_flag("enable_images")?, given.take_flag("consistent")?);
    let collections = Selection { include, exclude };
    let spec = MirrorSpec { database, collections, enable_images, consistent, options: given.rest };
    spec.check().map(|()| Ddl::CreateMirror { name, if_not_exists, location, spec })
}

fn alter_mirror(tokens: &mut Tokens) -> Result<Ddl> {
    let name = tokens.name()?;
    let action = tokens.take_any(&["PAUSE", "RESUME", "SET"]).ok_or_else(|| tokens.expected("PAUSE, RESUME or SET"))?;
    if action != "SET" {
        return Ok(Ddl::AlterMirror { name, paused: action == "PAUSE" });
    }
    let given = Given::parse(tokens, "ALTER MIRROR")?.rest;
    given.allow_only(&["collections", "exclude", "enable_images"], "COLLECTIONS, EXCLUDE and ENABLE_IMAGES")?;
    let patterns = |option| given.get(option).map(Pattern::parse_list).transpose();
    let (include, exclude) = (patterns("collections")?, patterns("exclude")?);
    Ok(Ddl::SetMirror {
        name,
        changes: MirrorChanges { include, exclude, enable_images: given.flag("enable_images")? },
    })
}

fn create_cdc_table(tokens: &mut Tokens) -> Result<Ddl> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = tokens.table_name()?;
    check_schema(&name.schema)?;
    let shape = shape(tokens)?;
    let mut on_history_lost = OnHistoryLost::default();
    if tokens.take("WITH") {
        let mut given = Given::parse(tokens, "CREATE CDC TABLE")?;
        on_history_lost = match given.take("on_history_lost").map(|value| value.to_ascii_lowercase()).as_deref() {
            Some("error") | None => OnHistoryLost::Error,
            Some("reload") => OnHistoryLost::Reload,
            Some(_) => return Err(invalid("ON_HISTORY_LOST must be 'error' or 'reload'")),
        };
        given.rest.allow_only(&[], "ON_HISTORY_LOST")?;
    }
    Ok(Ddl::CreateCdcTable { name, if_not_exists, shape, on_history_lost })
}

fn shape(tokens: &mut Tokens) -> Result<TableShape> {
    let for_documents = "For a collection write (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)";
    tokens.expect_sign(&Token::LParen)?;
    let (columns, key) = column_list(tokens)?;
    let type_of = |name| columns.iter().find(|column| column.name == name).map(|column| &column.column_type);
    let kind = match (columns.len(), type_of("_id"), type_of("doc")) {
        _ if key.is_empty() => return Err(invalid("a CDC table needs a PRIMARY KEY").with_hint(for_documents)),
        (2, Some(ColumnType::Text), Some(ColumnType::Json)) if key == ["_id"] => TableKind::Documents,
        (2, Some(_), Some(_)) => {
            return Err(invalid("_id and doc are the columns of documents, whose key is _id").with_hint(for_documents));
        }
        _ => TableKind::Typed,
    };
    Ok(TableShape { kind, columns, key })
}

fn table_action(tokens: &mut Tokens) -> Result<TableAction> {
    Ok(match tokens.take_any(&["ATTACH STREAM", "DETACH STREAM", "RESUME", "PAUSE", "RELOAD"]) {
        Some("ATTACH STREAM") => TableAction::Attach { stream: tokens.name()? },
        Some("DETACH STREAM") => TableAction::Detach,
        Some("RESUME") => TableAction::Resume,
        Some("PAUSE") => TableAction::Pause,
        Some(_) => TableAction::Reload,
        None => return Err(tokens.expected("ATTACH STREAM, DETACH STREAM, RESUME, PAUSE or RELOAD")),
    })
}
