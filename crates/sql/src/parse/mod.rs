//! Text to statements: ours by hand, and queries through `sqlparser`.

mod columns;
mod control;
mod names;
mod numbers;
mod paths;
mod reads;
mod shape;
mod split;
mod tokens;

use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use tailwater_model::limits::MAX_STATEMENT_BYTES;
use tailwater_model::{Error, ErrorKind, Result};

pub(crate) use self::columns::column_list;
pub(crate) use self::names::{name_columns, shown_name};
pub(crate) use self::reads::{Limit, READ_FUNCTION, ReadCall, bad_limit, call_in};
pub(crate) use self::shape::{MAX_SELECTS, check as check_shape};
pub(crate) use self::split::Piece;
pub(crate) use self::tokens::Tokens;
use crate::error::unsupported;
use crate::statement::{Command, Query, Statement};
use crate::{application, definition, pg_catalog, plain};

/// Up to here, no syntax tree is deep enough to need a stack of its own.
const SHORT_STATEMENT_TOKENS: usize = 48;

/// Parses statements that are separated by semicolons. If one is wrong, none is returned.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    if sql.len() > MAX_STATEMENT_BYTES {
        return Err(over_limit(format!("a statement can be {} MiB long", MAX_STATEMENT_BYTES >> 20)));
    }

    let parse_piece = |piece: Piece| {
        if piece.tokens <= SHORT_STATEMENT_TOKENS {
            return statement(piece, sql);
        }
        // `1 + 1 + …` is as deep as it is long, and even dropping it recurses.
        stacker::grow((128 << 20) + piece.tokens * 1024, || statement(piece, sql))
    };
    split::statements(sql)?.into_iter().map(parse_piece).collect()
}

fn statement(piece: Piece, script: &str) -> Result<Statement> {
    if let Some(query) = pg_catalog::parse(&piece.text)? {
        return Ok(Statement(Command::Run(query)));
    }
    let mut tokens = Tokens::new(&piece, script)?;
    if let Some(statement) = application::parse(&mut tokens)? {
        return tokens.expect_end().map(|()| Statement(Command::Run(statement)));
    }
    if let Some(command) = plain::parse(&mut tokens, &piece)? {
        return tokens.expect_end().map(|()| Statement(command));
    }
    let command = match tokens.peek_word().as_deref() {
        Some("CREATE" | "ALTER" | "DROP" | "SYNC" | "VERIFY") => {
            Command::Run(Arc::new(definition::parse(&mut tokens)?))
        }
        Some(word) if control::FIRST_WORDS.contains(&word) => control::parse(&mut tokens)?,
        Some(word) if UNSUPPORTED_FIRST_WORDS.contains(&word) => return Err(unsupported(word)),
        Some("SELECT" | "WITH" | "VALUES" | "EXPLAIN") | None => query(tokens.standard_statement()?, piece.text)?,
        Some(_) => return Err(tokens.expected("a statement")),
    };
    tokens.expect_end()?;
    Ok(Statement(command))
}

#[rustfmt::skip]
const UNSUPPORTED_FIRST_WORDS: [&str; 24] = [
    "ANALYZE", "ATTACH", "CALL", "CLOSE", "COMMENT", "COPY", "DECLARE", "DESCRIBE", "DETACH", "DO", "EXECUTE", "FETCH",
    "GRANT", "INSTALL", "LISTEN", "LOAD", "LOCK", "MERGE", "NOTIFY", "PREPARE", "REVOKE", "UPDATE", "USE", "VACUUM",
];

fn query(mut tree: ast::Statement, text: String) -> Result<Command> {
    let mut explain = false;
    if let ast::Statement::Explain { statement, analyze: false, options: None, .. } = tree {
        (tree, explain) = (*statement, true);
    }
    let inner = match &tree {
        ast::Statement::Explain { statement, analyze: true, .. } if !explain => statement,
        other => other,
    };
    if !matches!(inner, ast::Statement::Query(_)) {
        return Err(unsupported("this form of EXPLAIN").with_hint("Write EXPLAIN or EXPLAIN ANALYZE before a query"));
    }
    Ok(Command::Query(Arc::new(Query { explain, may_consume: explain, ..prepare(tree, text)? })))
}

/// Checks a query's tree and rewrites it for planning.
pub(crate) fn prepare(mut tree: ast::Statement, text: String) -> Result<Query> {
    let shape::Counts { parameters, selects } = shape::check(&mut tree)?;
    let reads = reads::extract(&mut tree)?;
    paths::rewrite(&mut tree);
    Ok(Query { text, tree, parameter_count: parameters, selects, reads, explain: false, may_consume: false })
}

/// Parses a query that is known to be within the limits, such as a view's.
pub(crate) fn query_tree(text: &str) -> Result<ast::Statement> {
    Tokens::new(&Piece { text: text.to_owned(), ..Piece::default() }, text)?.query()
}

pub(crate) fn over_limit(limit: String) -> Error {
    Error::new(ErrorKind::LimitExceeded, format!("the statement is over a limit: {limit}"))
}

/// An identifier's name: in lower case unless it is quoted.
pub(crate) fn folded(identifier: &ast::Ident) -> String {
    match identifier.quote_style {
        Some(_) => identifier.value.clone(),
        None => identifier.value.to_ascii_lowercase(),
    }
}
