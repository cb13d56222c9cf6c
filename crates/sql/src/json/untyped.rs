//! Parameters that a driver sends as text with no type, as node-postgres does with every number.
//!
//! In Postgres such a value takes the type of what it is compared with. JSON has a type in each row, so there it is
//! text to a string, a number to a number and a boolean to a boolean. `Utf8View`, which no literal has, marks it.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use crate::numeric::exact_decimal;

/// Marks a parameter that its sender gave no type, if it is text, or a list of it, that may mean something else.
pub fn untyped(value: ScalarValue) -> ScalarValue {
    let marked = match &value {
        ScalarValue::Utf8(Some(text)) => reading(text).map(|_| DataType::Utf8View),
        ScalarValue::List(list) => (list.values().as_string_opt::<i32>())
            .and_then(|texts| texts.iter().flatten().find_map(reading))
            .map(|_| DataType::new_list(DataType::Utf8View, true)),
        _ => None,
    };
    marked.and_then(|marked| value.cast_to(&marked).ok()).unwrap_or(value)
}

pub(crate) fn is_untyped(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => *item.data_type() == DataType::Utf8View,
        other => *other == DataType::Utf8View,
    }
}

/// The number or boolean that the operand is too, if it is such a parameter.
pub(super) fn other_reading(operand: &Expr) -> Option<Expr> {
    match operand.as_literal()? {
        ScalarValue::Utf8View(Some(text)) => reading(text).map(lit),
        _ => None,
    }
}

fn reading(text: &str) -> Option<ScalarValue> {
    match text.trim() {
        "t" | "true" => Some(true.into()),
        "f" | "false" => Some(false.into()),
        number => (number.parse::<i64>().ok().map(ScalarValue::from))
            .or_else(|| exact_decimal(number))
            .or_else(|| number.parse::<f64>().ok().map(ScalarValue::from)),
    }
}
