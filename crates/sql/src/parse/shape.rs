//! Holds a query's tree within the limits, so that whatever walks it later cannot overflow a stack.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, ObjectName, ObjectNamePart, Query, Select, SetExpr, Statement, TableFactor, Value,
    ValueWithSpan, VisitMut, VisitorMut,
};
use tailwater_model::limits::MAX_EXPRESSION_DEPTH;
use tailwater_model::{Error, ErrorKind, Result};

use super::{folded, over_limit};
use crate::error::unsupported;

pub(crate) const MAX_SELECTS: usize = 1_000;
const MAX_JOINS: usize = 256;
/// The most that the Postgres protocol can send.
const MAX_PARAMETERS: usize = u16::MAX as usize;
/// Chains of `AND` or `OR` up to this long keep their shape, and so their order of evaluation.
const SHORT_CHAIN: usize = 16;

pub(super) fn too_deep() -> Error {
    over_limit(format!("expressions can be nested {MAX_EXPRESSION_DEPTH} deep"))
}

pub(crate) struct Counts {
    pub parameters: usize,
    pub selects: usize,
}

/// Checks the limits, and refuses whatever is more than a read.
pub(crate) fn check(tree: &mut Statement) -> Result<Counts> {
    let mut shape = Shape::default();
    match tree.visit(&mut shape) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(Counts { parameters: shape.parameters, selects: shape.selects }),
    }
}

#[derive(Default)]
struct Shape {
    depth: usize,
    selects: usize,
    joins: usize,
    parameters: usize,
    /// What `selects` was when each enclosing query began.
    query_starts: Vec<usize>,
    /// The names of common table expressions, by where their queries lie in the tree.
    common_names: HashMap<*const Query, String>,
    /// How many SELECTs each stands for. It is planned anew at each use, so a short text can mean a huge plan.
    common_sizes: HashMap<String, usize>,
}

impl VisitorMut for Shape {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let common = query.with.iter().flat_map(|with| &with.cte_tables);
        self.common_names.extend(common.map(|table| (&raw const *table.query, folded(&table.alias.name))));
        self.query_starts.push(self.selects);
        let mut bodies = vec![query.body.as_ref()];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([left.as_ref(), right]),
                SetExpr::Select(_) | SetExpr::Values(_) => self.selects += 1,
                SetExpr::Query(_) => {}
                _ => return ControlFlow::Break(unsupported("a write inside a query")),
            }
        }
        self.check_sizes()
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let size = self.selects - self.query_starts.pop().unwrap_or_default();
        if let Some(name) = self.common_names.remove(&(&raw const *query)) {
            self.selects -= size.saturating_sub(1);
            self.common_sizes.entry(name).and_modify(|known| *known = size.max(*known)).or_insert(size);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &mut ObjectName) -> ControlFlow<Error> {
        if let [ObjectNamePart::Identifier(name)] = &relation.0[..] {
            self.selects += self.common_sizes.get(&folded(name)).unwrap_or(&0);
        }
        self.check_sizes()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if select.into.is_some() {
            return ControlFlow::Break(unsupported("SELECT INTO"));
        }
        self.joins +=
            select.from.len().saturating_sub(1) + select.from.iter().map(|from| from.joins.len()).sum::<usize>();
        self.check_sizes()
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, .. } => self.joins += table_with_joins.joins.len(),
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => return ControlFlow::Break(unsupported("PIVOT")),
            _ => {}
        }
        self.check_sizes()
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        balance(expr);
        self.depth += levels(expr);
        if self.depth > MAX_EXPRESSION_DEPTH { ControlFlow::Break(too_deep()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth -= levels(expr);
        ControlFlow::Continue(())
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<Error> {
        if let Value::Placeholder(name) = &value.value {
            let number = name.strip_prefix('$').and_then(|digits| digits.parse().ok());
            let Some(number @ 1..=MAX_PARAMETERS) = number else {
                let message = format!("parameters are written $1 to ${MAX_PARAMETERS}");
                let hint = r#"A pseudo-column's name goes in double quotes, as in "$op""#;
                return ControlFlow::Break(Error::new(ErrorKind::Syntax, message).with_hint(hint));
            };
            self.parameters = self.parameters.max(number);
        }
        ControlFlow::Continue(())
    }
}

impl Shape {
    fn check_sizes(&self) -> ControlFlow<Error> {
        if self.selects > MAX_SELECTS {
            return ControlFlow::Break(over_limit(format!(
                "a query can hold {MAX_SELECTS} SELECTs, counting each use of a WITH query"
            )));
        }
        if self.joins > MAX_JOINS {
            return ControlFlow::Break(over_limit(format!("a query can hold {MAX_JOINS} joins")));
        }
        ControlFlow::Continue(())
    }
}

/// How much deeper an expression makes the plan. Parentheses were counted in the text.
fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::Nested(_) | Expr::Value(_) | Expr::Identifier(_) => 0,
        Expr::CompoundIdentifier(parts) => parts.len().saturating_sub(2),
        Expr::CompoundFieldAccess { access_chain, .. } => access_chain.len(),
        _ => 1,
    }
}

/// A long chain of `AND` or `OR` is flat to whoever wrote it, so it becomes a balanced tree and is not refused.
fn balance(expr: &mut Expr) {
    let Expr::BinaryOp { op: chained @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr else { return };
    let chained = chained.clone();
    let links = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op, .. } if *op == chained => Some(left),
        _ => None,
    });
    // A balanced tree can be this deep too, but then its right side is a chain as well.
    let balanced = matches!(&*expr, Expr::BinaryOp { right, .. }
        if matches!(right.as_ref(), Expr::BinaryOp { op, .. } if *op == chained));
    if balanced || links.take(SHORT_CHAIN + 1).count() <= SHORT_CHAIN {
        return;
    }
    let mut operands = Vec::new();
    let mut rest = Box::new(std::mem::replace(expr, Expr::value(Value::Null)));
    loop {
        match *rest {
            Expr::BinaryOp { left, op, right } if op == chained => {
                operands.push(right);
                rest = left;
            }
            first => break operands.push(Box::new(first)),
        }
    }
    let count = operands.len();
    *expr = *tree_of(&mut operands, count, &chained);
}

/// Joins the last `count` operands, last first.
#[expect(clippy::vec_box, reason = "the tree holds them boxed")]
fn tree_of(operands: &mut Vec<Box<Expr>>, count: usize, op: &BinaryOperator) -> Box<Expr> {
    if count == 1 {
        return operands.pop().expect("the count is of what is there");
    }
    let left = tree_of(operands, count / 2, op);
    Box::new(Expr::BinaryOp { left, op: op.clone(), right: tree_of(operands, count - count / 2, op) })
}
