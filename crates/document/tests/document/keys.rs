use std::collections::HashMap;

use tailwater_document::{canonical_id_text, key_from_text, read_key, write_id_text};

use crate::Owned;
use crate::oracle::Model;
use crate::sample::Sampler;

#[test]
fn keys_are_equal_and_sort_as_the_values_do() {
    let mut equal_across_spellings = 0;
    for seed in 0..400 {
        let group = Sampler::new(seed).group();
        let stored: Vec<_> = group.iter().map(Model::encode).collect();
        let keys: Vec<_> = stored.iter().map(Owned::key).collect();
        for (a, b) in (0..group.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let expected = group[a].order(&group[b]);
            assert_eq!(keys[a].cmp(&keys[b]), expected, "seed {seed}: {:?} and {:?}", group[a], group[b]);
            equal_across_spellings += usize::from(expected.is_eq() && stored[a] != stored[b]);
        }
    }
    assert!(equal_across_spellings > 1000, "only {equal_across_spellings} pairs were equal");
}

#[test]
fn a_key_and_its_text_lead_back_to_the_key() {
    let mut keys_by_text = HashMap::new();
    for model in (0..300).flat_map(|seed| Sampler::new(seed).group()) {
        let stored = model.encode();
        let (key, text) = (stored.key(), stored.id_text());
        assert_eq!(key_from_text(&text).as_ref(), Some(&key), "{model:?} printed as {text}");
        let mut bytes = Vec::new();
        let tag = read_key(&key, &mut bytes).unwrap().tag;
        assert_eq!(Owned { tag, bytes }.key(), key, "{model:?}");
        let mut direct = String::new();
        write_id_text(stored.value(), &mut direct).unwrap();
        assert_eq!(direct, text);
        assert_eq!(*keys_by_text.entry(text).or_insert_with(|| key.clone()), key);
    }
}

#[test]
fn the_stored_format_stays_as_it_is() {
    let hex = |json| Owned::parse(json).key().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    for (json, key) in [
        ("0", "30"),
        ("7", "3107"),
        ("-1", "2f"),
        ("-257", "2dfeff"),
        ("9223372036854775807", "387fffffffffffffff"),
        ("1.5", "3101ffbff800000000000001"),
        ("-1e300", "2101c81bc377ff8a6301"),
        (r#"{"$numberDecimal":"0.1"}"#, "30ffbfb999999999999a007fde0000314dc6448d9338c15b0a00000000"),
        (r#"{"$numberDouble":"NaN"}"#, "20"),
        (r#"{"$numberDouble":"Infinity"}"#, "3ffff000000000000001"),
        (r#""a\u0000b""#, "406100ff6200"),
        (r#"{"a":[1,true,false,null]}"#, "485061005031016968180000"),
        (r#"{"$oid":"0102030405060708090a0b0c"}"#, "600102030405060708090a0b0c"),
        (r#"{"$uuid":"00112233-4455-6677-8899-aabbccddeeff"}"#, "58100400112233445566778899aabbccddeeff"),
        (r#"{"$date":"1970-01-01T00:00:00.001Z"}"#, "708000000000000001"),
        (r#"{"$timestamp":{"t":1,"i":2}}"#, "780000000100000002"),
        (r#"{"$regularExpression":{"pattern":"a","options":"i"}}"#, "8061006900"),
        (
            r#"{"$dbPointer":{"$ref":"a","$id":{"$oid":"0102030405060708090a0b0c"}}}"#,
            "8800000001610102030405060708090a0b0c",
        ),
        (r#"[{"$code":"a"},{"$code":"a","$scope":{}}]"#, "509061009861000000"),
        (r#"[{"$minKey":1},{"$undefined":true},{"$maxKey":1}]"#, "500810f000"),
    ] {
        assert_eq!(hex(json), key, "{json}");
    }
}

#[test]
fn only_the_canonical_spelling_finds_a_key() {
    for (typed, canonical) in [
        ("7.0", "7"),
        ("-0.0", "0"),
        (r#"{"$numberLong": "7"}"#, "7"),
        (r#"{"$numberDecimal":"7.00"}"#, "7"),
        (r#"{"$numberDecimal":"1.50"}"#, "1.5"),
        (r#"{"$numberDecimal":"0.10"}"#, r#"{"$numberDecimal":"0.1"}"#),
        (r#"{"$numberDecimal":"9007199254740993"}"#, "9007199254740993"),
        (r#"{"$numberDecimal":"NaN"}"#, r#"{"$numberDouble":"NaN"}"#),
        (r#"{"$symbol":"7"}"#, r#""7""#),
        (r#"{ "$oid": "65A1B2C3D4E5F60718293A4B" }"#, r#"{"$oid":"65a1b2c3d4e5f60718293a4b"}"#),
        (r#"{"$date":"2024-05-01T02:00:00+02:00"}"#, r#"{"$date":"2024-05-01T00:00:00Z"}"#),
        (r#"{"b": 1.0, "a": [2e0]}"#, r#"{"b":1,"a":[2]}"#),
    ] {
        assert_eq!(key_from_text(typed), None, "{typed}");
        assert_eq!(canonical_id_text(typed).as_deref(), Some(canonical));
        assert_eq!(key_from_text(canonical), Some(Owned::parse(typed).key()));
    }
    assert_eq!(canonical_id_text("abc"), None);
}

#[test]
fn ids_that_ordinary_json_prints_alike_keep_their_own_text() {
    let old_binary = |payload: &[u8]| Owned { tag: 5, bytes: [&[payload.len() as u8, 0, 0, 0, 2], payload].concat() };
    let like_min_key = Model::Document(vec![(b"$minKey".to_vec(), Model::Int(1))]);
    for (a, b) in [
        (Model::String(vec![0xFE]).encode(), Model::String(vec![0xFF]).encode()),
        (Model::MinKey.encode(), like_min_key.encode()),
        (Model::Regex(vec![], b"im".to_vec()).encode(), Model::Regex(vec![], b"mi".to_vec()).encode()),
        (old_binary(&[1, 0, 0, 0, 9]), old_binary(&[9])),
    ] {
        assert_eq!(a.json(), b.json());
        assert_ne!(a.id_text(), b.id_text());
        assert_eq!(key_from_text(&b.id_text()), Some(b.key()));
    }
}
