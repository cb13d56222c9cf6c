//! Which Postgres type stands for which Arrow type.

use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use pgwire::api::Type;
use pgwire::messages::data::{FieldDescription, RowDescription};
use tailwater_model::{Error, ErrorKind, Result};

use super::frontend::Formats;
use super::transport::without_nul;

/// Each scalar type that results can have, and its array type.
const ARRAYS: [(Type, Type); 16] = [
    (Type::BOOL, Type::BOOL_ARRAY),
    (Type::INT2, Type::INT2_ARRAY),
    (Type::INT4, Type::INT4_ARRAY),
    (Type::INT8, Type::INT8_ARRAY),
    (Type::FLOAT4, Type::FLOAT4_ARRAY),
    (Type::FLOAT8, Type::FLOAT8_ARRAY),
    (Type::NUMERIC, Type::NUMERIC_ARRAY),
    (Type::TEXT, Type::TEXT_ARRAY),
    (Type::JSON, Type::JSON_ARRAY),
    (Type::BYTEA, Type::BYTEA_ARRAY),
    (Type::DATE, Type::DATE_ARRAY),
    (Type::TIME, Type::TIME_ARRAY),
    (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY),
    (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
    (Type::INTERVAL, Type::INTERVAL_ARRAY),
    (Type::UUID, Type::UUID_ARRAY),
];

pub struct ResultColumn {
    pub name: String,
    pub postgres_type: Type,
}

pub fn result_columns(schema: &Schema) -> Result<Vec<ResultColumn>> {
    if i16::try_from(schema.fields().len()).is_err() {
        let message = format!("a result on the Postgres wire is limited to {} columns", i16::MAX);
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let column = |field: &Field| ResultColumn { name: without_nul(field.name()), postgres_type: postgres_type(field) };
    Ok(schema.fields().iter().map(|field| column(field)).collect())
}

pub fn row_description(columns: &[ResultColumn], formats: &Formats) -> RowDescription {
    let fields = columns.iter().enumerate().map(|(index, column)| {
        let format = formats.is_binary(index).into();
        FieldDescription::new(column.name.clone(), 0, 0, column.postgres_type.oid(), -1, -1, format)
    });
    RowDescription::new(fields.collect())
}

/// What has no Postgres type, such as a struct or a list of lists, is text.
fn postgres_type(field: &Field) -> Type {
    scalar_type(field).or_else(|| array_type(field)).unwrap_or(Type::TEXT)
}

fn scalar_type(field: &Field) -> Option<Type> {
    let is_marked = |name: &str| field.metadata().get(tailwater_row::TYPE_KEY).is_some_and(|mark| mark == name);
    Some(match field.data_type() {
        _ if tailwater_client::is_json(field) => Type::JSON,
        DataType::Utf8 if is_marked("numeric") => Type::NUMERIC,
        DataType::Utf8 if is_marked("uuid") => Type::UUID,
        DataType::Boolean => Type::BOOL,
        DataType::Int8 | DataType::Int16 | DataType::UInt8 => Type::INT2,
        DataType::Int32 | DataType::UInt16 => Type::INT4,
        DataType::Int64 | DataType::UInt32 => Type::INT8,
        DataType::Float16 | DataType::Float32 => Type::FLOAT4,
        DataType::Float64 => Type::FLOAT8,
        DataType::Timestamp(_, None) => Type::TIMESTAMP,
        DataType::Timestamp(_, Some(_)) => Type::TIMESTAMPTZ,
        DataType::Time32(_) | DataType::Time64(_) => Type::TIME,
        DataType::Date32 | DataType::Date64 => Type::DATE,
        DataType::Interval(_) | DataType::Duration(_) => Type::INTERVAL,
        DataType::Dictionary(_, values) => return scalar_type(&Field::new("", values.as_ref().clone(), true)),
        numeric if numeric.is_decimal() || *numeric == DataType::UInt64 => Type::NUMERIC,
        binary if binary.is_binary() => Type::BYTEA,
        nested if nested.is_nested() => return None,
        _ => Type::TEXT,
    })
}

fn array_type(field: &Field) -> Option<Type> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) = field.data_type()
    else {
        return None;
    };
    let item = scalar_type(&item.as_ref().clone().with_metadata(field.metadata().clone()))?;
    ARRAYS.into_iter().find(|(scalar, _)| *scalar == item).map(|(_, array)| array)
}

pub fn parameter_type(inferred: &DataType) -> Type {
    postgres_type(&Field::new("", inferred.clone(), true))
}

/// The type that a client gave a parameter. `None` leaves it to the statement.
pub fn declared(oid: u32) -> Result<Option<Type>> {
    match Type::from_oid(oid) {
        _ if oid == 0 => Ok(None),
        Some(Type::UNKNOWN) => Ok(None),
        Some(known) if arrow_type(&known).is_some() => Ok(Some(known)),
        other => {
            let name = other.map_or_else(|| oid.to_string(), |known| known.name().to_owned());
            Err(Error::new(ErrorKind::Unsupported, format!("a parameter cannot have the type {name}"))
                .with_hint("Send it as text"))
        }
    }
}

/// The Arrow type that holds a Postgres type's values. A numeric value brings its own precision and scale.
pub fn arrow_type(postgres_type: &Type) -> Option<DataType> {
    Some(match *postgres_type {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 | Type::OID | Type::REGCLASS | Type::REGTYPE | Type::REGPROC | Type::REGNAMESPACE => DataType::Int32,
        Type::INT8 => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC => DataType::Decimal128(38, 10),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::CHAR | Type::NAME => DataType::Utf8,
        Type::JSON | Type::JSONB | Type::UUID => DataType::Utf8,
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIME => DataType::Time64(TimeUnit::Microsecond),
        Type::TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TIMESTAMPTZ => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Type::INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => DataType::new_list(arrow_type(item_type(postgres_type)?)?, true),
    })
}

pub fn item_type(array_type: &Type) -> Option<&Type> {
    match array_type.kind() {
        postgres_types::Kind::Array(item) => Some(item),
        _ => None,
    }
}
