//! Narrows each scan to the fields that the plan above it uses.
//!
//! The scan then gives a document with only those fields, and every path finds in it what it would have found in the
//! whole. So the plan keeps its shape, and a use that is not understood here simply gets the whole document.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan};
use serde::{Deserialize, Serialize};

use super::DocumentTable;
use crate::json::{Function, JSON};

/// How deep documents are narrowed. Below that they are copied whole.
const MAX_DEPTH: usize = 8;

/// What is used of a value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Fields {
    All,
    Only(BTreeMap<String, Fields>),
}

impl Fields {
    const NONE: Self = Self::Only(BTreeMap::new());

    fn at<'a>(path: impl DoubleEndedIterator<Item = &'a str>) -> Self {
        path.rev().fold(Self::All, |inner, name| Self::Only([(name.to_owned(), inner)].into()))
    }

    fn add(&mut self, more: &Self) {
        match (&mut *self, more) {
            (Self::Only(mine), Self::Only(theirs)) => {
                theirs.iter().for_each(|(name, inner)| mine.entry(name.clone()).or_insert(Self::NONE).add(inner));
            }
            _ => *self = Self::All,
        }
    }

    /// Each used path, after `prefix`.
    pub(super) fn paths(&self, prefix: &str) -> Vec<String> {
        match self {
            Self::All => vec![prefix.to_owned()],
            Self::Only(fields) => {
                fields.iter().flat_map(|(name, inner)| inner.paths(&format!("{prefix}.{name}"))).collect()
            }
        }
    }
}

pub(crate) fn narrow_scans(plan: LogicalPlan) -> Result<LogicalPlan> {
    let used = vec![Fields::All; plan.schema().fields().len()];
    narrow(plan, &used)
}

/// `used` has an entry for each of the plan's columns.
fn narrow(plan: LogicalPlan, used: &[Fields]) -> Result<LogicalPlan> {
    if let LogicalPlan::TableScan(mut scan) = plan {
        let document = scan.projected_schema.fields().iter().position(|field| *field.data_type() == JSON);
        if let (Some(document), Some(table)) =
            (document, source_as_provider(&scan.source)?.downcast_ref::<DocumentTable>())
        {
            scan.source =
                provider_as_source(Arc::new(DocumentTable { fields: used[document].clone(), ..table.clone() }));
        }
        return Ok(LogicalPlan::TableScan(scan));
    }
    let of_inputs = plan.inputs().into_iter().map(|input| used_of(input, &plan, used));
    let mut of_inputs = of_inputs.collect::<Result<Vec<_>>>()?.into_iter();
    let plan = plan.map_children(|input| narrow(input, &of_inputs.next().unwrap_or_default()).map(Transformed::yes))?;
    Ok(plan.data.map_subqueries(|subquery| narrow_scans(subquery).map(Transformed::yes))?.data)
}

/// What `plan` needs of each column of `input`, to give what is `used` of its own.
fn used_of(input: &LogicalPlan, plan: &LogicalPlan, used: &[Fields]) -> Result<Vec<Fields>> {
    let schema = input.schema();
    let mut needed = vec![Fields::NONE; schema.fields().len()];
    if !schema.fields().iter().any(|field| *field.data_type() == JSON) {
        return Ok(needed);
    }
    let mut need = |column: &Column, fields: &Fields| {
        schema.maybe_index_of_column(column).into_iter().for_each(|position| needed[position].add(fields));
    };
    match plan {
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => return Ok(used.to_vec()),
        LogicalPlan::Projection(projection) => {
            for (expr, fields) in projection.expr.iter().zip(used) {
                match expr {
                    Expr::Column(column) => need(column, fields),
                    Expr::Alias(alias) if let Expr::Column(column) = &*alias.expr => need(column, fields),
                    computed => visit_uses(computed, &mut need).map(drop)?,
                }
            }
        }
        LogicalPlan::Aggregate(_) => plan.apply_expressions(|expr| visit_uses(expr, &mut need)).map(drop)?,
        // These pass their inputs' columns on under the same names.
        LogicalPlan::Filter(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Window(_) => {
            plan.schema().columns().iter().zip(used).for_each(|(column, fields)| need(column, fields));
            plan.apply_expressions(|expr| visit_uses(expr, &mut need))?;
        }
        _ => needed.fill(Fields::All),
    }
    Ok(needed)
}

fn visit_uses(expr: &Expr, need: &mut impl FnMut(&Column, &Fields)) -> Result<TreeNodeRecursion> {
    expr.apply(|part| {
        match (part, Function::Get.arguments_in(part)) {
            (Expr::Column(column), _) => need(column, &Fields::All),
            (_, Some([Expr::Column(column), steps @ ..])) if steps.iter().all(|step| step.as_literal().is_some()) => {
                let names: Vec<_> =
                    steps.iter().take(MAX_DEPTH).map_while(|step| step.as_literal()?.try_as_str()?).collect();
                need(column, &Fields::at(names.into_iter()));
                return Ok(TreeNodeRecursion::Jump);
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })
}
