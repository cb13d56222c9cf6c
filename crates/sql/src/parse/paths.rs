//! Rewrites a query's tree into what DataFusion plans rightly.
//!
//! Above all, `o.doc.customerId` becomes `o.doc['customerId']`: DataFusion would fold the field's letter case, and
//! cannot follow a dotted path into an outer query.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, Distinct, Expr, FunctionArg, FunctionArgExpr, Ident, LimitClause,
    ObjectName, ObjectNamePart, OrderBy, OrderByKind, Query, Select, SelectItem, SetExpr, Statement, Subscript,
    TableAliasColumnDef, TableFactor, TableWithJoins, UnaryOperator, Value, ValueWithSpan, VisitMut, VisitorMut,
};
use tailwater_model::DEFAULT_SCHEMA;

use super::{folded, names, numbers};
use crate::information_schema::CATALOG_NAME;
use crate::json::{ANY_MARK, CAST_MARK, NO_SCALE_MARK};
use crate::session::POSTGRES_VERSION;

pub(super) fn rewrite(tree: &mut Statement) {
    let ControlFlow::Continue(()) = tree.visit(&mut Rewriter::default());
}

#[derive(Default)]
struct Rewriter {
    /// For each enclosing query, the names that can qualify a column.
    scopes: Vec<Vec<String>>,
    /// For each enclosing query, the names of the qualified columns that it is ordered by.
    ordered_by: Vec<Vec<String>>,
}

impl VisitorMut for Rewriter {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        // For its ORDER BY, which lies outside the SELECT.
        self.scopes.push(match query.body.as_ref() {
            SetExpr::Select(select) => relations(select),
            _ => Vec::new(),
        });
        let order = match &query.order_by {
            Some(OrderBy { kind: OrderByKind::Expressions(order), .. }) => &order[..],
            _ => &[],
        };
        let columns = order.iter().filter_map(|sort| match &sort.expr {
            Expr::CompoundIdentifier(parts) if self.column_length(parts) == parts.len() => parts.last().map(folded),
            _ => None,
        });
        self.ordered_by.push(columns.collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        order_by_aliases(query);
        type_limit_parameters(query);
        self.ordered_by.pop();
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        self.scopes.push(relations(select));
        let reserved = self.ordered_by.last().map_or(&[][..], Vec::as_slice);
        names::name_columns(&mut select.projection, reserved, |parts| self.column_length(parts) == parts.len());
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Infallible> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Function { name, args, alias, with_ordinality, .. } = factor
            && is_unnest(name)
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(list))] = &args[..]
        {
            let (array_exprs, alias, with_ordinality) = (vec![list.clone()], alias.take(), *with_ordinality);
            *factor = TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality,
            };
        }
        // As in Postgres, `UNNEST(…) AS item` names the column too.
        if let TableFactor::UNNEST { alias: Some(alias), array_exprs, .. } = factor
            && alias.columns.is_empty()
            && array_exprs.len() == 1
        {
            alias.columns.push(TableAliasColumnDef { name: alias.name.clone(), data_type: None });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Function(call) = expr {
            numbers::let_cast_round(call);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        *expr = match std::mem::replace(expr, Expr::value(Value::Null)) {
            Expr::CompoundIdentifier(parts) => self.path(parts, Vec::new()),
            Expr::CompoundFieldAccess { root, access_chain } => match *root {
                Expr::Identifier(first) => self.path(vec![first], access_chain),
                root => access(root, access_chain),
            },
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } if !matches!(*right, Expr::Subquery(_)) => {
                Expr::BinaryOp { left, op: BinaryOperator::Custom(ANY_MARK.to_owned()), right }
            }
            // `IS DISTINCT FROM`, as the tokens spell it.
            Expr::BinaryOp { left, op: BinaryOperator::PGNotILikeMatch, right } => Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr: Box::new(Expr::BinaryOp { left, op: BinaryOperator::Spaceship, right }),
            },
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. })
                if let Some(exact) = numbers::long_number_type(&digits) =>
            {
                cast(text(digits), exact)
            }
            cast if matches!(&cast, Expr::Cast { data_type, .. } if numbers::has_no_scale(data_type)) => {
                marked(cast, NO_SCALE_MARK)
            }
            cast if matches!(&cast, Expr::Cast { expr, .. } if !matches!(**expr, Expr::Value(_))) => {
                marked(cast, CAST_MARK)
            }
            Expr::Function(mut function) => {
                let is_pg_catalog =
                    |part: &ObjectNamePart| part.as_ident().is_some_and(|id| folded(id) == "pg_catalog");
                if function.name.0.len() == 2 && is_pg_catalog(&function.name.0[0]) {
                    function.name.0.remove(0);
                }
                builtin(&function.name.to_string().to_ascii_lowercase(), Expr::Function(function))
            }
            Expr::Identifier(name) if name.quote_style.is_none() && folded(&name) == "current_schema" => {
                text(DEFAULT_SCHEMA)
            }
            other => other,
        };
        ControlFlow::Continue(())
    }
}

impl Rewriter {
    /// How many of the leading parts name the column. The rest is a path inside it.
    fn column_length(&self, parts: &[Ident]) -> usize {
        let names: Vec<String> = parts.iter().take(4).map(folded).collect();
        let is_relation = |length: &usize| {
            *length < names.len() && self.scopes.iter().flatten().any(|known| *known == names[..*length].join("."))
        };
        (1..=3).rev().find(is_relation).map_or(1, |length| length + 1)
    }

    fn path(&self, mut parts: Vec<Ident>, chain: Vec<AccessExpr>) -> Expr {
        let mut chain = chain.into_iter().peekable();
        while let Some(AccessExpr::Dot(Expr::Identifier(part))) =
            chain.next_if(|step| matches!(step, AccessExpr::Dot(Expr::Identifier(_))))
        {
            parts.push(part);
        }
        let fields = parts.split_off(self.column_length(&parts));
        let column = match <[Ident; 1]>::try_from(parts) {
            Ok([name]) => Expr::Identifier(name),
            Err(parts) => Expr::CompoundIdentifier(parts),
        };
        access(column, fields.into_iter().map(|field| AccessExpr::Dot(Expr::Identifier(field))).chain(chain))
    }
}

fn access(root: Expr, steps: impl IntoIterator<Item = AccessExpr>) -> Expr {
    let subscript = |step| match step {
        AccessExpr::Dot(Expr::Identifier(field)) => {
            AccessExpr::Subscript(Subscript::Index { index: text(field.value) })
        }
        other => other,
    };
    let access_chain: Vec<_> = steps.into_iter().map(subscript).collect();
    if access_chain.is_empty() { root } else { Expr::CompoundFieldAccess { root: Box::new(root), access_chain } }
}

fn marked(cast: Expr, mark: &str) -> Expr {
    Expr::BinaryOp { left: Box::new(cast), op: BinaryOperator::Custom(mark.to_owned()), right: Box::new(text("")) }
}

fn text(value: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

fn cast(operand: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(operand), data_type, array: false, format: None }
}

/// DataFusion would look for the path's column among the results of `SELECT DISTINCT doc.a … ORDER BY doc.a`.
fn order_by_aliases(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(order), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    if select.distinct != Some(Distinct::Distinct) {
        return;
    }
    for sort in order {
        let alias = select.projection.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if *expr == sort.expr && !matches!(expr, Expr::Value(_)) => {
                Some(alias)
            }
            _ => None,
        });
        alias.into_iter().for_each(|alias| sort.expr = Expr::Identifier(alias.clone()));
    }
}

/// So that `LIMIT $1` is described as a number, and takes one that a driver sends as text.
fn type_limit_parameters(query: &mut Query) {
    let Some(LimitClause::LimitOffset { limit, offset, .. }) = &mut query.limit_clause else { return };
    for count in limit.iter_mut().chain(offset.iter_mut().map(|offset| &mut offset.value)) {
        if matches!(count, Expr::Value(value) if matches!(value.value, Value::Placeholder(_))) {
            *count = cast(count.clone(), DataType::BigInt(None));
        }
    }
}

fn builtin(name: &str, call: Expr) -> Expr {
    match name {
        "version" => text(format!("PostgreSQL {POSTGRES_VERSION} (Tailwater {})", env!("CARGO_PKG_VERSION"))),
        "current_schema" => text(DEFAULT_SCHEMA),
        "current_database" | "current_catalog" | "current_user" | "session_user" | "user" => text(CATALOG_NAME),
        // Its Arrow type is the one that marks `_id`.
        "string_agg" => cast(call, DataType::Text),
        _ => call,
    }
}

/// After `LATERAL`, the parser takes `UNNEST` for any function.
fn is_unnest(function: &ObjectName) -> bool {
    function.to_string().eq_ignore_ascii_case("unnest")
}

fn relations(select: &Select) -> Vec<String> {
    let mut names = Vec::new();
    select.from.iter().for_each(|from| add_relations(from, &mut names));
    names
}

fn add_relations(from: &TableWithJoins, names: &mut Vec<String>) {
    for factor in std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation)) {
        match factor {
            // Its alias is its column, so what follows a dot is a field.
            TableFactor::UNNEST { alias: Some(alias), .. } if alias.columns.is_empty() => {}
            TableFactor::Function { name, alias: Some(alias), .. } if is_unnest(name) && alias.columns.is_empty() => {}
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::Function { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. }
            | TableFactor::NestedJoin { alias: Some(alias), .. } => names.push(folded(&alias.name)),
            TableFactor::NestedJoin { table_with_joins, .. } => add_relations(table_with_joins, names),
            TableFactor::Table { name, .. } => {
                let parts: Vec<String> = name.0.iter().filter_map(ObjectNamePart::as_ident).map(folded).collect();
                names.extend((0..parts.len()).map(|start| parts[start..].join(".")));
            }
            _ => {}
        }
    }
}
