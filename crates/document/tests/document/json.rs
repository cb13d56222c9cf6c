use tailwater_document::{parse_json, parse_timestamp_nanos, write_scalar_text};

use crate::Owned;
use crate::oracle::{Model, iso};
use crate::sample::Sampler;

fn scalar_text(stored: &Owned) -> Option<String> {
    let mut text = String::new();
    write_scalar_text(stored.value(), &mut text).unwrap().then_some(text)
}

#[test]
fn json_is_the_oracles_and_reads_back() {
    let mut sampler = Sampler::with_plain_names(1);
    for _ in 0..5000 {
        let model = sampler.value();
        let json = model.encode().json();
        // Printing both with one writer compares order, and tells 1 from 1.0 and 0.0 from -0.0.
        let read: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert_eq!(read.to_string(), model.json().to_string(), "{model:?}");
        assert_eq!(Owned::parse(&format!("{read:#}")).json(), json);
    }
}

#[test]
fn edge_values_print_as_the_specification_says() {
    let field = |name: &[u8], int| (name.to_vec(), Model::Int(int));
    for (model, json) in [
        (Model::Double(1.0), "1.0"),
        (Model::Double(-0.0), "-0.0"),
        (Model::Double(f64::NEG_INFINITY), r#"{"$numberDouble":"-Infinity"}"#),
        (Model::Long((1 << 53) + 1), "9007199254740993"),
        (Model::Decimal(true, 0, -2), r#"{"$numberDecimal":"-0.00"}"#),
        (Model::Date(-1), r#"{"$date":{"$numberLong":"-1"}}"#),
        (Model::Date(0), r#"{"$date":"1970-01-01T00:00:00Z"}"#),
        (Model::Date(253_402_300_799_999), r#"{"$date":"9999-12-31T23:59:59.999Z"}"#),
        (Model::Date(253_402_300_800_000), r#"{"$date":{"$numberLong":"253402300800000"}}"#),
        (Model::Date(i64::MIN), r#"{"$date":{"$numberLong":"-9223372036854775808"}}"#),
        (Model::Document(vec![field(b"b", 1), field(b"\xFF", 2), field(b"b", 3)]), "{\"b\":1,\"\u{FFFD}\":2,\"b\":3}"),
    ] {
        assert_eq!(model.encode().json(), json);
    }
}

#[test]
fn every_date_has_iso_text_that_reads_back() {
    let mut sampler = Sampler::new(2);
    for millis in (0..5000).map(|_| sampler.long()).chain([i64::MIN, i64::MAX]) {
        let text = scalar_text(&Model::Date(millis).encode()).unwrap();
        assert_eq!(text, iso(millis));
        assert_eq!(parse_timestamp_nanos(&text), Some(i128::from(millis) * 1_000_000), "{text}");
    }
}

#[test]
fn scalars_have_bare_text() {
    for (json, text) in [
        (r#""a\"b""#, Some("a\"b")),
        ("2.0", Some("2.0")),
        ("false", Some("false")),
        (r#"{"$numberDouble":"-Infinity"}"#, Some("-Infinity")),
        (r#"{"$numberDecimal":"19.90"}"#, Some("19.90")),
        (r#"{"$oid":"65a1b2c3d4e5f60718293a4b"}"#, Some("65a1b2c3d4e5f60718293a4b")),
        (
            r#"{"$binary":{"base64":"ABEiM0RVZneImaq7zN3u/w==","subType":"04"}}"#,
            Some("00112233-4455-6677-8899-aabbccddeeff"),
        ),
        (r#"{"$binary":{"base64":"//8=","subType":"04"}}"#, Some("//8=")),
        (r#"{"$binary":{"base64":"//8=","subType":"02"}}"#, Some("//8=")),
        ("null", None),
        ("{}", None),
        ("[1]", None),
    ] {
        assert_eq!(scalar_text(&Owned::parse(json)).as_deref(), text, "{json}");
    }
}

#[test]
fn text_that_only_resembles_a_wrapper_stays_an_object() {
    for json in [r#"{"$oid":"xyz"}"#, r#"{"$date":true}"#, r#"{"$minKey":1,"a":2}"#, r#"{"$numberDecimal":"1e9999"}"#] {
        let parsed = Owned::parse(json);
        assert_eq!((parsed.tag, parsed.json().as_str()), (tailwater_document::tag::DOCUMENT, json));
    }
    assert_eq!(Owned::parse("\u{FEFF} {\r\n\"a\" : \"\\ud83c\\udf0a\\/\" }\r\n").json(), r#"{"a":"🌊/"}"#);
}

#[test]
fn invalid_json_is_refused_with_the_place() {
    for (json, expected, offset) in [
        ("", "a value", 0),
        ("[1,]", "a value", 3),
        ("1.", "a value", 0),
        ("01", "the end of the text", 1),
        ("{a:1}", "a field name in double quotes", 1),
        (r#"{"a" 1}"#, "':'", 5),
        (r#"{"a":1"#, "',' or '}'", 6),
        (r#""abc"#, "a closing quote", 4),
        (r#""\ud83c""#, "a \\u escape of a whole character", 1),
        (r#"{"\u0000":1}"#, "a field name without \\u0000", 9),
        ("1e999", "a number within the range of a double", 0),
    ] {
        let mut out = vec![42];
        let error = parse_json(json, &mut out).unwrap_err();
        assert_eq!((error.expected, error.offset, out), (expected, offset, vec![42]), "{json}");
    }
}
