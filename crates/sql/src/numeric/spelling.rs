//! Casts to and from text, for the types that Postgres spells otherwise than Arrow does.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{CastOptions, cast_with_options, concat};
use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::{Result, ScalarValue};
use tailwater_row::{column_type, from_text, to_text};

use crate::error::carry;
use crate::json::holds_json;

pub(super) fn differs_from_arrow(found: &DataType, wanted: &DataType) -> bool {
    let is_text = |data_type: &DataType| matches!(data_type, DataType::Utf8 | DataType::Utf8View);
    match (found, wanted) {
        (DataType::Timestamp(..) | DataType::Time64(_) | DataType::Duration(_), DataType::Utf8) => true,
        (_, DataType::Utf8) => is_spelled(found),
        _ => is_text(found) && is_spelled(wanted),
    }
}

fn is_spelled(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(_) => !holds_json(data_type) && column_type(data_type).is_ok(),
        DataType::Binary | DataType::Date32 | DataType::Interval(IntervalUnit::MonthDayNano) => true,
        DataType::Timestamp(unit, _) | DataType::Time64(unit) => *unit == TimeUnit::Microsecond,
        _ => false,
    }
}

pub(super) fn cast(values: &ArrayRef, wanted: &DataType, safe: bool) -> Result<ArrayRef> {
    let options = CastOptions { safe, ..CastOptions::default() };
    let converted = match wanted {
        DataType::Utf8 => to_text(values),
        _ => column_type(wanted).and_then(|wanted| from_text(values, wanted)),
    };
    match converted {
        // Only the name of a zone or of a list's item can differ.
        Ok(converted) => Ok(cast_with_options(&converted, wanted, &options)?),
        Err(_) if values.len() > 1 => {
            let (first, second) = (values.len() / 2, values.len().div_ceil(2));
            let halves =
                [cast(&values.slice(0, first), wanted, safe)?, cast(&values.slice(first, second), wanted, safe)?];
            Ok(concat(&[&halves[0], &halves[1]])?)
        }
        // Arrow knows a few spellings more, such as the names of zones.
        Err(_) if wanted.is_temporal() => Ok(cast_with_options(values, wanted, &options)?),
        Err(_) if safe => ScalarValue::try_from(wanted)?.to_array(),
        Err(unreadable) => Err(carry(unreadable)),
    }
}
