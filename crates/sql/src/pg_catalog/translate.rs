//! Postgres' dialect as DataFusion's.

use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Query, Select, SelectItem,
    Statement, TableFactor, Value, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use tailwater_model::{Error, Result};

use super::recognize::bare;
use super::{functions, pruning, tables};
use crate::error::unsupported;
use crate::parse::{folded, name_columns};

pub(super) fn translate(tree: &mut Statement) -> Result<()> {
    tree.visit(&mut Translation::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct Translation {
    common_tables: Vec<String>,
}

impl VisitorMut for Translation {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let common = query.with.iter().flat_map(|with| &with.cte_tables);
        self.common_tables.extend(common.map(|table| folded(&table.alias.name)));
        pruning::prune_query(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        pruning::prune_select(select);
        name_items(select);
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { expr, .. } = item {
                show_as_name(expr);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let is_known = |name: String| tables::find(&name).is_some() || self.common_tables.contains(&name);
        match factor {
            TableFactor::Table { name, .. } if !bare(name).is_some_and(is_known) => {
                ControlFlow::Break(unsupported(format!("{name} in a query on pg_catalog")).with_hint(
                    "Such a query reads the tables of pg_catalog that describe tables and types, and no others",
                ))
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Some(known) = pruning::without_subquery(expr) {
            *expr = known;
        } else if let Expr::Cast { expr: inner, data_type: DataType::Text | DataType::Varchar(_), .. } = expr {
            show_as_name(inner);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Some(translated) = translated(expr) {
            *expr = translated;
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn name_items(select: &mut Select) {
    name_columns(&mut select.projection, &[], |_| true);
}

/// The operand and the type of a cast to `regclass`, `regtype` or `regnamespace`.
pub(super) fn cast_to_name(expr: &Expr) -> Option<(&Expr, String)> {
    let Expr::Cast { expr, data_type, .. } = expr else { return None };
    let name = type_name(data_type)?;
    ["regclass", "regtype", "regnamespace"].contains(&name.as_str()).then_some((expr, name))
}

fn type_name(data_type: &DataType) -> Option<String> {
    match data_type {
        DataType::Regclass => Some("regclass".to_owned()),
        DataType::Custom(name, _) => bare(name),
        _ => None,
    }
}

/// A value of those types compares as an oid, and is shown as a name.
fn show_as_name(expr: &mut Expr) {
    if let Some((_, kind)) = cast_to_name(expr) {
        *expr = template(&format!("{kind}out(_0)"), [expr.clone()]);
    }
}

fn translated(expr: &Expr) -> Option<Expr> {
    let is_null = |expr: &Expr| *expr == Expr::value(Value::Null);
    if let Some((operand, kind)) = cast_to_name(expr) {
        return Some(template(&format!("{kind}in(CAST(_0 AS TEXT), '')"), [operand.clone()]));
    }
    Some(match expr {
        Expr::Cast { expr, data_type, .. } => match type_name(data_type)?.as_str() {
            "oid" => template("CAST(_0 AS INTEGER)", [*expr.clone()]),
            "name" | "char" | "bpchar" => template("CAST(_0 AS TEXT)", [*expr.clone()]),
            _ => return None,
        },
        // Its conditions may hold a subquery that DataFusion cannot plan.
        Expr::Case { conditions, else_result, .. }
            if conditions.iter().map(|when| &when.result).chain(else_result.as_deref()).all(is_null) =>
        {
            Expr::value(Value::Null)
        }
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => match right.as_ref() {
            Expr::Array(array) if !array.elem.is_empty() => {
                Expr::InList { expr: left.clone(), list: array.elem.clone(), negated: false }
            }
            _ => return None,
        },
        Expr::Like { negated, any, expr, pattern, escape_char: Some(escape) } => {
            let pattern = template("like_escape(_0, _1)", [*pattern.clone(), Expr::Value(escape.clone())]);
            Expr::Like { negated: *negated, any: *any, expr: expr.clone(), pattern: pattern.into(), escape_char: None }
        }
        Expr::Identifier(name) if name.quote_style.is_none() && folded(name) == "current_schema" => {
            template(&functions::definition("current_schema")?, [])
        }
        Expr::Function(call) => {
            let listed = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
            let arguments = listed.iter().filter_map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
                _ => None,
            });
            template(&functions::definition(&bare(&call.name)?)?, arguments)
        }
        _ => return None,
    })
}

/// Our own SQL, in which `_0`, `_1` and so on stand for the arguments, or for NULL where there are fewer.
pub(super) fn template(sql: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let mut arguments: Vec<_> = arguments.into_iter().map(Some).collect();
    let parsed = Parser::new(&PostgreSqlDialect {}).try_with_sql(sql).and_then(|mut parser| parser.parse_expr());
    let mut expr = parsed.expect("a template is valid SQL");
    let _ = visit_expressions_mut(&mut expr, |expr| {
        if let Expr::Identifier(name) = expr
            && let Some(index) = name.value.strip_prefix('_').and_then(|digits| digits.parse::<usize>().ok())
        {
            *expr = arguments.get_mut(index).and_then(Option::take).unwrap_or(Expr::value(Value::Null));
        }
        ControlFlow::<()>::Continue(())
    });
    expr
}

/// Puts the parameters' values in the tree, so that nothing has to infer their types.
pub(super) fn bind(tree: &mut Statement, parameters: &[ScalarValue]) {
    let _ = visit_expressions_mut(tree, |expr| {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
            && let Some(parameter) =
                name.get(1..).and_then(|number| parameters.get(number.parse::<usize>().ok()?.checked_sub(1)?))
        {
            *expr = literal(parameter);
        }
        ControlFlow::<()>::Continue(())
    });
}

fn literal(value: &ScalarValue) -> Expr {
    Expr::value(match value {
        _ if value.is_null() => Value::Null,
        ScalarValue::Boolean(Some(truth)) => Value::Boolean(*truth),
        ScalarValue::List(list) => {
            let items = list.value(0);
            let item = |index| literal(&ScalarValue::try_from_array(&items, index).unwrap_or(ScalarValue::Null));
            let elem = (0..items.len()).map(item).collect();
            return Expr::Array(datafusion::sql::sqlparser::ast::Array { elem, named: true });
        }
        _ if value.data_type().is_numeric() => Value::Number(value.to_string(), false),
        _ => Value::SingleQuotedString(value.to_string()),
    })
}
