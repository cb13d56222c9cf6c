//! Lets a query read the stored values that Arrow's types cannot hold, such as NaN or a numeric of 100 digits.
//!
//! Every stored value has a text. Where a stored column is cast to text, or a wide numeric is cast to another number or
//! just returned, the scan gets one more column with that text, which is passed up to where it is used. The optimizer
//! then drops the typed column unless something else needs it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, internal_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Cast, Expr, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias, TableScan, TryCast, cast,
};
use tailwater_model::ColumnType;
use tailwater_row::{TYPE_KEY, data_type, fits_arrow};

use super::{TypedTable, uuids};
use crate::plain::reads::StreamTable;
use crate::plan::rewrite_expressions;

const GIVEN_AS_TEXT: [ColumnType; 2] = [ColumnType::Numeric(None), ColumnType::Uuid];

/// The type of column that holds a result's field.
pub(crate) fn column_type_of(field: &Field) -> tailwater_model::Result<ColumnType> {
    let marked = GIVEN_AS_TEXT.into_iter().find(|known| field.metadata().get(TYPE_KEY) == Some(&known.to_string()));
    match marked {
        Some(element) if field.data_type().is_nested() => Ok(ColumnType::Array(Box::new(element))),
        Some(scalar) => Ok(scalar),
        None => tailwater_row::column_type(field.data_type()),
    }
}

pub(crate) fn exact(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut rewriter = Rewriter { texts: 0 };
    let plan = plan.transform_up_with_subqueries(|plan| rewriter.casts(plan))?.data;
    rewriter.results(plan)
}

struct Rewriter {
    /// How many columns have been added, to give each a name of its own.
    texts: usize,
}

impl Rewriter {
    fn casts(&mut self, mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let has_own_columns = matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_));
        if !has_own_columns && !passes_columns_on(&plan) {
            return Ok(Transformed::no(plan));
        }
        let (mut cast_columns, mut uuid_columns) = (BTreeMap::new(), HashSet::new());
        let stored_type_of = |column: &Column| input_with(&plan, column).and_then(|(input, at)| stored_type(input, at));
        plan.apply_expressions(|expr| {
            expr.apply(|part| {
                let is_uuid = |column: &&Column| stored_type_of(column) == Some(ColumnType::Uuid);
                uuid_columns.extend(part.try_as_col().filter(is_uuid).cloned());
                if let Some((column, wanted)) = cast_of_column(part)
                    && let Some(stored) = stored_type_of(column)
                    && is_better_from_text(&stored, wanted)
                    // Elsewhere the cast is left to the rules that keep quoted text from being compared.
                    && (stored != ColumnType::Json || matches!(plan, LogicalPlan::Projection(_)))
                {
                    cast_columns.insert(column.clone(), stored);
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        if !uuid_columns.is_empty() {
            let respell = |expr| uuids::respell(expr, |column| uuid_columns.contains(column));
            plan = rewrite_expressions(plan, |expr| expr.transform_up(respell))?.data;
        }
        if cast_columns.is_empty() {
            return Ok(Transformed::new_transformed(plan, !uuid_columns.is_empty()));
        }
        let (columns, mut texts) = (plan.schema().columns(), HashMap::new());
        for (column, stored) in cast_columns {
            let name = self.name_for(&column);
            plan = with_text_in_input(plan, &column, &name)?;
            texts.insert(column, (stored, named(&merge_schema(&plan.inputs()), &name)?));
        }
        let from_text = |mut expr: Expr| {
            let text = cast_of_column(&expr).and_then(|(column, wanted)| {
                texts.get(column).filter(|(stored, _)| is_better_from_text(stored, wanted))
            });
            if let Some((_, text)) = text
                && let Expr::Cast(Cast { expr: operand, .. }) | Expr::TryCast(TryCast { expr: operand, .. }) = &mut expr
            {
                **operand = text.clone().into();
            }
            Ok(Transformed::yes(expr))
        };
        let plan = rewrite_expressions(plan, |expr| expr.transform_up(from_text))?.data.recompute_schema()?;
        Ok(Transformed::yes(if has_own_columns { plan } else { project(plan, columns.into_iter().map(Into::into))? }))
    }

    /// Gives wide numerics as their text, and says of those and of UUIDs what they are.
    fn results(&mut self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        let (mut results, mut is_changed) = (Vec::new(), false);
        // A result has a projection of its own, to whose end the text is added, so positions stay as they are.
        for (at, column) in plan.schema().columns().into_iter().enumerate() {
            let (scalar, is_array) = match stored_type(&plan, at) {
                Some(ColumnType::Array(element)) => (Some(*element), true),
                other => (other, false),
            };
            let (source, shown) = match scalar {
                Some(ColumnType::Uuid) => (column.clone().into(), ColumnType::Uuid),
                Some(ColumnType::Numeric(declared)) if !fits_arrow(declared) => {
                    let name = self.name_for(&column);
                    plan = with_text(plan, at, &name)?;
                    let text = Expr::from(named(plan.schema(), &name)?);
                    let texts = DataType::new_list(DataType::Utf8, true);
                    (if is_array { cast(text, texts) } else { text }, ColumnType::Numeric(None))
                }
                _ => {
                    results.push(column.into());
                    continue;
                }
            };
            let mark = FieldMetadata::from(BTreeMap::from([(TYPE_KEY.to_owned(), shown.to_string())]));
            results.push(source.alias_qualified_with_metadata(column.relation, column.name, Some(mark)));
            is_changed = true;
        }
        if is_changed { project(plan, results) } else { Ok(plan) }
    }

    fn name_for(&mut self, column: &Column) -> String {
        self.texts += 1;
        format!("{} as text #{}", column.name, self.texts)
    }
}

fn project(plan: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs.into_iter().collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

fn named(schema: &DFSchema, name: &str) -> Result<Column> {
    schema.qualified_field_with_unqualified_name(name).map(Column::from)
}

fn cast_of_column(expr: &Expr) -> Option<(&Column, &DataType)> {
    let (Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })) = expr else { return None };
    Some((expr.try_as_col()?, field.data_type()))
}

fn is_better_from_text(stored: &ColumnType, wanted: &DataType) -> bool {
    use ColumnType::{Array, Interval, Json, Numeric, Timestamp, TimestampTz};
    match (stored, wanted) {
        (Numeric(_) | Timestamp | TimestampTz | Interval | Json | Array(_), DataType::Utf8) => true,
        (Numeric(_), DataType::Float32 | DataType::Float64) => true,
        (Numeric(declared), DataType::Decimal128(..)) => !fits_arrow(*declared) && *wanted != data_type(stored),
        _ => false,
    }
}

/// Whether a node has its inputs' columns, under the same names.
fn passes_columns_on(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Join, Limit, Sort, Window};
    matches!(plan, Filter(_) | Join(_) | Limit(_) | Sort(_) | Window(_))
}

fn input_with<'a>(plan: &'a LogicalPlan, column: &Column) -> Option<(&'a LogicalPlan, usize)> {
    plan.inputs().into_iter().find_map(|input| Some((input, input.schema().maybe_index_of_column(column)?)))
}

/// The input's column that the one at this position is a mere copy of.
fn copied(plan: &LogicalPlan, at: usize) -> Option<Column> {
    match plan {
        LogicalPlan::Projection(projection) => match &projection.expr[at] {
            Expr::Alias(alias) => alias.expr.try_as_col().cloned(),
            other => other.try_as_col().cloned(),
        },
        LogicalPlan::SubqueryAlias(alias) => Some(alias.input.schema().qualified_field(at).into()),
        _ => passes_columns_on(plan).then(|| plan.schema().qualified_field(at).into()),
    }
}

/// The type of the stored column that the one at this position is a mere copy of.
fn stored_type(plan: &LogicalPlan, at: usize) -> Option<ColumnType> {
    if let LogicalPlan::TableScan(scan) = plan {
        let provider = source_as_provider(&scan.source).ok().filter(|_| scan.projection.is_none())?;
        let column = match provider.downcast_ref::<TypedTable>() {
            Some(typed) => typed.table.columns.get(at),
            None => provider.downcast_ref::<StreamTable>()?.columns.origins().nth(at),
        };
        // A column that was added here is text already.
        let is_own = |column: &&tailwater_model::Column| column.name == *scan.projected_schema.field(at).name();
        return Some(column.filter(is_own)?.column_type.clone());
    }
    let (input, at) = input_with(plan, &copied(plan, at)?)?;
    stored_type(input, at)
}

/// Adds a column with the text of one that has a [`stored_type`].
fn with_text(plan: LogicalPlan, at: usize, name: &str) -> Result<LogicalPlan> {
    if let LogicalPlan::TableScan(TableScan { table_name, source, .. }) = &plan {
        let provider = source_as_provider(source)?;
        let wider = match (provider.downcast_ref::<TypedTable>(), provider.downcast_ref::<StreamTable>().cloned()) {
            (Some(table), _) => provider_as_source(Arc::new(table.with_text(at, name))),
            (_, Some(mut stream)) => {
                stream.columns.add_text(at, name);
                provider_as_source(Arc::new(stream))
            }
            _ => return internal_err!("{table_name} has no typed rows"),
        };
        return LogicalPlanBuilder::scan(table_name.clone(), wider, None)?.build();
    }
    let Some(column) = copied(&plan, at) else { return internal_err!("{name} is of no stored column") };
    match with_text_in_input(plan, &column, name)? {
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            expr.push(named(input.schema(), name)?.into());
            Projection::try_new(expr, input).map(LogicalPlan::Projection)
        }
        LogicalPlan::SubqueryAlias(alias) => {
            SubqueryAlias::try_new(alias.input, alias.alias).map(LogicalPlan::SubqueryAlias)
        }
        other => other.recompute_schema(),
    }
}

/// Leaves the node's own schema as it was.
fn with_text_in_input(plan: LogicalPlan, column: &Column, name: &str) -> Result<LogicalPlan> {
    let mut is_added = false;
    let widen = |input: LogicalPlan| match input.schema().maybe_index_of_column(column) {
        Some(at) if !std::mem::replace(&mut is_added, true) => with_text(input, at, name).map(Transformed::yes),
        _ => Ok(Transformed::no(input)),
    };
    Ok(plan.map_children(widen)?.data)
}
