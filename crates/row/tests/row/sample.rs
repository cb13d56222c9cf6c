//! Random values, as text.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use tailwater_model::ColumnType::{self, *};
use tailwater_row::write_element;

use crate::array;

pub fn column_type(random: &mut StdRng) -> ColumnType {
    #[rustfmt::skip]
    let scalars = [
        Boolean, SmallInt, Integer, BigInt, Real, Double, Numeric(Some((30, 6))), Text, Bytea, Date, Time, Timestamp,
        TimestampTz, Interval, Uuid, Json,
    ];
    let scalar = scalars.choose(random).unwrap().clone();
    if random.random_ratio(1, 4) { array(scalar) } else { scalar }
}

/// Of any size up to `bits`, so that every length of encoding comes up.
fn integer(random: &mut StdRng, bits: u32) -> i64 {
    random.random::<i64>() >> random.random_range(64 - bits..64)
}

pub fn text(random: &mut StdRng) -> String {
    let pieces = ["", "a", "b", " ", "\0", "\u{1}", "é", "\"", "\\", "{", "}", ",", "NULL", "\n", "1", "-", ":"];
    let length = if random.random_ratio(1, 20) { 300 } else { 4 };
    (0..random.random_range(0..length)).map(|_| *pieces.choose(random).unwrap()).collect()
}

/// One that Arrow can hold.
pub fn value(random: &mut StdRng, column_type: &ColumnType) -> String {
    match column_type {
        Boolean => random.random::<bool>().to_string(),
        SmallInt => integer(random, 16).to_string(),
        Integer => integer(random, 32).to_string(),
        BigInt => integer(random, 64).to_string(),
        Real => format!("{:e}", f32::from_bits(random.random())),
        Double => format!("{:e}", f64::from_bits(random.random())),
        Numeric(_) => format!("{}e{}", integer(random, 60), random.random_range(-6..5)),
        Text => text(random),
        Bytea => format!("\\x{}", text(random).bytes().map(|byte| format!("{:02x}", !byte)).collect::<String>()),
        Date => {
            let (year, month, day) = (integer(random, 18), random.random_range(1..13), random.random_range(1..29));
            format!("{year:05}-{month}-{day}")
        }
        Time => format!("{}:59:07.{}", random.random_range(0..24), random.random_range(0..100_000)),
        Timestamp | TimestampTz => format!("{} {}", value(random, &Date), value(random, &Time)),
        Interval => format!("{} mons {} days {} us", integer(random, 32), integer(random, 32), integer(random, 53)),
        Uuid => format!("{:032x}", random.random::<u128>()),
        Json => serde_json::json!({"a": [integer(random, 64), null, 0.5], "b": text(random)}).to_string(),
        Array(element_type) => {
            let element = |random: &mut StdRng| {
                let mut quoted = String::new();
                write_element(&value(random, element_type), &mut quoted);
                if random.random_ratio(1, 5) { "NULL".to_owned() } else { quoted }
            };
            format!("{{{}}}", (0..random.random_range(0..4)).map(|_| element(random)).collect::<Vec<_>>().join(","))
        }
    }
}
