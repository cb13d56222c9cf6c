use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_model::ColumnType::*;
use tailwater_model::{Column, Result};
use tailwater_row::{Form, RowDecoder, RowEncoder, schema};

use crate::{array, columns, row, sample};

fn encode(columns: &[Column], batch: &RecordBatch) -> Result<Vec<Vec<u8>>> {
    let mut rows = Vec::new();
    let keep = |row: &[u8]| {
        rows.push(row.to_vec());
        Ok(())
    };
    RowEncoder::new(columns).encode(batch, keep).map(|()| rows)
}

fn decode(mut decoder: RowDecoder, rows: &[Vec<u8>]) -> Result<RecordBatch> {
    rows.iter().try_for_each(|row| decoder.push(row))?;
    decoder.finish()
}

#[test]
fn rows_come_back_from_arrow_byte_for_byte() {
    let random = &mut StdRng::seed_from_u64(4);
    for _ in 0..200 {
        let types: Vec<_> = (0..6).map(|_| sample::column_type(random)).collect();
        let mut cell = |column_type| match random.random_ratio(1, 6) {
            true => vec![0],
            false => row(column_type, &sample::value(random, column_type)),
        };
        let rows: Vec<Vec<u8>> = (0..10).map(|_| types.iter().flat_map(&mut cell).collect()).collect();
        let columns = columns(&types);
        let batch = decode(RowDecoder::new(&columns), &rows).unwrap();
        assert_eq!(batch.schema(), schema(&columns));
        assert_eq!(encode(&columns, &batch.slice(3, 7)).unwrap(), rows[3..], "{types:?}");

        let projection: Vec<_> = (0..random.random_range(0..4)).map(|_| random.random_range(0..6)).collect();
        let projected = decode(RowDecoder::projected(&columns, &projection), &rows).unwrap();
        assert_eq!(projected, batch.project(&projection).unwrap());
    }
}

#[test]
fn what_arrow_cannot_hold_names_its_column_and_reads_as_text() {
    for (column_type, text) in [
        (Numeric(None), "0.33333333333333333333"),
        (Numeric(None), "10000000000000000000000000000"),
        (Numeric(Some((5, 2))), "NaN"),
        (Timestamp, "294276-12-31 23:59:59"),
        (Interval, "2562048:00:00"),
        (Interval, "infinity"),
        (Json, "1e99999"),
        (array(Integer), "{{1},{2}}"),
        (array(Integer), "[0:0]={1}"),
        (array(Numeric(None)), "{1,NaN}"),
    ] {
        let (rows, columns) = ([row(&column_type, text)], columns(&[column_type]));
        let error = decode(RowDecoder::new(&columns), &rows).unwrap_err().to_string();
        assert!(error.contains("column c0") && error.contains("c0::TEXT"), "{error}");
        let texts = decode(RowDecoder::of([(0, &columns[0], Form::Text)]), &rows).unwrap();
        assert_eq!(texts.column(0).as_string::<i32>().value(0), text);
    }
}

#[test]
fn infinite_moments_pass_through_arrow() {
    let columns = columns(&[Date, TimestampTz]);
    let rows = ["infinity", "-infinity"].map(|text| [row(&Date, text), row(&TimestampTz, text)].concat());
    assert_eq!(encode(&columns, &decode(RowDecoder::new(&columns), &rows).unwrap()).unwrap(), rows);
}

#[test]
fn a_value_is_stored_exactly_or_refused() {
    let store =
        |column: Column, array: ArrayRef| encode(&[column], &RecordBatch::try_from_iter([("", array)]).unwrap());
    let column = |column_type| Column::new("n", column_type);
    let decimal = || Arc::new(Decimal128Array::from(vec![-12_345]).with_precision_and_scale(38, 20).unwrap());
    assert_eq!(store(column(Numeric(None)), decimal()).unwrap(), [row(&Numeric(None), "-0.00000000000000012345")]);
    let doubles = |double: f64| Arc::new(Float64Array::from(vec![double]));
    assert_eq!(store(column(Numeric(None)), doubles(0.1)).unwrap(), [row(&Numeric(None), "0.1")]);

    let refusals: [(Column, ArrayRef, &str); 6] = [
        (Column { not_null: true, ..column(BigInt) }, Arc::new(Int64Array::from(vec![Some(1), None])), "NOT NULL"),
        (column(SmallInt), Arc::new(Int64Array::from(vec![40_000])), "40000"),
        (column(Integer), doubles(1.5), "not a valid integer"),
        (column(Real), doubles(1e300), "not a valid real"),
        (column(Numeric(Some((10, 2)))), decimal(), "decimal places"),
        (column(Uuid), Arc::new(StringArray::from(vec!["x"])), "not a valid uuid"),
    ];
    for (column, array, words) in refusals {
        let error = store(column, array).unwrap_err().to_string();
        assert!(error.contains("column n") && error.contains(words), "{error}");
    }
}

#[test]
fn a_short_or_unfinished_row_is_an_error() {
    let columns = columns(&[Text, Text]);
    assert!(RowDecoder::new(&columns).push(&[0]).is_err());
    assert!(RowDecoder::new(&columns).push(&[0, 9, b'a']).is_err());
    assert!(RowDecoder::new(&columns).push(&[0, 1]).unwrap_err().message.contains("left out the value of column c1"));
}
