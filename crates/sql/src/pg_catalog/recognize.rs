//! Tells a query about `pg_catalog` from any other.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Statement, visit_expressions, visit_relations};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::{functions, tables, translate};
use crate::parse::folded;

const SCHEMA: &str = "pg_catalog";
/// A query is taken for one on `pg_catalog` only if a word in it begins with one of these.
const SIGNS: [&[u8]; 7] =
    [b"pg_", b"regclass", b"regnamespace", b"regtype", b"format_type", b"current_setting", b"quote_ident"];

/// The query's tree, if it names a table of `pg_catalog`, or has no table and calls one of its functions. What does
/// not parse is left to the usual parser to refuse.
pub(super) fn catalog_query(text: &str) -> Option<Statement> {
    let begins =
        |rest: &[u8]| SIGNS.iter().any(|sign| rest.get(..sign.len()).is_some_and(|it| it.eq_ignore_ascii_case(sign)));
    let writes = text.trim_start().get(..6)?.eq_ignore_ascii_case("insert");
    if writes || !(0..text.len()).any(|at| begins(&text.as_bytes()[at..])) {
        return None;
    }
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let is_query =
        matches!(tokens.first()?, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH));
    let is_known =
        |token: &Token| matches!(token, Token::Word(word) if begins(word.value.trim_start_matches("to_").as_bytes()));
    if !is_query || !tokens.iter().any(is_known) {
        return None;
    }
    let mut parser = Parser::new(&PostgreSqlDialect {}).with_tokens(unqualified(&tokens));
    let tree = parser.parse_statement().ok().filter(|_| parser.peek_token_ref().token == Token::EOF)?;

    // One that is not known here is better refused here too.
    let qualifies_table = tokens
        .windows(4)
        .any(|it| is(&it[0], "from") && is(&it[1], SCHEMA) && it[2] == Token::Period && is_known(&it[3]));
    let mut has_tables = false;
    let names_table = visit_relations(&tree, |name| {
        has_tables = true;
        stop_if(bare(name).is_some_and(|name| tables::find(&name).is_some()))
    });
    let is_catalog_call = |expr: &Expr| match expr {
        Expr::Function(call) => bare(&call.name).is_some_and(|name| functions::is_known(&name)),
        other => translate::cast_to_name(other).is_some(),
    };
    let calls_function = || visit_expressions(&tree, |expr| stop_if(is_catalog_call(expr))).is_break();
    (names_table.is_break() || qualifies_table || !has_tables && calls_function()).then_some(tree)
}

fn is(token: &Token, name: &str) -> bool {
    matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name))
}

pub(super) fn stop_if(found: bool) -> ControlFlow<()> {
    if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// A name that has no schema.
pub(super) fn bare(name: &ObjectName) -> Option<String> {
    match &name.0[..] {
        [only] => only.as_ident().map(folded),
        _ => None,
    }
}

/// Drops `pg_catalog.` wherever it stands, `OPERATOR(…)` around an operator, and collations.
fn unqualified(mut rest: &[Token]) -> Vec<Token> {
    let mut kept = Vec::with_capacity(rest.len());
    loop {
        rest = match rest {
            [word, Token::LParen, schema, Token::Period, operator, Token::RParen, rest @ ..]
                if is(word, "operator") && is(schema, SCHEMA) =>
            {
                kept.push(operator.clone());
                rest
            }
            [Token::Word(word), schema, Token::Period, _, rest @ ..]
                if word.keyword == Keyword::COLLATE && is(schema, SCHEMA) =>
            {
                rest
            }
            [Token::Word(word), Token::Word(_), rest @ ..] if word.keyword == Keyword::COLLATE => rest,
            [schema, Token::Period, rest @ ..] if is(schema, SCHEMA) => rest,
            [token, rest @ ..] => {
                kept.push(token.clone());
                rest
            }
            [] => return kept,
        };
    }
}
