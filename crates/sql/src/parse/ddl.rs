//! `CREATE`, `ALTER`, `DROP`, `SYNC` and `VERIFY`.

use std::collections::HashMap;

use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_model::{
    Column, ColumnType, Ddl, Error, ErrorKind, ObjectName, OnHistoryLost, Result, SourceKind, TableAction,
};

use super::tokens::Tokens;
use crate::error::unsupported;
use crate::information_schema;
use crate::statement::Command;

const OBJECTS: [&str; 3] = ["LOCATION", "STREAM", "CDC TABLE"];
#[rustfmt::skip]
const OTHER_OBJECTS: [&str; 21] = [
    "APPLICATION", "DATABASE", "EXTENSION", "EXTERNAL TABLE", "FUNCTION", "INDEX", "MATERIALIZED VIEW", "MIRROR",
    "OR REPLACE", "ROLE", "SCHEMA", "SEQUENCE", "SOURCE", "TABLE", "TARGET", "TEMP", "TEMPORARY", "UNBOUNDED", "UNIQUE",
    "USER", "VIEW",
];

pub(super) fn parse(tokens: &mut Tokens) -> Result<Command> {
    let verb = tokens
        .take_any(&["CREATE", "ALTER", "DROP", "SYNC", "VERIFY"])
        .ok_or_else(|| tokens.expected("a statement"))?;
    let object = tokens.take_any(&OBJECTS).or_else(|| tokens.take_any(&OTHER_OBJECTS));
    let object = object.ok_or_else(|| tokens.expected("LOCATION, STREAM or CDC TABLE"))?;
    let ddl = match (verb, object) {
        ("SYNC", "CDC TABLE") => return Ok(Command::Sync(tokens.table_name()?)),
        ("VERIFY", "CDC TABLE") => return Ok(Command::Verify(tokens.table_name()?)),
        ("CREATE", "LOCATION") => create_location(tokens)?,
        ("CREATE", "STREAM") => create_stream(tokens)?,
        ("CREATE", "CDC TABLE") => create_cdc_table(tokens)?,
        ("ALTER", "CDC TABLE") => Ddl::AlterCdcTable { name: tokens.table_name()?, action: table_action(tokens)? },
        ("DROP", "LOCATION" | "STREAM" | "CDC TABLE") => {
            let if_exists = tokens.take("IF EXISTS");
            let object = match object {
                "LOCATION" => ObjectName::Location(tokens.name()?),
                "STREAM" => ObjectName::Stream(tokens.name()?),
                _ => ObjectName::CdcTable(tokens.table_name()?),
            };
            Ddl::Drop { object, if_exists }
        }
        (_, "TABLE") => {
            let hint = format!("For a table that follows a stream, write {verb} CDC TABLE");
            return Err(unsupported(format!("{verb} TABLE")).with_hint(hint));
        }
        _ => return Err(unsupported(format!("{verb} {object}"))),
    };
    Ok(Command::Define(ddl))
}

fn create_location(tokens: &mut Tokens) -> Result<Ddl> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = tokens.name()?;
    tokens.expect("WITH")?;
    let mut options = Options::parse(tokens, "CREATE LOCATION")?;
    let source = match options.require("source")?.to_ascii_uppercase().as_str() {
        "MONGODB" => SourceKind::MongoDb,
        known @ ("COSMOSDB" | "POSTGRES" | "KAFKA") => return Err(unsupported(format!("SOURCE = '{known}'"))),
        _ => return Err(invalid("the SOURCE is not known").with_hint("Write SOURCE = 'MONGODB'")),
    };
    let (url, user, password) = (options.require("url")?, options.take("user"), options.take("password"));
    options.finish("SOURCE, URL, USER and PASSWORD")?;
    Ok(Ddl::CreateLocation { name, if_not_exists, source, url, user, password: password.map(Into::into) })
}

fn create_stream(tokens: &mut Tokens) -> Result<Ddl> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = tokens.name()?;
    if tokens.take_sign(&Token::LParen) {
        return Err(unsupported("a stream with a column list")
            .with_hint("Leave it out: every MongoDB stream has the columns _id and doc"));
    }
    let mut options = Options::parse(tokens, "CREATE STREAM")?;
    if let Some(other) = ["table", "topic"].into_iter().find(|other| options.take(other).is_some()) {
        return Err(unsupported(format!("a stream of a {other}")).with_hint("Write COLLECTION = 'database.collection'"));
    }
    let (location, collection) = (options.require("location")?, options.require("collection")?);
    options.finish("LOCATION and COLLECTION")?;
    Ok(Ddl::CreateStream { name, if_not_exists, location, collection })
}

fn create_cdc_table(tokens: &mut Tokens) -> Result<Ddl> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = tokens.table_name()?;
    if [information_schema::NAME, "pg_catalog"].contains(&name.schema.as_str()) {
        return Err(invalid(format!("the schema {} is reserved", name.schema)));
    }
    let columns = columns(tokens)?;
    let mut on_history_lost = OnHistoryLost::default();
    if tokens.take("WITH") {
        let mut options = Options::parse(tokens, "CREATE CDC TABLE")?;
        on_history_lost = match options.take("on_history_lost").map(|value| value.to_ascii_lowercase()).as_deref() {
            Some("error") | None => OnHistoryLost::Error,
            Some("reload") => OnHistoryLost::Reload,
            Some(_) => return Err(invalid("ON_HISTORY_LOST must be 'error' or 'reload'")),
        };
        options.finish("ON_HISTORY_LOST")?;
    }
    Ok(Ddl::CreateCdcTable { name, if_not_exists, columns, on_history_lost })
}

fn columns(tokens: &mut Tokens) -> Result<Vec<Column>> {
    let wrong_shape = || {
        invalid("a CDC table has the columns _id and doc, and its key is _id")
            .with_hint("Write (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED), and read fields as doc.name")
    };
    let (mut columns, mut key) = (Vec::new(), Vec::new());
    tokens.expect_sign(&Token::LParen)?;
    loop {
        if tokens.take("PRIMARY KEY") {
            tokens.expect_sign(&Token::LParen)?;
            key.push(tokens.name()?);
            tokens.expect_sign(&Token::RParen).map_err(|_| wrong_shape())?;
        } else {
            let name = tokens.name()?;
            let column_type = match name.as_str() {
                "_id" if tokens.take_any(&["TEXT", "VARCHAR"]).is_some() => ColumnType::Text,
                "doc" if tokens.take_any(&["JSON", "JSONB"]).is_some() => ColumnType::Json,
                _ => return Err(wrong_shape()),
            };
            tokens.take_any(&["NOT NULL", "NULL"]);
            key.extend(tokens.take("PRIMARY KEY").then(|| name.clone()));
            columns.push(Column { name, column_type });
        }
        tokens.take("NOT ENFORCED");
        if !tokens.take_sign(&Token::Comma) {
            break;
        }
    }
    tokens.expect_sign(&Token::RParen)?;
    match columns.as_slice() {
        [first, second] if first.name != second.name && key == ["_id"] => Ok(columns),
        _ => Err(wrong_shape()),
    }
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

/// `NAME = value` pairs, in parentheses or not. Errors repeat neither, since a stray quote can put a password in both.
struct Options {
    statement: &'static str,
    values: HashMap<String, String>,
}

impl Options {
    fn parse(tokens: &mut Tokens, statement: &'static str) -> Result<Self> {
        let mut values = HashMap::new();
        let enclosed = tokens.take_sign(&Token::LParen);
        while if enclosed { !tokens.take_sign(&Token::RParen) } else { !tokens.at_end() } {
            let name = tokens.name()?.to_ascii_lowercase();
            tokens.expect_sign(&Token::Eq)?;
            if values.insert(name, tokens.value()?).is_some() {
                return Err(invalid(format!("{statement} has an option twice")));
            }
            tokens.take_sign(&Token::Comma);
        }
        Ok(Self { statement, values })
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.values.remove(name)
    }

    fn require(&mut self, name: &str) -> Result<String> {
        self.take(name).ok_or_else(|| invalid(format!("{} needs {} = '…'", self.statement, name.to_ascii_uppercase())))
    }

    fn finish(self, known: &str) -> Result<()> {
        if self.values.is_empty() {
            return Ok(());
        }
        Err(invalid(format!("{} has an unknown option", self.statement)).with_hint(format!("It takes {known}")))
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
