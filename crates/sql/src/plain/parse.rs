//! Statements about plain tables and views, and `ALTER STREAM`.

use std::str::FromStr;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_catalog::plain::{PlainCommand, Removal};
use tailwater_model::{Error, ErrorKind, Identifier, Result, TableName};

use super::definition::Definition;
use super::write::{Sink, Write};
use crate::definition::check_schema;
use crate::error::unsupported;
use crate::parse::{Piece, Tokens, column_list, prepare, query_tree};
use crate::scan::ROW_KEY;
use crate::statement::{Command, Query};

/// In place of a table's database, it adds the column of stored keys.
pub(crate) const KEYED: &str = "with keys";
const QUERY_STARTS: [&str; 3] = ["SELECT", "WITH", "VALUES"];

/// `None`, with no token taken, for a statement of another kind.
pub(crate) fn parse(tokens: &mut Tokens, piece: &Piece) -> Result<Option<Command>> {
    let is_one_of = |at, words: &[&str]| {
        tokens.word_at(at).is_some_and(|found| words.iter().any(|word| word.eq_ignore_ascii_case(found)))
    };
    let explain = is_one_of(1, &["INSERT", "DELETE", "CREATE"]) && tokens.take("EXPLAIN");
    #[rustfmt::skip]
    let verb = tokens.take_any(&[
        "INSERT", "DELETE", "CREATE TABLE", "TRUNCATE", "CREATE VIEW", "CREATE OR REPLACE VIEW", "DROP TABLE",
        "DROP VIEW", "ALTER STREAM",
    ]);
    let command = match verb {
        Some("INSERT") => insert(tokens, piece)?,
        Some("DELETE") => delete(tokens, piece)?,
        Some("CREATE TABLE") => create_table(tokens, piece)?,
        Some("TRUNCATE") => {
            tokens.take("TABLE");
            run(Definition::Truncate(tokens.table_name()?))
        }
        Some("DROP TABLE") => run(Definition::Catalog("DROP TABLE", PlainCommand::DropTable(removal(tokens)?))),
        Some("DROP VIEW") => run(Definition::Catalog("DROP VIEW", PlainCommand::DropView(removal(tokens)?))),
        Some("ALTER STREAM") => alter_stream(tokens)?,
        Some(verb) => create_view(tokens, piece, verb != "CREATE VIEW")?,
        None if explain => return Err(unsupported("this form of EXPLAIN")),
        None => return Ok(None),
    };
    if let Some(clause) = tokens.take_any(&["RETURNING", "ON CONFLICT"]) {
        return Err(unsupported(clause));
    }
    Ok(Some(match command {
        Command::Write(write) if explain => {
            Command::Query(Arc::new(Query { explain: true, ..Query::clone(&write.query) }))
        }
        _ if explain => return Err(unsupported("this form of EXPLAIN")),
        command => command,
    }))
}

fn run(definition: Definition) -> Command {
    Command::Run(Arc::new(definition))
}

fn write(sink: Sink, tree: ast::Statement, piece: &Piece) -> Result<Command> {
    let query = Query { may_consume: true, ..prepare(tree, piece.text.clone())? };
    Ok(Command::Write(Arc::new(Write { sink, query: Arc::new(query) })))
}

fn insert(tokens: &mut Tokens, piece: &Piece) -> Result<Command> {
    tokens.expect("INTO")?;
    let (name, columns) = (tokens.table_name()?, name_list(tokens)?);
    write(Sink::Table { name, columns }, tokens.query()?, piece)
}

fn delete(tokens: &mut Tokens, piece: &Piece) -> Result<Command> {
    tokens.expect("FROM")?;
    let name = tokens.table_name()?;
    let has_alias = tokens.take("AS")
        || !tokens.at_end() && !matches!(tokens.peek_word().as_deref(), Some("WHERE" | "USING" | "RETURNING"));
    let alias = if has_alias { format!(" AS {}", quoted(&tokens.name()?)) } else { String::new() };
    if tokens.take("USING") {
        return Err(unsupported("DELETE … USING").with_hint("Write WHERE EXISTS (SELECT …) or WHERE … IN (SELECT …)"));
    }
    let table = [KEYED, &name.schema, &name.name].map(quoted).join(".");
    let mut keys = query_tree(&format!("SELECT {} FROM {table}{alias}", quoted(ROW_KEY)))?;
    if let ast::Statement::Query(query) = &mut keys
        && let SetExpr::Select(select) = &mut *query.body
        && tokens.take("WHERE")
    {
        select.selection = Some(tokens.expression()?);
    }
    write(Sink::Deletions(name), keys, piece)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn create_table(tokens: &mut Tokens, piece: &Piece) -> Result<Command> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let name = new_name(tokens)?;
    let has_types = *tokens.peek(0) == Token::LParen && !matches!(tokens.peek(2), Token::Comma | Token::RParen);
    if !has_types {
        let columns = name_list(tokens)?;
        tokens.expect("AS")?;
        return write(Sink::NewTable { name, if_not_exists, columns }, tokens.query()?, piece);
    }
    let is_unenforced = tokens.has_word_ahead("ENFORCED");
    tokens.expect_sign(&Token::LParen)?;
    let (columns, key) = column_list(tokens)?;
    if !key.is_empty() && !is_unenforced {
        return Err(unsupported("an enforced PRIMARY KEY").with_hint(
            "A plain table does not check that rows are unique: add NOT ENFORCED. For one that follows a stream, write CREATE CDC TABLE",
        ));
    }
    Ok(run(Definition::Catalog("CREATE TABLE", PlainCommand::CreateTable { name, if_not_exists, columns })))
}

fn create_view(tokens: &mut Tokens, piece: &Piece, or_replace: bool) -> Result<Command> {
    let if_not_exists = tokens.take("IF NOT EXISTS");
    let (name, columns) = (new_name(tokens)?, name_list(tokens)?);
    tokens.expect("AS")?;
    let text = tokens.rest_of(piece).trim_end().to_owned();
    let query = prepare(tokens.query()?, text)?;
    if query.parameter_count > 0 {
        return Err(Error::new(ErrorKind::Invalid, "a view cannot have parameters"));
    }
    Ok(run(Definition::CreateView { name, columns, query: Arc::new(query), if_not_exists, or_replace }))
}

fn new_name(tokens: &mut Tokens) -> Result<TableName> {
    let name = tokens.table_name()?;
    check_schema(&name.schema).map(|()| name)
}

/// Columns in parentheses, if that is what comes next.
fn name_list(tokens: &mut Tokens) -> Result<Vec<String>> {
    let starts_query = |word: &str| QUERY_STARTS.iter().any(|start| start.eq_ignore_ascii_case(word));
    let is_query = *tokens.peek(1) == Token::LParen || tokens.word_at(1).is_some_and(starts_query);
    let mut names = Vec::new();
    if !is_query && tokens.take_sign(&Token::LParen) {
        names.push(tokens.name()?);
        while tokens.take_sign(&Token::Comma) {
            names.push(tokens.name()?);
        }
        tokens.expect_sign(&Token::RParen)?;
    }
    Ok(names)
}

fn removal(tokens: &mut Tokens) -> Result<Removal> {
    let (if_exists, name) = (tokens.take("IF EXISTS"), tokens.table_name()?);
    Ok(Removal { name, if_exists, cascade: tokens.take_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE") })
}

fn alter_stream(tokens: &mut Tokens) -> Result<Command> {
    let stream = tokens.name()?;
    if !tokens.take("SET PARTITION") {
        let hint = format!(
            "Drop the stream and create it again. A Kafka stream takes ALTER STREAM {} SET PARTITION p OFFSET n",
            Identifier(&stream)
        );
        return Err(unsupported("this form of ALTER STREAM").with_hint(hint));
    }
    let partition = count(tokens, "PARTITION")?;
    tokens.expect("OFFSET")?;
    Ok(run(Definition::Reposition { stream, partition, offset: count(tokens, "OFFSET")? }))
}

fn count<T: FromStr>(tokens: &mut Tokens, of: &str) -> Result<T> {
    let written = tokens.value()?;
    let wrong = || Error::new(ErrorKind::Invalid, format!("{of} takes a whole number that is not negative"));
    written.parse().ok().filter(|_| !written.starts_with('-')).ok_or_else(wrong)
}
