//! What the tests that damage a parser's input share.
//!
//! They are seeded and quick. With `TAILWATER_FUZZ_SECONDS`, each goes on from the same seed for that long.

use std::time::{Duration, Instant};

use rand::prelude::*;

/// The numbers of the rounds to run: `quick` of them, or more in a long run.
pub fn rounds(quick: usize) -> impl Iterator<Item = usize> {
    let seconds = std::env::var("TAILWATER_FUZZ_SECONDS").map_or(0, |text| text.parse().expect("a number of seconds"));
    let end = Instant::now() + Duration::from_secs(seconds);
    (0..).take_while(move |round| {
        let goes_on = *round < quick || Instant::now() < end;
        if !goes_on {
            println!("{round} rounds");
        }
        goes_on
    })
}

/// A copy with up to three faults, of the kinds that upset lengths, type tags and text.
pub fn damage(bytes: &[u8], random: &mut impl Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=bytes.len());
        match random.random_range(0..10) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, random.random()),
            _ if at == bytes.len() => {}
            2 => drop(bytes.remove(at)),
            3 => bytes[at] = [0, 0x7F, 0x80, 0xFF][random.random_range(0..4)],
            4 => bytes[at] = random.random_range(0..20),
            5 | 6 if at + 4 <= bytes.len() => {
                let length = [0, -1, 4, 5, 16, 47_999_999, i32::MAX, i32::MIN][random.random_range(0..8)];
                bytes[at..at + 4].copy_from_slice(&length.to_le_bytes());
            }
            _ => bytes[at] ^= 1 << random.random_range(0..8),
        }
    }
    bytes
}
