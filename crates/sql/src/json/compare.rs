//! JSON against SQL values and other JSON: by value inside a family, and never equal, less or greater across two.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::ColumnarValue;
use tailwater_document::{Decimal, Number, Value, parse_timestamp_nanos, write_scalar_text};

use super::{JSON, cell};

const NANOS_PER_MILLI: i128 = 1_000_000;

#[derive(Clone, Copy)]
enum Operand<'a> {
    Json(Value<'a>),
    Number(Number),
    Text(&'a str),
    /// A constant that is a time too, read once for all rows.
    TimeText(&'a str, i128),
    Boolean(bool),
    Nanos(i128),
}

pub(super) fn is_comparable(data_type: &DataType) -> bool {
    use DataType::{Boolean, Date32, Date64, Timestamp};
    data_type.is_numeric() || data_type.is_string() || matches!(data_type, Boolean | Date32 | Date64 | Timestamp(..))
}

/// Casts an array to one of the few types that [`Operands::iter`] reads.
struct Operands {
    array: ArrayRef,
    /// Set for times, which are held as integers.
    nanos_per_unit: Option<i128>,
}

impl Operands {
    fn new(array: &ArrayRef) -> Result<Self> {
        let nanos_per_unit = match array.data_type() {
            DataType::Date32 => Some(86_400_000 * NANOS_PER_MILLI),
            DataType::Timestamp(TimeUnit::Second, _) => Some(1_000 * NANOS_PER_MILLI),
            DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => Some(NANOS_PER_MILLI),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Some(1_000),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(1),
            _ => None,
        };
        let wanted = match array.data_type() {
            same @ (DataType::Decimal128(..) | DataType::Boolean | &JSON) => same.clone(),
            DataType::UInt64 => DataType::Decimal128(20, 0),
            other if other.is_integer() || nanos_per_unit.is_some() => DataType::Int64,
            other if other.is_numeric() => DataType::Float64,
            _ => DataType::Utf8,
        };
        Ok(Self { array: cast(array, &wanted)?, nanos_per_unit })
    }

    fn iter(&self) -> Result<Box<dyn Iterator<Item = Option<Operand<'_>>> + '_>> {
        fn each<'a, T>(
            values: impl IntoIterator<Item = Option<T>> + 'a,
            operand: impl Fn(T) -> Operand<'a> + 'a,
        ) -> Box<dyn Iterator<Item = Option<Operand<'a>>> + 'a> {
            Box::new(values.into_iter().map(move |value| value.map(&operand)))
        }
        let array = &self.array;
        Ok(match array.data_type() {
            &JSON => each(cell::values(array)?, Operand::Json),
            DataType::Boolean => each(array.as_boolean(), Operand::Boolean),
            DataType::Int64 => each(array.as_primitive::<Int64Type>(), |number| match self.nanos_per_unit {
                Some(nanos) => Operand::Nanos(i128::from(number) * nanos),
                None => Operand::Number(Number::Int(number)),
            }),
            DataType::Float64 => each(array.as_primitive::<Float64Type>(), |n| Operand::Number(Number::Double(n))),
            DataType::Decimal128(_, scale) => each(array.as_primitive::<Decimal128Type>(), |unscaled| {
                Operand::Number(Number::Decimal(Decimal::from_scaled(unscaled, *scale)))
            }),
            _ => each(array.as_string::<i32>(), Operand::Text),
        })
    }
}

#[inline]
fn order(json: Value<'_>, other: Operand<'_>) -> Option<Ordering> {
    match other {
        Operand::Json(other) => json.compare(other),
        Operand::Number(number) => json.compare_number(number),
        Operand::Text(text) => json.compare_text(text),
        Operand::TimeText(text, nanos) => json.compare_timestamp_nanos(nanos).or_else(|| json.compare_text(text)),
        Operand::Boolean(boolean) => Some(json.as_bool()?.cmp(&boolean)),
        Operand::Nanos(nanos) => json.compare_timestamp_nanos(nanos),
    }
}

pub(super) fn compare(left: &ArrayRef, operator: &str, right: &ColumnarValue) -> Result<ArrayRef> {
    let holds = match operator {
        "=" => Ordering::is_eq,
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        _ => return internal_err!("JSON has no operator {operator}"),
    };
    let answer = |json: Option<Value>, other: Option<Operand>| Some(order(json?, other?).is_some_and(holds));
    let left = cell::values(left)?;
    let answers: BooleanArray = match right {
        ColumnarValue::Scalar(constant) => {
            let operands = Operands::new(&constant.to_array()?)?;
            let constant = operands.iter()?.next().flatten().map(|constant| match constant {
                Operand::Text(text) if let Some(nanos) = parse_timestamp_nanos(text) => Operand::TimeText(text, nanos),
                other => other,
            });
            left.map(|json| answer(json, constant)).collect()
        }
        ColumnarValue::Array(right) => {
            let operands = Operands::new(right)?;
            left.zip(operands.iter()?).map(|(json, other)| answer(json, other)).collect::<Vec<_>>().into()
        }
    };
    Ok(Arc::new(answers))
}

/// The list has no NULL.
pub(super) fn is_in(left: &ArrayRef, list: &ArrayRef) -> Result<ArrayRef> {
    let (list, mut text) = (Operands::new(list)?, String::new());
    let mut candidates = HashMap::<u64, Vec<Operand>>::new();
    list.iter()?.flatten().for_each(|operand| candidates.entry(bucket(operand, &mut text)).or_default().push(operand));
    let mut contains = |json| {
        let candidates = candidates.get(&bucket(Operand::Json(json), &mut text));
        candidates.into_iter().flatten().any(|&candidate| order(json, candidate) == Some(Ordering::Equal))
    };
    Ok(Arc::new(cell::values(left)?.map(|json| json.map(&mut contains)).collect::<BooleanArray>()))
}

pub(super) fn buckets(array: &ArrayRef) -> Result<ArrayRef> {
    let (operands, mut text) = (Operands::new(array)?, String::new());
    let buckets: UInt64Array = operands.iter()?.map(|operand| Some(bucket(operand?, &mut text))).collect();
    Ok(Arc::new(buckets))
}

/// Operands that [`order`] holds equal have the same bucket.
fn bucket(operand: Operand<'_>, scratch: &mut String) -> u64 {
    match operand {
        Operand::Number(number) if number.is_nan() => u64::MAX,
        // Adding zero makes −0.0 and 0.0 the same.
        Operand::Number(number) => (number.to_f64() + 0.0).to_bits(),
        Operand::Boolean(boolean) => boolean.into(),
        Operand::Nanos(nanos) | Operand::TimeText(_, nanos) => nanos as u64,
        Operand::Text(text) => text_bucket(text),
        Operand::Json(json) => {
            let scalar = (json.as_number().map(Operand::Number))
                .or_else(|| json.as_bool().map(Operand::Boolean))
                .or_else(|| json.as_date_millis().map(|millis| Operand::Nanos(i128::from(millis) * NANOS_PER_MILLI)));
            scratch.clear();
            match scalar {
                Some(scalar) => bucket(scalar, scratch),
                None if write_scalar_text(json, scratch) == Ok(true) => text_bucket(scratch),
                None => json.tag.into(),
            }
        }
    }
}

/// Text can equal a date, and hex in either letter case can equal an ObjectId.
fn text_bucket(text: &str) -> u64 {
    parse_timestamp_nanos(text).map_or_else(
        || {
            let mut hasher = DefaultHasher::new();
            text.bytes().for_each(|byte| byte.to_ascii_lowercase().hash(&mut hasher));
            hasher.finish()
        },
        |nanos| nanos as u64,
    )
}
