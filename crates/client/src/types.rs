//! What a result's columns mean beyond their Arrow types.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Date32Type, Field, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType};

const TYPE_KEY: &str = "tailwater.type";
const DAY_MICROS: i64 = 86_400_000_000;

/// Whether a column holds JSON text.
pub fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.json")
}

/// Whether a column's text, or that of its items, is a `NUMERIC` with no fixed scale. It can be `NaN` or infinite.
pub fn is_numeric_text(field: &Field) -> bool {
    field.metadata().get(TYPE_KEY).is_some_and(|name| name == "numeric")
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.metadata().get(TYPE_KEY).is_some_and(|name| name == "uuid")
}

/// The text of a date or time that is on no calendar or clock, and that Arrow cannot print.
pub fn special_time(array: &dyn Array, index: usize) -> Option<&'static str> {
    let infinity = |value: i64, least: i64, greatest: i64| {
        (value == greatest).then_some("infinity").or((value == least).then_some("-infinity"))
    };
    let text = match array.data_type() {
        DataType::Date32 => {
            infinity(array.as_primitive::<Date32Type>().value(index).into(), i32::MIN.into(), i32::MAX.into())
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            infinity(array.as_primitive::<TimestampMicrosecondType>().value(index), i64::MIN, i64::MAX)
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            (array.as_primitive::<Time64MicrosecondType>().value(index) == DAY_MICROS).then_some("24:00:00")
        }
        _ => None,
    };
    text.filter(|_| array.is_valid(index))
}
