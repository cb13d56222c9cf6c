use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_model::ColumnType::{self, *};
use tailwater_model::ErrorKind;

use crate::{array, printed, row, sample, try_row};

#[test]
fn what_postgres_writes_is_printed_back_unchanged() {
    let long = format!("-{}.{}", "9".repeat(131_072), "0123456789".repeat(1600));
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let cases: &[(ColumnType, &[&str])] = &[
        (Boolean, &["t", "f"]),
        (SmallInt, &["-32768", "0", "127", "128", "32767"]),
        (BigInt, &["-9223372036854775808", "9223372036854775807"]),
        (Real, &["3.4028235e+38", "1e-45", "0.1", "-0", "NaN", "0.0001", "100000", "1e+06"]),
        (Double, &["1.7976931348623157e+308", "5e-324", "0.30000000000000004", "-Infinity", "1e-05"]),
        (Numeric(None), &["0", "0.000", "1.50", "-0.001", "100", "NaN", "Infinity", "-Infinity", &long]),
        (Numeric(Some((5, 2))), &["999.99", "0.00", "NaN"]),
        (Numeric(Some((2, -3))), &["99000", "0"]),
        (Numeric(Some((3, 5))), &["0.00999"]),
        (Text, &["", " a ", "NULL"]),
        (Bytea, &["\\x", "\\x00ff"]),
        (Date, &["2024-02-29", "4713-01-01 BC", "0001-12-31 BC", "5874897-12-31", "infinity", "-infinity"]),
        (Time, &["00:00:00", "23:59:59.999999", "24:00:00", "01:02:03.4"]),
        (Timestamp, &["294276-12-31 23:59:59.999999", "0044-03-15 12:00:00 BC", "1969-12-31 23:59:59.5", "infinity"]),
        (TimestampTz, &["2024-01-02 03:04:05.678+00", "4713-01-01 00:00:00+00 BC"]),
        (Interval, &["00:00:00", "1 year 2 mons -3 days +04:05:06.7", "-178956970 years -8 mons", "-infinity"]),
        (Interval, &["2562047788:00:54.775807", "-1 days -2562047788:00:54.775808", "1 day", "-00:00:00.000001"]),
        (Uuid, &["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
        (Json, &["null", r#""a""#, r#"{"b":1,"a":[0.1,true],"b":2}"#, r#"{"$numberLong":"5"}"#, r#"{"\u0000":1}"#]),
        (Json, &["1e999999", "[123456789012345678901234567890123456789]", &deep]),
        (array(Integer), &["{}", "{1,NULL,-3}", "{{1,2},{3,4}}", "[0:1]={1,2}", "[-2:-1][1:1]={{1},{2}}"]),
        (array(array(Integer)), &["{{1,2},{3,4}}", "{1}"]),
        (array(Text), &[r#"{"",a,"NULL",NULL,"a b","\"\\","{,}",a=b}"#]),
        (array(Bytea), &[r#"{"\\x01"}"#]),
        (array(Json), &[r#"{"{\"a\":1}","null",NULL}"#]),
    ];
    for (column_type, texts) in cases {
        for text in *texts {
            assert_eq!(printed(column_type, &row(column_type, text)), *text, "{column_type}");
        }
    }
}

#[test]
fn other_spellings_give_the_same_bytes() {
    #[rustfmt::skip]
    let moments = &[
        "2024-01-02 03:04:05+00", "2024-01-02T03:04:05Z", "2024-01-02t03:04:05.000z", "2024-01-02T03:04:05",
        "2024-01-02T05:34:05+02:30", "2024-01-01T22:04:05-0500", "20240102T030405Z", "2024-01-02 03:04:05 UTC",
        "2024-01-02 08:57:33+05:53:28", "2024-01-02T04:04:05+01:00[Europe/Paris]", "2024-01-02 04:04:05 +0100 CET",
        "2024/01/02 03:04:05,0", "2024-01-02T03:04:04.999999900Z",
    ];
    let cases: &[(ColumnType, &[&str])] = &[
        (Boolean, &["t", "TRUE", " yes ", "1"]),
        (Integer, &["1200", " +1200 ", "1200.00", "1.2e3"]),
        (Double, &["NaN", "nan", "-NaN"]),
        (Numeric(Some((5, 2))), &["1.50", "1.5", "001.5000", "15e-1"]),
        (Numeric(None), &["0", "-0", "0e5"]),
        (Bytea, &["\\x615c01", "a\\\\\\001", "\\x615C01"]),
        (Date, &["2024-01-02", "20240102", "2024-01-02T00:00:00Z"]),
        (Timestamp, moments),
        (Interval, &["1 year 2 days 03:00:00.5", "P1Y2DT3H0.5S", "12 months, 2 d 180min 500 ms"]),
        (Interval, &["-1 days -12:00:00", "@ 1.5 days ago", "-P1DT12H", "P-1DT-12H"]),
        (Uuid, &["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}"]),
        (Json, &[r#"{"a":1.5}"#, r#" {"a": 1.50} "#]),
        (array(Integer), &["{1,NULL}", " { 1 , null } ", r#"["1", null]"#, "[1,null]"]),
    ];
    for (column_type, texts) in cases {
        for text in *texts {
            assert_eq!(row(column_type, text), row(column_type, texts[0]), "{text} as {column_type}");
        }
    }
}

#[test]
fn a_json_number_that_no_double_holds_is_a_decimal() {
    let json =
        row(&Json, "[9007199254740993, 12345678901234567890, 0.1234567890123456789, 1e-400, 0.30000000000000004]");
    let decimals = ["12345678901234567890", "0.1234567890123456789", "1E-400"];
    let decimals = decimals.map(|digits| format!(r#"{{"$numberDecimal":"{digits}"}}"#)).join(",");
    assert_eq!(printed(&Json, &json), format!("[9007199254740993,{decimals},0.30000000000000004]"));
}

#[test]
fn what_would_be_rounded_or_guessed_is_refused() {
    let cases: &[(ColumnType, &[&str])] = &[
        (Boolean, &["", "2"]),
        (SmallInt, &["32768", "1.5", "", "1 2", "0x10"]),
        (BigInt, &["9223372036854775808", "1e40"]),
        (Real, &["1e39", "1e-50"]),
        (Numeric(Some((5, 2))), &["1000", "0.001", "Infinity", "."]),
        (Numeric(Some((2, -3))), &["1500"]),
        (Numeric(None), &["1e2000000000", "1,5"]),
        (Bytea, &["\\x0", "\\xzz", "a\\b"]),
        (Date, &["2023-02-29", "01/02/2024", "24-01-02", "2024-01-02T03:04:05Z"]),
        (Time, &["24:00:01", "12:60", "12", "12:00:00+02"]),
        (Timestamp, &["1704164645", "20240102", "2024-01-02 03:04:05 EST", "2024-01-02 03:04:05 PM", "2024-01-02T"]),
        (Interval, &["", "1", "0.5 months", "P", "3000000000 days", "1 fortnight"]),
        (Uuid, &["a0eebc99", "a0eebc999c0b4ef8bb6d6bb9bd380a110"]),
        (Json, &["", "{a:1}", "[1,]", "1 2"]),
        (array(Integer), &["1", "{1", "{1,}", "{a}", "{1}x", "{{{{{{{1}}}}}}}", "[1.5]"]),
    ];
    for (column_type, texts) in cases {
        for text in *texts {
            let error = try_row(column_type, text).expect_err(&format!("{text} as {column_type}"));
            assert_eq!(error.kind, ErrorKind::BadValue);
        }
    }
}

#[test]
fn a_value_reads_back_from_its_text_and_no_text_panics() {
    let random = &mut StdRng::seed_from_u64(1);
    for _ in 0..10_000 {
        let column_type = sample::column_type(random);
        let mut text = sample::value(random, &column_type);
        let stored = row(&column_type, &text);
        assert_eq!(row(&column_type, &printed(&column_type, &stored)), stored, "{text} as {column_type}");

        let cut = text.floor_char_boundary(random.random_range(0..=text.len()));
        text.replace_range(cut..text.floor_char_boundary(cut + random.random_range(0..3)), &sample::text(random));
        if let Ok(stored) = try_row(&column_type, &text) {
            assert_eq!(row(&column_type, &printed(&column_type, &stored)), stored, "{text:?} as {column_type}");
        }
    }
}
