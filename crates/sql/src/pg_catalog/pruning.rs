//! Drops the parts of a query that ask about what Tailwater never has: triggers, policies, defaults and the like.
//!
//! Their answer is known without a plan, and they hold most of what DataFusion could not plan.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArguments, GroupByExpr, JoinOperator, Query, Select, SelectItem, SetExpr,
    TableFactor, Value, Visit, Visitor,
};

use super::recognize::{bare, stop_if};
use super::tables;
use super::translate::{name_items, template};
use crate::parse::folded;

const AGGREGATES: [&str; 9] = ["array_agg", "avg", "bool_and", "bool_or", "count", "max", "min", "string_agg", "sum"];

/// What stands for an expression whose subquery has no rows.
pub(super) fn without_subquery(expr: &Expr) -> Option<Expr> {
    match expr {
        Expr::Subquery(query) if has_no_rows(&query.body) => Some(Expr::value(Value::Null)),
        Expr::Exists { subquery, negated } | Expr::InSubquery { subquery, negated, .. }
            if has_no_rows(&subquery.body) =>
        {
            Some(Expr::value(Value::Boolean(*negated)))
        }
        Expr::Function(call) if matches!(&call.args, FunctionArguments::Subquery(query) if has_no_rows(&query.body)) => {
            Some(template("CAST(ARRAY[] AS TEXT[])", []))
        }
        _ => None,
    }
}

/// Leaves of a query without rows only its columns.
pub(super) fn prune_query(query: &mut Query) {
    if !has_no_rows(&query.body) {
        return;
    }
    while let SetExpr::SetOperation { left, .. } = query.body.as_ref() {
        query.body = left.clone();
    }
    query.order_by = None;
}

pub(super) fn prune_select(select: &mut Select) {
    if !reads_nothing(select) {
        return;
    }
    let has_row = summarizes(select);
    name_items(select);
    for item in &mut select.projection {
        let (alias, is_count) = match &*item {
            SelectItem::ExprWithAlias { expr, alias } => (alias.clone(), calls(expr, &["count"])),
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => (name.clone(), false),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => (parts[parts.len() - 1].clone(), false),
            _ => ("oid".into(), false),
        };
        *item = SelectItem::ExprWithAlias { expr: template(if is_count { "0" } else { "NULL" }, []), alias };
    }
    select.selection = Some(Expr::value(Value::Boolean(has_row)));
    select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
    (select.from, select.having, select.distinct) = (Vec::new(), None, None);
}

fn has_no_rows(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => reads_nothing(select) && !summarizes(select),
        SetExpr::Query(query) => has_no_rows(&query.body),
        SetExpr::SetOperation { left, right, .. } => has_no_rows(left) && has_no_rows(right),
        _ => false,
    }
}

/// Whether each row that it reads would need a row of an empty table, or a constraint that can be deferred.
fn reads_nothing(select: &Select) -> bool {
    if let Some(Expr::BinaryOp { op: BinaryOperator::And, right, .. }) = &select.selection
        && matches!(right.as_ref(), Expr::Identifier(name) if ["condeferrable", "condeferred"].contains(&&*folded(name)))
    {
        return true;
    }
    select.from.iter().any(|from| {
        from.joins.iter().fold(is_empty(&from.relation), |empty, join| match join.join_operator {
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
                empty || is_empty(&join.relation)
            }
            JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => empty,
            _ => false,
        })
    })
}

fn is_empty(relation: &TableFactor) -> bool {
    match relation {
        TableFactor::Table { name, args: None, .. } => {
            bare(name).and_then(|name| tables::find(&name)).is_some_and(|table| table.rows.is_none())
        }
        TableFactor::UNNEST { array_exprs, .. } => {
            matches!(&array_exprs[..], [Expr::CompoundIdentifier(parts)] if parts.last().is_some_and(|it| folded(it) == "reloptions"))
        }
        _ => false,
    }
}

/// Whether it gives one row whatever it reads.
fn summarizes(select: &Select) -> bool {
    let aggregates = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => calls(expr, &AGGREGATES),
        _ => false,
    };
    matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && select.projection.iter().any(aggregates)
}

/// Whether the expression calls one of the functions, and not in a subquery.
fn calls(expr: &Expr, names: &[&str]) -> bool {
    struct Search<'a> {
        names: &'a [&'a str],
        depth: usize,
    }

    impl Visitor for Search<'_> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            let is_wanted = |name: String| self.names.contains(&name.as_str());
            stop_if(self.depth == 0 && matches!(expr, Expr::Function(call) if bare(&call.name).is_some_and(is_wanted)))
        }
    }

    expr.visit(&mut Search { names, depth: 0 }).is_break()
}
