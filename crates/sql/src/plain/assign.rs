//! Fits what a query gives to the columns of a table.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{
    EmptyRelation, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, Values, cast, lit,
};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::UnaryOperator::Minus;
use datafusion::sql::sqlparser::ast::Value::{Number, SingleQuotedString};
use tailwater_model::{Column, ColumnType, Error, Identifier, Table};
use tailwater_row::{column_type, data_type, fits_arrow};

use crate::error::{carry, refuse};
use crate::json::{Function, JSON};
use crate::parse::shown_name;
use crate::plan::{Planner, evaluate};
use crate::scan::column_type_of;

/// The columns that an `INSERT` gives values for, in its order.
#[derive(Clone)]
pub(crate) struct Filled {
    pub columns: Vec<Column>,
    /// Without a list, the last columns may be left out.
    is_listed: bool,
}

impl Filled {
    pub fn all(columns: Vec<Column>) -> Self {
        Self { columns, is_listed: false }
    }

    pub fn of(table: &Table, names: &[String]) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self::all(table.columns.clone()));
        }
        check_unique(names.iter().map(String::as_str))?;
        let find = |name: &String| match table.columns.iter().find(|column| column.name == *name) {
            Some(column) => Ok(column.clone()),
            None => refuse(
                format!("column {} of table {} does not exist", Identifier(name), table.name),
                "information_schema.columns lists the columns",
            ),
        };
        Ok(Self { columns: names.iter().map(find).collect::<Result<_>>()?, is_listed: true })
    }

    fn check_count(&self, values: usize) -> Result<()> {
        let columns = self.columns.len();
        if values > columns || values < columns && self.is_listed {
            let message = format!("INSERT has {values} values for {columns} columns");
            return refuse(message, "Name the columns that it fills, as in INSERT INTO t (a, b)");
        }
        Ok(())
    }

    /// Makes text of the numbers that are written out for `NUMERIC` columns, since a double would lose digits.
    pub fn with_exact_numbers(&self, values: &ast::Values) -> ast::Values {
        let is_number =
            |value: &ast::Expr| matches!(value, ast::Expr::Value(found) if matches!(found.value, Number(..)));
        let mut values = values.clone();
        for (value, column) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(&self.columns)) {
            let is_negated = matches!(&*value, ast::Expr::UnaryOp { op: Minus, expr } if is_number(expr));
            if matches!(column.column_type, ColumnType::Numeric(_)) && (is_negated || is_number(value)) {
                *value = ast::Expr::value(SingleQuotedString(value.to_string()));
            }
        }
        values
    }

    /// The rows of `INSERT … VALUES`. Each value is fitted by itself, so those of one column need no common type.
    pub fn values(&self, mut rows: Vec<Vec<Expr>>) -> Result<LogicalPlan> {
        let width = rows.first().map_or(0, Vec::len);
        self.check_count(width)?;
        if rows.iter().any(|row| row.len() != width) {
            return refuse("the rows of VALUES differ in length", "Write NULL for a value that is missing");
        }
        for (position, column) in self.columns.iter().enumerate().take(width) {
            fit_column(rows.iter_mut().map(|row| &mut row[position]).collect(), column)?;
        }
        let plan = match <[_; 1]>::try_from(rows) {
            // Unlike a list of rows, this can hold subqueries.
            Ok([row]) => LogicalPlanBuilder::empty(true).project(numbered(row))?,
            Err(rows) if rows.iter().flatten().any(has_subquery) => {
                return refuse("VALUES of several rows cannot hold a subquery", "Write SELECT … UNION ALL SELECT …");
            }
            Err(rows) => LogicalPlanBuilder::values(rows)?,
        };
        plan.build()
    }

    /// Makes an analyzed plan give all of a table's columns, in order, as the row encoder takes them.
    pub fn project(&self, planner: &Planner, plan: LogicalPlan, all: &[Column]) -> Result<LogicalPlan> {
        let plan = constant_rows(&plan).unwrap_or(plan);
        let schema = Arc::clone(plan.schema());
        self.check_count(schema.fields().len())?;
        let value = |column: &Column| {
            let position = self.columns.iter().position(|filled| filled.name == column.name);
            match position.filter(|&position| position < schema.fields().len()) {
                Some(position) => {
                    check_quotes(&plan, position, column)?;
                    fit(Expr::from(schema.qualified_field(position)), schema.field(position).data_type(), column)
                }
                None => fit(lit(ScalarValue::Null), &DataType::Null, column),
            }
        };
        let values = numbered(all.iter().map(value).collect::<Result<_>>()?);
        // Over a stand-in, since a plan must not be analyzed twice.
        let stand_in = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
        let fitting = LogicalPlan::Projection(Projection::try_new(values, Arc::new(stand_in))?);
        let values = planner.analyze(fitting, Vec::new())?.expressions();
        Projection::try_new(values, Arc::new(plan)).map(LogicalPlan::Projection)
    }
}

/// Gives a column's values one type. If they are constants of one already, they are fitted later and all at once.
fn fit_column(values: Vec<&mut Expr>, column: &Column) -> Result<()> {
    let types = values.iter().map(|value| value.get_type(&DFSchema::empty())).collect::<Result<Vec<_>>>()?;
    // Analysis may yet change the type of anything else.
    let are_constants = values.iter().all(|value| matches!(**value, Expr::Literal(..) | Expr::Placeholder(_)));
    let are_alike = types.iter().filter(|found| !found.is_null()).collect::<HashSet<_>>().len() <= 1;
    if values.len() == 1 || are_constants && are_alike {
        return Ok(());
    }
    let common = match column.column_type {
        ColumnType::Real => DataType::Float64,
        ColumnType::Array(ref element) if is_wide_numeric(element) => DataType::new_list(DataType::Utf8, true),
        _ if is_wide_numeric(&column.column_type) => DataType::Utf8,
        _ => data_type(&column.column_type),
    };
    for (value, found) in values.into_iter().zip(types).filter(|(_, found)| !found.is_null() && *found != common) {
        *value = cast(fit(std::mem::take(value), &found, column)?, common.clone());
    }
    Ok(())
}

/// Analyzed `VALUES` of constants as a table in memory, since the optimizer would go over each value many times.
fn constant_rows(plan: &LogicalPlan) -> Option<LogicalPlan> {
    let LogicalPlan::Values(Values { schema, values }) = plan else { return None };
    let constant = |value: &Expr| value.as_literal().cloned().or_else(|| evaluate(value.clone()).ok());
    let column = |position: usize| {
        let constants = values.iter().map(|row| constant(&row[position])).collect::<Option<Vec<_>>>()?;
        Some((schema.field(position).name(), ScalarValue::iter_to_array(constants).ok()?))
    };
    let batch = RecordBatch::try_from_iter((0..schema.fields().len()).map(column).collect::<Option<Vec<_>>>()?).ok()?;
    let table = Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]]).ok()?);
    LogicalPlanBuilder::scan("values", provider_as_source(table), None).and_then(LogicalPlanBuilder::build).ok()
}

fn has_subquery(value: &Expr) -> bool {
    let is_one = |part: &Expr| Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)));
    value.exists(is_one).unwrap_or(true)
}

fn numbered(values: Vec<Expr>) -> Vec<Expr> {
    values.into_iter().enumerate().map(|(position, value)| value.alias(format!("value {position}"))).collect()
}

/// The columns of a table or view that holds an analyzed plan's rows. The first ones take the given names.
pub(super) fn columns_of(plan: &LogicalPlan, names: &[String]) -> Result<Vec<Column>> {
    let fields = plan.schema().fields();
    if names.len() > fields.len() || fields.is_empty() {
        let message = format!("the query gives {} columns, and {} are named", fields.len(), names.len());
        return refuse(message, "Select at least one column, and one for each name");
    }
    let mut columns = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        let name = names.get(position).map_or(shown_name(field.name()), String::as_str);
        let in_column = |error: Error| carry(error.context(format!("column {}", Identifier(name))));
        columns.push(Column::new(name, column_type_of(field).map_err(in_column)?));
    }
    check_unique(columns.iter().map(|column| column.name.as_str()))?;
    Ok(columns)
}

fn check_unique<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name)).map_or(Ok(()), |name| {
        refuse(format!("column {} is named more than once", Identifier(name)), "Give each column a name of its own")
    })
}

/// A field of a document would be stored as text with its quotes on, which is hardly ever meant.
fn check_quotes(plan: &LogicalPlan, position: usize, column: &Column) -> Result<()> {
    if let LogicalPlan::Projection(projection) = plan
        && column.column_type == ColumnType::Text
        && Function::Get.arguments_in(&projection.expr[position].clone().unalias()).is_some()
    {
        return refuse(
            format!("column {} is text, and is given a JSON field", Identifier(&column.name)),
            "Write JSON_VALUE(doc.name) for a scalar's text, or doc.name::TEXT for the JSON",
        );
    }
    Ok(())
}

/// The encoder stores any number in these exactly, where a cast would round it.
fn is_wide_numeric(column_type: &ColumnType) -> bool {
    matches!(*column_type, ColumnType::Numeric(declared) if !fits_arrow(declared))
}

/// Text and JSON are read as any type, and any type is written as text. Otherwise a value stays in its family.
fn fit(value: Expr, found: &DataType, column: &Column) -> Result<Expr> {
    let wanted = data_type(&column.column_type);
    let is_moment = |of: &DataType| matches!(of, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    let is_akin = found.is_numeric() && wanted.is_numeric()
        || found.is_temporal() && wanted.is_temporal() && (is_moment(found) || !is_moment(&wanted))
        || found.is_nested() && wanted.is_nested()
        || *found == JSON && wanted != DataType::Binary
        || *found == DataType::BinaryView && wanted == DataType::Binary;
    Ok(match &column.column_type {
        _ if found.is_null() => lit(ScalarValue::Utf8(None)),
        _ if *found == wanted || found.is_numeric() && is_wide_numeric(&column.column_type) => value,
        ColumnType::Json if found.is_string() || found.is_numeric() || *found == DataType::Boolean => {
            cast(value, wanted)
        }
        ColumnType::Array(element) if found.is_nested() && is_wide_numeric(element) => value,
        // The encoder refuses what a cast would make infinite.
        ColumnType::Real if *found == DataType::Float64 => value,
        ColumnType::Array(_) if *found == JSON => cast(value, DataType::Utf8),
        _ if *found == JSON && (is_wide_numeric(&column.column_type) || column.column_type == ColumnType::Uuid) => {
            Function::Value.call([value])
        }
        // A cast rounds to the declared scale. For the other types the encoder reads text, and loses nothing.
        ColumnType::Numeric(_) if found.is_string() && !is_wide_numeric(&column.column_type) => cast(value, wanted),
        _ if found.is_string() => cast(value, DataType::Utf8),
        ColumnType::Text => cast(value, wanted),
        _ if is_akin => cast(value, wanted),
        _ => {
            let found = column_type(found).map_or_else(|_| "of another type".to_owned(), |found| found.to_string());
            let message =
                format!("column {} is {}, and its value is {found}", Identifier(&column.name), column.column_type);
            return refuse(message, "Cast the value, or check the order of the columns");
        }
    })
}
