use rand::RngExt;
use tailwater_document::{
    MAX_DEPTH, Malformed, Scratch, Step, Value, key_from_text, parse_json, parse_timestamp_nanos, tag, write_json,
    write_key, write_key_text, write_scalar_text,
};
use tailwater_fuzz::{damage, rounds};

use crate::Owned;
use crate::oracle::iso;
use crate::sample::Sampler;

#[test]
fn damaged_values_are_read_or_refused_whole() {
    let mut sampler = Sampler::new(4);
    let (mut read, mut refused) = (0, 0);
    for _ in rounds(20_000) {
        let stored = sampler.value().encode();
        let tag = if sampler.rng.random_ratio(1, 5) { sampler.rng.random_range(0..21) } else { stored.tag };
        let value = Value { tag, bytes: &damage(&stored.bytes, &mut sampler.rng) };
        let (mut json, mut key) = (String::new(), Vec::new());
        let written = write_json(value, &mut json);
        assert_eq!(write_key(value, &mut key), written, "{value:?}");
        if written.is_ok() {
            parse_json(&json, &mut Vec::new()).unwrap();
            let mut text = String::new();
            write_key_text(&key, &mut text).unwrap();
            assert_eq!(key_from_text(&text), Some(key), "{text}");
            assert!(value.compare(value).unwrap().is_eq());
            read += 1;
        } else {
            assert!(json.is_empty() && key.is_empty());
            refused += 1;
        }
        assert!(value.fields().filter(Result::is_err).count() <= 1);
        let _ = write_scalar_text(value, &mut json);
        for step in [Step::Field("a".into()), Step::Field("$date".into()), Step::Index(1)] {
            value.lookup(&[step], &mut Scratch::default());
        }
    }
    assert!(read >= 2000 && refused >= 2000, "{read} were read and {refused} refused");
}

#[test]
fn damaged_keys_and_text_are_read_or_refused_whole() {
    let mut sampler = Sampler::new(5);
    for _ in rounds(20_000) {
        let stored = sampler.value().encode();
        let (mut text, mut bytes) = (String::new(), Vec::new());
        let written = write_key_text(&damage(&stored.key(), &mut sampler.rng), &mut text);
        assert_eq!(written.is_err(), text.is_empty());

        let json = String::from_utf8_lossy(&damage(stored.json().as_bytes(), &mut sampler.rng)).into_owned();
        match parse_json(&json, &mut bytes) {
            Ok(value) => write_json(value, &mut text).unwrap(),
            Err(_) => assert!(serde_json::from_str::<serde_json::Value>(&json).is_err() || json.contains("\\u0000")),
        }
        parse_timestamp_nanos(&String::from_utf8_lossy(&damage(iso(sampler.long()).as_bytes(), &mut sampler.rng)));
    }
}

/// `{"a": {"a": … {}}}`, built with no recursion.
fn nested(levels: usize) -> Owned {
    let heads = (1..levels).rev().flat_map(|inside| [&(5 + 8 * inside as u32).to_le_bytes()[..], b"\x03a\0"].concat());
    Owned { tag: tag::DOCUMENT, bytes: heads.chain([5, 0, 0, 0]).chain(std::iter::repeat_n(0, levels)).collect() }
}

#[test]
fn depth_is_bounded_within_half_of_a_default_stack() {
    let check = || {
        let deepest = nested(MAX_DEPTH);
        assert_eq!(Owned::parse(&deepest.json()), deepest);
        assert_eq!(key_from_text(&deepest.id_text()), Some(deepest.key()));
        for too_deep in [nested(MAX_DEPTH + 1), nested(100_000)] {
            assert_eq!(write_json(too_deep.value(), &mut String::new()), Err(Malformed));
            assert_eq!(write_key(too_deep.value(), &mut Vec::new()), Err(Malformed));
        }
        assert_eq!(write_key_text(&[Owned::parse("[]").key()[0]; 100_000], &mut String::new()), Err(Malformed));
        let error = parse_json(&"[".repeat(100_000), &mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains(&format!("{MAX_DEPTH} levels")), "{error}");
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}
