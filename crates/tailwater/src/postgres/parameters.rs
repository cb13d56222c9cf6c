//! A Bind message's values, from text or binary.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use bytes::{Buf, Bytes};
use datafusion::common::ScalarValue;
use pgwire::api::Type;
use pgwire::types::FromSqlText;
use pgwire::types::format::FormatOptions;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_row::column_type;
use tailwater_sql::untyped;

use super::columns::strict_cast;
use super::frontend::{Bind, Fields, utf8};
use super::numeric;
use super::prepared::Prepared;
use super::temporal::{out_of_range, unix_days, unix_micros};
use super::types::{arrow_type, item_type};

/// An array's items take far more room as values than they did in the message.
const MAX_ARRAY_ITEMS: usize = 1_000_000;

pub fn decode_all(statement: &Prepared, bind: &Bind) -> Result<Vec<ScalarValue>> {
    let types = &statement.parameter_types;
    let (wanted, given) = (types.len(), bind.parameters.len());
    if wanted != given {
        let message = format!("the statement has {wanted} parameters, and {given} were given");
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    bind.parameter_formats.check(given)?;
    let values = types.iter().zip(&bind.parameters).enumerate().map(|(index, (postgres_type, bytes))| {
        decode(postgres_type, bytes.clone(), bind.parameter_formats.is_binary(index))
            .map(|value| if statement.typed_by_client.get(index) == Some(&true) { value } else { untyped(value) })
            .map_err(|cause| cause.context(format_args!("cannot read ${} as {postgres_type}", index + 1)))
    });
    values.collect()
}

fn bad_value(cause: impl ToString) -> Error {
    Error::new(ErrorKind::BadValue, cause.to_string())
}

fn decode(postgres_type: &Type, bytes: Option<Bytes>, binary: bool) -> Result<ScalarValue> {
    let data_type = arrow_type(postgres_type).unwrap_or(DataType::Utf8);
    let Some(bytes) = bytes else { return ScalarValue::try_new_null(&data_type).map_err(bad_value) };
    match item_type(postgres_type) {
        Some(item_type) => {
            let items = if binary { binary_items(Fields(bytes))? } else { text_items(utf8(&bytes)?)? };
            list(item_type, items.into_iter().map(|item| decode(item_type, item, binary)).collect::<Result<_>>()?)
        }
        None if binary => from_binary(postgres_type, data_type, Fields(bytes)),
        None => from_text(&data_type, utf8(&bytes)?),
    }
}

fn from_text(data_type: &DataType, text: &str) -> Result<ScalarValue> {
    match data_type {
        DataType::Utf8 => Ok(text.into()),
        DataType::Decimal128(..) => numeric::parse(text),
        DataType::Binary => Vec::<u8>::from_sql_text(&Type::BYTEA, text.as_bytes(), &FormatOptions::default())
            .map(|bytes| ScalarValue::Binary(Some(bytes)))
            .map_err(bad_value),
        _ => {
            let texts: ArrayRef = Arc::new(StringArray::from(vec![text.trim()]));
            // Arrow knows the names of time zones, but few of Postgres' other spellings.
            let as_in_postgres = column_type(data_type).ok().filter(|_| data_type.is_temporal());
            let parsed = as_in_postgres.and_then(|wanted| tailwater_row::from_text(&texts, wanted).ok());
            let value = strict_cast(&parsed.unwrap_or(texts), data_type).map_err(bad_value)?;
            ScalarValue::try_from_array(&value, 0).map_err(bad_value)
        }
    }
}

fn from_binary(postgres_type: &Type, data_type: DataType, mut fields: Fields) -> Result<ScalarValue> {
    let value = match data_type {
        DataType::Boolean => (fields.number(Buf::try_get_u8)? != 0).into(),
        DataType::Int16 => fields.number(Buf::try_get_i16)?.into(),
        DataType::Int32 => fields.int()?.into(),
        DataType::Int64 => fields.number(Buf::try_get_i64)?.into(),
        DataType::Float32 => fields.number(Buf::try_get_f32)?.into(),
        DataType::Float64 => fields.number(Buf::try_get_f64)?.into(),
        DataType::Decimal128(..) => numeric::parse(&numeric::read_binary(&mut fields)?)?,
        DataType::Binary => ScalarValue::Binary(Some(std::mem::take(&mut fields.0).into())),
        DataType::Date32 => ScalarValue::Date32(Some(unix_days(fields.int()?)?)),
        DataType::Time64(_) => ScalarValue::Time64Microsecond(Some(fields.number(Buf::try_get_i64)?)),
        DataType::Timestamp(_, zone) => {
            let micros = unix_micros(fields.number(Buf::try_get_i64)?)?;
            ScalarValue::TimestampMicrosecond(Some(micros), zone)
        }
        DataType::Interval(_) => {
            let nanoseconds = fields.number(Buf::try_get_i64)?.checked_mul(1000).ok_or_else(out_of_range)?;
            let (days, months) = (fields.int()?, fields.int()?);
            ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano { months, days, nanoseconds }))
        }
        _ if *postgres_type == Type::UUID => {
            uuid::Uuid::from_u128(fields.number(Buf::try_get_u128)?).to_string().into()
        }
        _ => {
            if *postgres_type == Type::JSONB {
                // The format's version.
                fields.number(Buf::try_get_u8)?;
            }
            utf8(&std::mem::take(&mut fields.0))?.into()
        }
    };
    if fields.0.is_empty() { Ok(value) } else { Err(bad_value("it has too many bytes")) }
}

fn list(item_type: &Type, mut items: Vec<ScalarValue>) -> Result<ScalarValue> {
    let mut data_type = arrow_type(item_type).unwrap_or(DataType::Utf8);
    if let DataType::Decimal128(_, scale) = &mut data_type {
        // Each numeric has a scale of its own, and a list has one for all.
        let scales = items.iter().map(|item| match item {
            ScalarValue::Decimal128(Some(_), _, scale) => *scale,
            _ => 0,
        });
        *scale = scales.max().unwrap_or(0);
        items = items.iter().map(|item| item.cast_to(&data_type)).collect::<Result<_, _>>().map_err(bad_value)?;
    }
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(&items, &data_type)))
}

fn too_many_items() -> Error {
    Error::new(ErrorKind::LimitExceeded, format!("an array is limited to {MAX_ARRAY_ITEMS} items"))
}

fn binary_items(mut fields: Fields) -> Result<Vec<Option<Bytes>>> {
    let (dimensions, _has_nulls, _item_oid) = (fields.int()?, fields.int()?, fields.int()?);
    match dimensions {
        0 => Ok(Vec::new()),
        1 => match (fields.int()? as usize, fields.int()?) {
            (length, _) if length > MAX_ARRAY_ITEMS => Err(too_many_items()),
            (length, _first_index) => (0..length).map(|_| fields.value()).collect(),
        },
        _ => Err(bad_value("it has more than one dimension")),
    }
}

/// Splits `{1,"a \"b\"",NULL}`.
fn text_items(text: &str) -> Result<Vec<Option<Bytes>>> {
    let malformed = || bad_value("it is not an array of one dimension, such as {1,2}");
    let mut rest = text.trim().strip_prefix('{').and_then(|text| text.strip_suffix('}')).ok_or_else(malformed)?.trim();
    let mut items = Vec::new();
    while !rest.is_empty() {
        let (item, tail) = match rest.strip_prefix('"') {
            Some(quoted) => unquote(quoted).map(|(item, tail)| (Some(item), tail)).ok_or_else(malformed)?,
            None => {
                let (item, tail) = rest.split_at(rest.find([',', '{', '"', '\\']).unwrap_or(rest.len()));
                (Some(item.trim_end().to_owned()).filter(|item| !item.eq_ignore_ascii_case("NULL")), tail)
            }
        };
        if items.len() == MAX_ARRAY_ITEMS {
            return Err(too_many_items());
        }
        items.push(item.map(Bytes::from));
        rest = if tail.is_empty() {
            tail
        } else {
            tail.trim_start().strip_prefix(',').ok_or_else(malformed)?.trim_start()
        };
    }
    Ok(items)
}

/// The text up to the closing quote, and what follows that.
fn unquote(quoted: &str) -> Option<(String, &str)> {
    let (mut item, mut characters) = (String::new(), quoted.chars());
    loop {
        match characters.next()? {
            '"' => return Some((item, characters.as_str())),
            '\\' => item.push(characters.next()?),
            other => item.push(other),
        }
    }
}
