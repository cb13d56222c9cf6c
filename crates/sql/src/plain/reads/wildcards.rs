//! Keeps pseudo-columns out of `*`. DataFusion has no hidden columns, so a read has just those that its query names,
//! and each wildcard over the read excludes them.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, Select, SelectItem,
    SelectItemQualifiedWildcardKind as Qualifier, Statement, TableFactor, TableWithJoins, VisitMut, VisitorMut,
    WildcardAdditionalOptions, visit_expressions,
};

use super::StreamTable;
use crate::parse::{call_in, folded};

/// The names in a query that may be pseudo-columns.
pub(crate) fn dollar_names(tree: &Statement) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions(tree, |expr| {
        let name = match expr {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        names.extend(name.filter(|name| name.value.starts_with('$')).map(|name| name.value.clone()));
        ControlFlow::Continue(())
    });
    names
}

/// `tables` has one for each of the query's calls, in order.
pub(crate) fn hide_pseudo_columns(tree: &mut impl VisitMut, tables: &[StreamTable]) {
    if tables.iter().any(|table| !table.pseudo_columns.is_empty()) {
        let ControlFlow::Continue(()) = tree.visit(&mut Hider(tables));
    }
}

struct Hider<'a>(&'a [StreamTable]);

/// What a `SELECT` reads from.
#[derive(Default)]
struct Relations<'a> {
    /// Each one's name if it has one, and its pseudo-columns.
    all: Vec<(Option<ObjectName>, &'a [String])>,
    /// Whether `*` is other than all their columns side by side, as after `USING`.
    is_merged: bool,
}

impl<'a> Relations<'a> {
    fn add(&mut self, from: &TableWithJoins, tables: &'a [StreamTable]) {
        self.is_merged |= !from.joins.iter().all(|join| keeps_all_columns(&join.join_operator));
        for factor in std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation)) {
            let name = match factor {
                TableFactor::NestedJoin { table_with_joins, alias } => {
                    self.is_merged |= alias.is_some();
                    self.add(table_with_joins, tables);
                    continue;
                }
                TableFactor::Table { alias: Some(alias), .. }
                | TableFactor::Derived { alias: Some(alias), .. }
                | TableFactor::UNNEST { alias: Some(alias), .. } => Some(ObjectName::from(vec![alias.name.clone()])),
                TableFactor::Table { name, args: None, .. } => Some(name.clone()),
                _ => None,
            };
            let table = call_in(factor).and_then(|number| tables.get(number));
            self.all.push((name, table.map_or(&[][..], |table| &table.pseudo_columns)));
        }
    }

    fn rewrite(&self, item: SelectItem) -> Vec<SelectItem> {
        let of_one = |name: ObjectName, hidden: &[String]| {
            SelectItem::QualifiedWildcard(Qualifier::ObjectName(name), excluding(hidden.iter().collect()))
        };
        match item {
            // One by one if that is the same, since two relations may have a column of one name.
            SelectItem::Wildcard(_) if !self.is_merged && self.all.iter().all(|(name, _)| name.is_some()) => {
                self.all.iter().filter_map(|(name, hidden)| Some(of_one(name.clone()?, hidden))).collect()
            }
            SelectItem::Wildcard(_) => {
                vec![SelectItem::Wildcard(excluding(self.all.iter().flat_map(|(_, hidden)| *hidden).collect()))]
            }
            SelectItem::QualifiedWildcard(Qualifier::ObjectName(name), _) => {
                let found = self.all.iter().find(|(known, _)| known.as_ref().map(parts) == Some(parts(&name)));
                vec![of_one(name, found.map_or(&[][..], |(_, hidden)| hidden))]
            }
            other => vec![other],
        }
    }
}

impl VisitorMut for Hider<'_> {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let mut relations = Relations::default();
        select.from.iter().for_each(|from| relations.add(from, self.0));
        if relations.all.iter().any(|(_, hidden)| !hidden.is_empty()) {
            select.projection = select.projection.drain(..).flat_map(|item| relations.rewrite(item)).collect();
        }
        ControlFlow::Continue(())
    }
}

fn keeps_all_columns(join: &JoinOperator) -> bool {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    matches!(
        join,
        CrossJoin(on) | FullOuter(on) | Inner(on) | Join(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
            if matches!(on, JoinConstraint::On(_) | JoinConstraint::None)
    )
}

fn parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident()).map(folded).collect()
}

fn excluding(columns: BTreeSet<&String>) -> WildcardAdditionalOptions {
    let names: Vec<_> = columns.into_iter().map(|name| ObjectName::from(vec![Ident::with_quote('"', name)])).collect();
    let opt_exclude = (!names.is_empty()).then_some(ExcludeSelectItem::Multiple(names));
    WildcardAdditionalOptions { opt_exclude, ..WildcardAdditionalOptions::default() }
}
