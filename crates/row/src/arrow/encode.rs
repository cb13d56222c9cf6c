//! Arrow into rows.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use tailwater_model::{Column, ColumnType, Error, ErrorKind, Identifier, Result};

use super::{data_type, json_value};
use crate::digits::Digits;
use crate::temporal::{Interval, widen};
use crate::{RowWriter, bad_value};

/// Appends the cell of the value at an index.
type Source = Box<dyn Fn(usize, &mut RowWriter) -> Result<()>>;

pub struct RowEncoder {
    columns: Vec<Column>,
    row: RowWriter,
}

impl RowEncoder {
    pub fn new(columns: &[Column]) -> Self {
        Self { columns: columns.to_vec(), row: RowWriter::default() }
    }

    /// Passes on each row of a batch that has the columns in order. Text is read as [`RowWriter::parse`] does, a
    /// `NUMERIC` takes any number exactly, and other arrays are cast if they must be.
    pub fn encode(&mut self, batch: &RecordBatch, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if batch.num_columns() != self.columns.len() {
            let message = format!("{} values were given for {} columns", batch.num_columns(), self.columns.len());
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let in_column = |column: &Column, error: Error| error.context(format!("column {}", Identifier(&column.name)));
        let mut sources = Vec::new();
        for (column, array) in self.columns.iter().zip(batch.columns()) {
            if column.not_null && array.logical_null_count() > 0 {
                return Err(bad_value(format!("column {} is NOT NULL, and got a NULL", Identifier(&column.name))));
            }
            sources.push(source(&column.column_type, array).map_err(|error| in_column(column, error))?);
        }
        for index in 0..batch.num_rows() {
            self.row.clear();
            for (column, source) in self.columns.iter().zip(&sources) {
                source(index, &mut self.row).map_err(|error| in_column(column, error))?;
            }
            each(self.row.bytes())?;
        }
        Ok(())
    }
}

fn cast(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, wanted, &options).map_err(|cause| bad_value(cause.to_string()))
}

fn source(column_type: &ColumnType, array: &ArrayRef) -> Result<Source> {
    let found = array.data_type();
    match (column_type, found) {
        (_, DataType::Dictionary(_, values)) => source(column_type, &cast(array, values)?),
        (ColumnType::Array(element_type), DataType::List(_)) => {
            let lists = array.as_list::<i32>().clone();
            let element = source(element_type, lists.values())?;
            Ok(nullable(array, move |index, row| {
                let offsets = lists.value_offsets();
                row.begin_array();
                (offsets[index]..offsets[index + 1]).try_for_each(|index| element(index as usize, row))?;
                row.end_array();
                Ok(())
            }))
        }
        (ColumnType::Array(_), DataType::LargeList(item) | DataType::FixedSizeList(item, _)) => {
            source(column_type, &cast(array, &DataType::List(item.clone()))?)
        }
        (&ColumnType::Numeric(declared), &DataType::Decimal128(_, scale)) => {
            let decimals = array.as_primitive::<Decimal128Type>().clone();
            Ok(nullable(array, move |index, row| {
                let (unscaled, mut digits) = (decimals.value(index), itoa::Buffer::new());
                let digits = digits.format(unscaled.unsigned_abs()).as_bytes();
                row.numeric(declared, &Digits::new(unscaled < 0, digits, &[], -i64::from(scale)))
            }))
        }
        (ColumnType::Json, DataType::LargeBinary) => {
            let cells = array.as_binary::<i64>().clone();
            Ok(infallible(array, move |index, row| row.json(json_value(cells.value(index)))))
        }
        // Arrow's casts would drop a fraction, or take JSON for bytes.
        (_, DataType::LargeBinary) => Err(bad_value(format!("JSON needs a cast to {column_type}"))),
        (ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt, _) if !found.is_integer() => {
            parsed(column_type, array)
        }
        _ if found.is_string() => parsed(column_type, array),
        _ => typed(column_type, array),
    }
}

fn parsed(column_type: &ColumnType, array: &ArrayRef) -> Result<Source> {
    let (column_type, texts) = (column_type.clone(), cast(array, &DataType::Utf8)?.as_string::<i32>().clone());
    Ok(nullable(array, move |index, row| row.parse(&column_type, texts.value(index))))
}

fn typed(column_type: &ColumnType, array: &ArrayRef) -> Result<Source> {
    let values = || cast(array, &data_type(column_type));
    Ok(match column_type {
        ColumnType::Boolean => {
            let truths = values()?.as_boolean().clone();
            infallible(array, move |index, row| row.boolean(truths.value(index)))
        }
        ColumnType::Bytea => {
            let bytes = values()?.as_binary::<i32>().clone();
            infallible(array, move |index, row| row.bytea(bytes.value(index)))
        }
        ColumnType::SmallInt => primitive::<Int16Type>(&values()?, |row, integer| row.integer(integer.into())),
        ColumnType::Integer => primitive::<Int32Type>(&values()?, |row, integer| row.integer(integer.into())),
        ColumnType::BigInt => primitive::<Int64Type>(&values()?, RowWriter::integer),
        ColumnType::Time => primitive::<Time64MicrosecondType>(&values()?, RowWriter::integer),
        ColumnType::Real if *array.data_type() == DataType::Float32 => primitive::<Float32Type>(array, RowWriter::real),
        ColumnType::Double => primitive::<Float64Type>(&values()?, RowWriter::double),
        ColumnType::Date => primitive::<Date32Type>(&values()?, |row, days| row.wide_integer(widen(days, i32::MAX))),
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            primitive::<TimestampMicrosecondType>(&values()?, |row, micros| row.wide_integer(widen(micros, i64::MAX)))
        }
        ColumnType::Interval => primitive::<IntervalMonthDayNanoType>(&values()?, |row, interval| {
            let micros = interval.nanoseconds / 1000 + interval.nanoseconds % 1000 / 500;
            row.bytea(&Interval { months: interval.months, days: interval.days, micros }.to_payload());
        }),
        _ => return parsed(column_type, array),
    })
}

fn primitive<T: ArrowPrimitiveType>(array: &ArrayRef, write: impl Fn(&mut RowWriter, T::Native) + 'static) -> Source {
    let values = array.as_primitive::<T>().values().clone();
    infallible(array, move |index, row| write(row, values[index]))
}

fn infallible(array: &ArrayRef, write: impl Fn(usize, &mut RowWriter) + 'static) -> Source {
    nullable(array, move |index, row| {
        write(index, row);
        Ok(())
    })
}

fn nullable(array: &ArrayRef, write: impl Fn(usize, &mut RowWriter) -> Result<()> + 'static) -> Source {
    let Some(nulls) = array.logical_nulls() else { return Box::new(write) };
    Box::new(move |index, row| {
        if nulls.is_valid(index) {
            return write(index, row);
        }
        row.null();
        Ok(())
    })
}
