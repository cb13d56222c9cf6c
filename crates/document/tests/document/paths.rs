use tailwater_document::{Scratch, Step};

use crate::oracle::Model;
use crate::sample::Sampler;
use crate::{Owned, json_of};

#[test]
fn the_walk_finds_every_field_of_every_type() {
    let mut sampler = Sampler::new(3);
    let fields: Vec<_> = (0..2000).map(|index| (vec![0xC3; index % 20], sampler.value())).collect();
    let stored = Model::Document(fields.clone()).encode();
    let walked: Vec<_> = stored.value().fields().map(Result::unwrap).collect();
    assert_eq!(walked.len(), fields.len());
    for ((name, value), (expected_name, model)) in walked.into_iter().zip(fields) {
        assert_eq!((name, value), (&expected_name[..], model.encode().value()));
    }
}

#[test]
fn paths_lead_through_fields_arrays_and_wrappers() {
    let document = Owned::parse(
        r#"{"a.b": 1, "a": {"b": 2, "b": 3, "0": 4}, "list": [5, {"x": null}], "total": {"$numberDecimal": "1.50"},
            "id": {"$oid": "65a1b2c3d4e5f60718293a4b"}, "old": {"$date": {"$numberLong": "-1"}}, "ref": {"$ref": "c"},
            "bin": {"$binary": {"base64": "//8=", "subType": "80"}}, "ts": {"$timestamp": {"t": 8, "i": 9}}}"#,
    );
    let mut scratch = Scratch::default();
    for (path, expected) in [
        ("a.b", Some("1")),
        ("a/b", Some("2")),
        ("A", None),
        ("a/0", None),
        ("list/0", Some("5")),
        ("list/1/x", Some("null")),
        ("list/2", None),
        ("list/0/$numberInt", None),
        ("total/$numberDecimal", Some(r#""1.50""#)),
        ("total/$oid", None),
        ("id/$oid", Some(r#""65a1b2c3d4e5f60718293a4b""#)),
        ("old/$date", Some(r#"{"$numberLong":"-1"}"#)),
        ("old/$date/$numberLong", Some(r#""-1""#)),
        ("ref/$ref", Some(r#""c""#)),
        ("bin/$binary/subType", Some(r#""80""#)),
        ("ts/$timestamp/i", Some("9")),
    ] {
        let steps: Vec<_> =
            path.split('/').map(|step| step.parse().map_or(Step::Field(step.into()), Step::Index)).collect();
        assert_eq!(document.value().lookup(&steps, &mut scratch).map(json_of).as_deref(), expected, "{path}");
    }
}

#[test]
fn typed_reads_take_only_their_type() {
    let list = Owned::parse(r#"["a", -1, 5000000000, 1.0, {"$timestamp": {"t": 1, "i": 2}}, {"$date": -3}]"#);
    let values = || list.value().fields().map(|field| field.unwrap().1);
    assert_eq!(values().filter_map(|value| value.as_str()).collect::<Vec<_>>(), ["a"]);
    assert_eq!(values().filter_map(|value| value.as_i64()).collect::<Vec<_>>(), [-1, 5_000_000_000]);
    assert_eq!(values().filter_map(|value| value.as_f64()).collect::<Vec<_>>(), [-1.0, 5e9, 1.0]);
    assert_eq!(values().filter_map(|value| value.as_timestamp()).collect::<Vec<_>>(), [(1 << 32) + 2]);
    assert_eq!(values().filter_map(|value| value.as_date_millis()).collect::<Vec<_>>(), [-3]);
}
