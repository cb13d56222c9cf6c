use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_model::ColumnType::{self, *};

use crate::{array, codec, key, printed, row, sample};

fn key_of(column_type: &ColumnType, text: &str) -> Vec<u8> {
    key(std::slice::from_ref(column_type), &row(column_type, text))
}

#[test]
fn keys_sort_as_their_values_and_print_as_them() {
    let rising: &[(ColumnType, &[&str])] = &[
        (Boolean, &["f", "t"]),
        (BigInt, &["-9223372036854775808", "-257", "-129", "-128", "-1", "0", "1", "127", "128", "65536"]),
        (Double, &["-Infinity", "-2", "-5e-324", "0", "5e-324", "1.5", "Infinity", "NaN"]),
        (Real, &["-0.1", "0.1"]),
        (Numeric(None), &["-Infinity", "-100", "-12.5", "-12", "-0.001", "0", "0.001", "12", "12.5", "100", "NaN"]),
        (Text, &["", "\0", "\0\0", "\u{1}", "a", "a\0", "ab", "é"]),
        (Bytea, &["\\x", "\\x00", "\\x00ff", "\\xff"]),
        (Date, &["-infinity", "0001-01-01 BC", "1969-12-31", "1970-01-01", "infinity"]),
        (Interval, &["-1 days", "23:00:00", "1 day", "31 days"]),
        (Json, &["null", "1", "1.5", r#""a""#, r#"{"a":1}"#]),
        (array(Integer), &["{{1}}", "{}", "{1}", "{1,2}", "{1,NULL}", "{2}", "{NULL}"]),
    ];
    for (column_type, texts) in rising {
        let keys: Vec<_> = texts.iter().map(|text| key_of(column_type, text)).collect();
        assert!(keys.is_sorted_by(|low, high| low < high && !high.starts_with(low)), "{column_type}");
        let codec = codec(std::slice::from_ref(column_type));
        assert_eq!(keys.iter().map(|key| codec.text(key)).collect::<Vec<_>>(), *texts);
    }
}

#[test]
fn values_that_postgres_holds_equal_have_one_key() {
    for (column_type, one, other) in
        [(Numeric(None), "1.0", "1.000"), (Double, "0", "-0"), (Interval, "1 mon", "720:00:00"), (Json, "1", "1.0")]
    {
        assert_ne!(row(&column_type, one), row(&column_type, other));
        assert_eq!(key_of(&column_type, one), key_of(&column_type, other));
    }
}

#[test]
fn compound_keys_sort_by_each_column_in_turn() {
    let (random, types) = (&mut StdRng::seed_from_u64(2), [Text, Numeric(None), BigInt]);
    let mut value = || (sample::text(random), random.random_range(-30..30), random.random::<i64>() >> 56);
    let encode = |(text, tenths, integer): &(String, i32, i64)| {
        let cells = [row(&Text, text), row(&types[1], &format!("{tenths}e-1")), row(&BigInt, &integer.to_string())];
        key(&types, &cells.concat())
    };
    let mut values: Vec<_> = (0..5000).map(|_| value()).collect();
    values.sort();
    for pair in values.windows(2) {
        assert_eq!(encode(&pair[0]).cmp(&encode(&pair[1])), pair[0].cmp(&pair[1]), "{pair:?}");
    }
    assert_eq!(codec(&types).text(&encode(&("a b".into(), -15, 7))), r#"("a b",-1.5,7)"#);
}

#[test]
fn the_text_of_a_key_is_a_value_with_that_key() {
    let random = &mut StdRng::seed_from_u64(3);
    for _ in 0..5000 {
        let column_type = sample::column_type(random);
        // A key counts an interval in days, and the months of some are too many for that.
        if column_type == Interval || column_type == array(Interval) {
            continue;
        }
        let stored = row(&column_type, &sample::value(random, &column_type));
        let key = key_of(&column_type, &printed(&column_type, &stored));
        assert_eq!(key_of(&column_type, &codec(std::slice::from_ref(&column_type)).text(&key)), key, "{column_type}");
    }
}

#[test]
fn a_key_needs_its_values() {
    let error = codec(&[Integer]).write(&[0], &mut Vec::new()).unwrap_err();
    assert_eq!(error.message, "the key column c0 has no value");
}
