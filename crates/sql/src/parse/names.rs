//! Names a query's columns much as Postgres does, where DataFusion would print its plan's expressions.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Ident, SelectItem, Subscript, Value, ValueWithSpan,
};

use super::folded;

/// DataFusion needs unique names. What follows this in one is left out of the result.
const HIDDEN_SUFFIX: char = '\u{1f}';
const MAX_MADE_UP_CHARS: usize = 63;

/// A column's name as the client sees it.
pub(crate) fn shown_name(name: &str) -> &str {
    name.split_once(HIDDEN_SUFFIX).map_or(name, |(shown, _)| shown)
}

/// Gives an alias to every item that needs one. `is_column` tells `table.column` from `column.field`.
/// The query uses columns with the `reserved` names, which a made-up alias would make ambiguous.
pub(crate) fn name_columns(items: &mut [SelectItem], reserved: &[String], is_column: impl Fn(&[Ident]) -> bool) {
    let column_name = |expr: &Expr| match expr {
        Expr::Identifier(name) if folded(name) != "current_schema" => Some(folded(name)),
        Expr::CompoundIdentifier(parts) if is_column(parts) => parts.last().map(folded),
        _ => None,
    };
    let mut taken = HashSet::new();
    let mut calls = HashMap::<String, usize>::new();
    if items.iter().any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))) {
        taken.extend(["_id".to_owned(), "doc".to_owned()]);
    }
    if items.iter().any(|item| matches!(item, SelectItem::Wildcard(_))) {
        // `*` has every column that is named beside it, but for the pseudo-columns.
        let named = items.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) => column_name(expr).filter(|name| !name.starts_with('$')),
            _ => None,
        });
        taken.extend(named);
    }
    // Columns and aliases have first pick, since the rest of the query may refer to them.
    let mut unnamed = Vec::new();
    for (position, item) in items.iter_mut().enumerate() {
        let chosen = match &*item {
            SelectItem::ExprWithAlias { alias, .. } => Some(folded(alias)),
            SelectItem::UnnamedExpr(expr) => column_name(expr),
            _ => continue,
        };
        match (chosen, &*item) {
            (Some(name), _) if taken.insert(name.clone()) => {}
            (Some(name), _) => set_alias(item, format!("{name}{HIDDEN_SUFFIX}{position}")),
            (None, SelectItem::UnnamedExpr(expr)) => {
                let natural = natural_name(expr, &column_name);
                if let Natural::Call(name) = &natural {
                    *calls.entry(name.clone()).or_default() += 1;
                }
                unnamed.push((position, natural));
            }
            (None, _) => {}
        }
    }
    taken.extend(reserved.iter().cloned());
    for (position, natural) in unnamed {
        let name = match natural {
            Natural::Field(name) => name,
            Natural::Call(name) if calls[&name] == 1 && !taken.contains(&name) => name,
            _ => items[position].to_string().chars().take(MAX_MADE_UP_CHARS).collect(),
        };
        let unique = if taken.insert(name.clone()) { name } else { format!("{name}{HIDDEN_SUFFIX}{position}") };
        set_alias(&mut items[position], unique);
    }
}

enum Natural {
    Field(String),
    Call(String),
    None,
}

fn natural_name(expr: &Expr, column_name: &impl Fn(&Expr) -> Option<String>) -> Natural {
    let quoted = |expr: &Expr| match expr {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(name), .. }) => Some(name.clone()),
        _ => None,
    };
    let field = column_name(expr).or_else(|| match expr {
        Expr::CompoundIdentifier(parts) => parts.last().map(|last| last.value.clone()),
        Expr::CompoundFieldAccess { access_chain, .. } => access_chain.iter().rev().find_map(|step| match step {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.value.clone()),
            AccessExpr::Subscript(Subscript::Index { index }) => quoted(index),
            _ => None,
        }),
        Expr::BinaryOp { op: BinaryOperator::Arrow | BinaryOperator::LongArrow, right, .. } => quoted(right),
        _ => None,
    });
    match (field, expr) {
        (Some(name), _) => Natural::Field(name),
        (None, Expr::Nested(inner) | Expr::Cast { expr: inner, .. }) => natural_name(inner, column_name),
        (None, Expr::Function(call)) => call
            .name
            .0
            .last()
            .and_then(|name| name.as_ident())
            .map_or(Natural::None, |name| Natural::Call(folded(name))),
        _ => Natural::None,
    }
}

fn set_alias(item: &mut SelectItem, name: String) {
    if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
        let expr = std::mem::replace(expr, Expr::value(Value::Null));
        *item = SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', name) };
    }
}
