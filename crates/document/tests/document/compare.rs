use std::cmp::Ordering::{Equal, Greater, Less};

use tailwater_document::{Decimal, Number};

use crate::Owned;
use crate::oracle::Model;
use crate::sample::Sampler;

fn decimal(text: &str) -> Number {
    Number::Decimal(Decimal::parse(text).unwrap())
}

#[test]
fn values_compare_exactly_within_a_family_and_not_across() {
    for seed in 1000..1200 {
        let group: Vec<_> = Sampler::new(seed).group().into_iter().map(|model| (model.encode(), model)).collect();
        for (stored_a, a) in &group {
            for (stored_b, b) in &group {
                let expected = (a.family() == b.family() && a.is_nan() == b.is_nan()).then(|| a.order(b));
                assert_eq!(stored_a.value().compare(stored_b.value()), expected, "{a:?} and {b:?}");
            }
        }
    }
}

#[test]
fn a_decimal_reads_as_the_nearest_double() {
    for model in (0..1000).flat_map(|seed| Sampler::new(seed).close_numbers()) {
        if let Model::Decimal(negative, coefficient, exponent) = model {
            let nearest: f64 = format!("{}{coefficient}e{exponent}", if negative { "-" } else { "" }).parse().unwrap();
            assert_eq!(model.encode().value().as_f64().map(f64::to_bits), Some(nearest.to_bits()), "{model:?}");
        }
    }
}

#[test]
fn a_sql_number_matches_what_prints_like_it() {
    for (json, sql, expected) in [
        ("19.99", decimal("19.99"), Some(Equal)),
        (r#"{"$numberDecimal":"19.990"}"#, Number::Double(19.99), Some(Equal)),
        (r#"{"$numberDecimal":"19.990000000000000000001"}"#, Number::Double(19.99), Some(Greater)),
        (r#"{"$numberDecimal":"1E+400"}"#, Number::Double(f64::INFINITY), Some(Less)),
        ("9007199254740993", Number::Double(9007199254740992.0), Some(Greater)),
        ("9007199254740992.0", decimal("9007199254740993"), Some(Less)),
        ("7", decimal("7.0000000000000000000000000000000000001"), Some(Less)),
        (r#"{"$numberDouble":"NaN"}"#, Number::Int(0), None),
        (r#""7""#, Number::Int(7), None),
    ] {
        assert_eq!(Owned::parse(json).value().compare_number(sql), expected, "{json} and {sql:?}");
    }
}

#[test]
fn text_compares_with_strings_ids_and_dates() {
    let noon = r#"{"$date":"2024-05-01T12:00:00Z"}"#;
    for (json, text, expected) in [
        (r#""a""#, "a!", Some(Less)),
        (r#"{"$oid":"65a1b2c3d4e5f60718293a4b"}"#, "65A1B2C3D4E5F60718293A4B", Some(Equal)),
        (r#"{"$uuid":"00112233-4455-6677-8899-aabbccddeeff"}"#, "00112233-4455-6677-8899-AABBCCDDEEFF", Some(Equal)),
        (noon, "2024-05-01", Some(Greater)),
        (noon, "2024-05-01 12:00", Some(Equal)),
        (noon, "2024-05-01 12:00:00 +00:00", Some(Equal)),
        (noon, "2024-05-01T06:30:00-0530", Some(Equal)),
        (noon, "2024-05-01 14:00:00+02", Some(Equal)),
        (noon, "2024-05-01T12:00:00.000000001Z", Some(Less)),
        (noon, "2023-02-29", None),
        (noon, "01-05-24", None),
        ("7", "7", None),
    ] {
        assert_eq!(Owned::parse(json).value().compare_text(text), expected, "{json} and {text}");
    }
}

#[test]
fn numbers_scale_to_sql_decimals() {
    for (number, scale, expected) in [
        (Number::Double(0.1), 20, Some(10i128.pow(19))),
        (Number::Double(f64::NAN), 0, None),
        (Number::Int(-7), 2, Some(-700)),
        (decimal("-1.005"), 2, Some(-101)),
        (decimal("1.00499"), 2, Some(100)),
        (decimal("1e-6000"), 2, Some(0)),
        (decimal("0e6000"), 2, Some(0)),
        (decimal("1e37"), 2, None),
    ] {
        assert_eq!(number.to_decimal().and_then(|decimal| decimal.to_scaled(scale)), expected, "{number:?}");
    }
}
