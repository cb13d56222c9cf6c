//! Calls of `READ_STREAM` and `READ_SNAPSHOT`. Each is taken out of the tree, and leaves its number there.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, ObjectNamePart, Statement, TableAlias, TableFactor, Value,
    VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Whitespace};
use tailwater_model::{Error, ErrorKind, Result};

use super::folded;

/// The table function that stands for a call. Its space keeps it from being written without quotes.
pub(crate) const READ_FUNCTION: &str = "stream read";
const READ_STREAM: &str = "READ_STREAM";
const READ_SNAPSHOT: &str = "READ_SNAPSHOT";
const DEFAULT_LIMIT: u64 = 1_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ReadCall {
    pub stream: String,
    pub consume: bool,
    pub limit: Limit,
    pub snapshot: bool,
    pub detailed_ops: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    /// Zero is no bound.
    Rows(u64),
    /// Counted from 0.
    Parameter(usize),
}

fn function_named(name: &str) -> Option<&'static str> {
    [READ_STREAM, READ_SNAPSHOT].into_iter().find(|read| read.eq_ignore_ascii_case(name))
}

/// Makes standard SQL of `READ_STREAM(STREAM s, LIMIT => 1)`. The tokens have no whitespace among them.
pub(super) fn standardise(tokens: &mut [&mut Token]) {
    for at in 0..tokens.len() {
        match &mut tokens[at..] {
            [Token::Word(function), Token::LParen, marker, Token::Word(stream), ..]
                if function_named(&function.value).is_some()
                    && matches!(&**marker, Token::Word(word) if word.value.eq_ignore_ascii_case("STREAM")) =>
            {
                **marker = Token::Whitespace(Whitespace::Space);
                stream.keyword = Keyword::NoKeyword;
            }
            [Token::Word(option), Token::RArrow, ..] => option.keyword = Keyword::NoKeyword,
            _ => {}
        }
    }
}

pub(super) fn extract(tree: &mut Statement) -> Result<Vec<ReadCall>> {
    let mut calls = Calls(Vec::new());
    tree.visit(&mut calls).break_value().map_or(Ok(calls.0), Err)
}

/// The number of the call that a factor stands for.
pub(crate) fn call_in(factor: &TableFactor) -> Option<usize> {
    let TableFactor::Table { name, args: Some(arguments), .. } = factor else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(number)))] = &arguments.args[..] else { return None };
    (name.to_string() == READ_FUNCTION).then(|| number.to_string().parse().ok())?
}

struct Calls(Vec<ReadCall>);

impl VisitorMut for Calls {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, alias, args: Some(arguments), .. } = factor
            && let [ObjectNamePart::Identifier(written)] = &name.0[..]
            && let Some(function) = function_named(&written.value)
        {
            let call = match call(function, &arguments.args) {
                Ok(call) => call,
                Err(error) => return ControlFlow::Break(error),
            };
            let stream = Ident::with_quote('"', &call.stream);
            alias.get_or_insert(TableAlias { explicit: true, name: stream, columns: Vec::new(), at: None });
            let number = Expr::value(Value::Number(self.0.len().to_string(), false));
            arguments.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(number))];
            *name = ObjectName::from(vec![Ident::new(READ_FUNCTION)]);
            self.0.push(call);
        }
        ControlFlow::Continue(())
    }
}

fn call(function: &str, arguments: &[FunctionArg]) -> Result<ReadCall> {
    let wrong = |message: String| {
        Error::new(ErrorKind::Invalid, message).with_hint(match function {
            READ_SNAPSHOT => "Write READ_SNAPSHOT(STREAM s [, consume => false])",
            _ => "Write READ_STREAM(STREAM s [, consume => false] [, LIMIT => n] [, snapshot => true] [, detailed_ops => true])",
        })
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(stream))), options @ ..] = arguments else {
        return Err(wrong(format!("the first argument of {function} is a stream")));
    };
    let (mut consume, mut snapshot, mut detailed_ops, mut limit) = (true, function == READ_SNAPSHOT, false, None);
    let mut given = HashSet::new();
    for option in options {
        let (FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
        | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg: FunctionArgExpr::Expr(value), .. }) = option
        else {
            return Err(wrong(format!("the options of {function} are given by name")));
        };
        let name = name.value.to_ascii_lowercase();
        let value = if let Expr::Value(value) = value { Some(&value.value) } else { None };
        let flag = || match value {
            Some(Value::Boolean(flag)) => Ok(*flag),
            _ => Err(wrong(format!("{name} must be true or false"))),
        };
        match name.as_str() {
            _ if !given.insert(name.clone()) => return Err(wrong(format!("{name} is given twice"))),
            "consume" => consume = flag()?,
            "snapshot" if function == READ_STREAM => snapshot = flag()?,
            "detailed_ops" => detailed_ops = flag()?,
            "limit" => limit = Some(value.and_then(limit_of).ok_or_else(bad_limit)?),
            _ => return Err(wrong(format!("{function} has no option {name:.40}"))),
        }
    }
    let limit = limit.unwrap_or(Limit::Rows(if snapshot { 0 } else { DEFAULT_LIMIT }));
    if snapshot && limit != Limit::Rows(0) {
        return Err(Error::new(ErrorKind::Invalid, "a snapshot is always whole, so it takes no LIMIT but 0")
            .with_hint("To see a few of its rows, write consume => false and put a LIMIT on the query"));
    }
    Ok(ReadCall { stream: folded(stream), consume, limit, snapshot, detailed_ops })
}

fn limit_of(value: &Value) -> Option<Limit> {
    match value {
        Value::Number(digits, _) => digits.parse().ok().map(Limit::Rows),
        Value::Placeholder(name) => name.get(1..)?.parse::<usize>().ok()?.checked_sub(1).map(Limit::Parameter),
        _ => None,
    }
}

pub(crate) fn bad_limit() -> Error {
    Error::new(ErrorKind::Invalid, "LIMIT => takes a whole number that is not negative")
        .with_hint("With 0 the read ends where the source stands now")
}
