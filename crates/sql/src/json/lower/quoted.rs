//! Refuses `doc.status::TEXT = 'paid'` and `_id LIKE 'ab%'`, whose left sides have a string's quotes.

use datafusion::common::Result;
use datafusion::logical_expr::{BinaryExpr, Expr};

use super::Scope;
use crate::error::refuse;
use crate::json::syntax::comparison_named;
use crate::json::{Function, KEY};

const WILDCARDS: [char; 2] = ['%', '_'];
/// With one argument, these leave the quotes where they are.
const KEEPING_QUOTES: [&str; 5] = ["btrim", "lower", "ltrim", "rtrim", "upper"];

impl Scope<'_> {
    pub(super) fn check_quotes(&self, expr: &Expr) -> Result<()> {
        // A bare `_id` is left to `comparison`, which knows the right spelling.
        let misses = |operand: &Expr, other: &Expr| {
            text_of(other).is_some_and(|text| text.is_empty() || !can_start_json(text))
                && self.is_json_text(operand)
                && !self.is_key(operand)
        };
        let missed = match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if comparison_named(&op.to_string()).is_some() => {
                misses(left, right) || misses(right, left)
            }
            Expr::InList(list) => list.list.iter().any(|item| misses(&list.expr, item)),
            Expr::Between(range) => misses(&range.expr, &range.low) || misses(&range.expr, &range.high),
            Expr::Case(case) => (case.expr.as_ref())
                .is_some_and(|operand| case.when_then_expr.iter().any(|(when, _)| misses(operand, when))),
            Expr::Like(like) => {
                text_of(&like.pattern).is_some_and(|pattern| !can_match_json(pattern)) && self.is_json_text(&like.expr)
            }
            _ => false,
        };
        if missed { refusal() } else { Ok(()) }
    }

    fn is_key(&self, expr: &Expr) -> bool {
        matches!(self.type_of(expr), Ok(KEY))
    }

    fn is_json_text(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Cast(cast) if cast.field.data_type().is_string() => self.is_json_text(&cast.expr),
            Expr::ScalarFunction(call) if KEEPING_QUOTES.contains(&call.name()) => {
                matches!(&call.args[..], [text] if self.is_json_text(text))
            }
            // Its result has the type of `_id` by chance.
            Expr::Column(column) if column.name.starts_with("string_agg(") => false,
            _ => Function::Text.arguments_in(expr).is_some() || self.is_key(expr),
        }
    }
}

/// For what `_id` is to be less or greater than.
pub(super) fn check_bound(bound: &Expr) -> Result<()> {
    if text_of(bound).is_none_or(can_start_json) { Ok(()) } else { refusal() }
}

fn refusal() -> Result<()> {
    refuse(
        "_id and JSON that is cast to TEXT keep a string's quotes, so they cannot be compared with this text",
        "Compare the field itself, such as doc._id or doc.status, or its JSON_VALUE(…)",
    )
}

fn text_of(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn is_word(text: &str) -> bool {
    ["true", "false", "null"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn can_start_json(start: &str) -> bool {
    start.starts_with(['"', '{', '[']) || is_word(start) || format!("{start}0").parse::<f64>().is_ok()
}

fn can_match_json(pattern: &str) -> bool {
    let start = pattern.split(WILDCARDS).next().unwrap_or_default();
    let end = pattern.rsplit(WILDCARDS).next().unwrap_or_default();
    let ends_number = ["0", "0e"].iter().any(|start| format!("{start}{end}").parse::<f64>().is_ok());
    can_start_json(start) && (end.ends_with(['"', '}', ']']) || is_word(end) || ends_number)
}
