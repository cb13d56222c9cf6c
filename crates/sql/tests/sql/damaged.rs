//! Statements with words dropped, repeated or taken from other statements get an answer or a clear error.

use rand::prelude::*;
use tailwater_fuzz::{damage, rounds};
use tailwater_model::ErrorKind;
use tailwater_sql::parse;

use crate::fixture::Fixture;

/// One on a line.
const STATEMENTS: &str = include_str!("damaged.sql");
const ODD_WORDS: [&str; 12] =
    ["''", "\"\"", "'", "$1", "$0", "-1", "0", "1e999", "99999999999999999999", "'é\u{0}'", "*", "NULL"];

/// Names, numbers and quoted strings are one word each.
fn words(statement: &str) -> Vec<&str> {
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let (mut words, mut rest) = (Vec::new(), statement);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\'' | '"' => rest[1..].find(first).unwrap() + 2,
            _ if is_name(first) => rest.find(|letter| !is_name(letter)).unwrap_or(rest.len()),
            _ => rest.find(|letter| !":->=".contains(letter)).unwrap_or(rest.len()).max(1),
        };
        words.extend((first != ' ').then_some(&rest[..length]));
        rest = &rest[length..];
    }
    words
}

fn damaged(statements: &[Vec<&str>], random: &mut StdRng) -> String {
    let mut words = statements.choose(random).unwrap().clone();
    for _ in 0..random.random_range(1..3) {
        let (at, other) = (random.random_range(0..words.len()), statements.choose(random).unwrap());
        let from = random.random_range(0..other.len());
        let piece = &other[from..other.len().min(from + random.random_range(1..6))];
        match random.random_range(0..6) {
            0 => drop(words.remove(at)),
            1 => words[at] = ODD_WORDS.choose(random).unwrap(),
            2 => drop(words.splice(at..at, piece.iter().copied())),
            3 => drop(words.splice(at..=at, piece.iter().copied())),
            _ => words[at] = piece[0],
        }
    }
    let text = words.join(" ");
    if random.random_ratio(1, 8) {
        String::from_utf8_lossy(&damage(text.as_bytes(), random)).into_owned()
    } else {
        text
    }
}

#[test]
fn damaged_statements_are_parsed_or_refused() {
    let statements: Vec<_> = STATEMENTS.lines().map(words).collect();
    statements.iter().map(|words| words.join(" ")).for_each(|whole| drop(parse(&whole).expect(&whole)));
    let (random, mut parsed) = (&mut StdRng::seed_from_u64(1), 0);
    for _ in rounds(10_000) {
        let statement = damaged(&statements, random);
        match std::panic::catch_unwind(|| parse(&statement).map(drop)).expect(&statement) {
            Ok(()) => parsed += 1,
            Err(error) => assert_ne!(error.kind, ErrorKind::Internal, "{statement}: {error}"),
        }
    }
    assert!(parsed > 300, "{parsed}");
}

#[tokio::test]
async fn damaged_queries_are_answered_or_refused() {
    let is_query = |line: &&str| ["SELECT", "WITH", "EXPLAIN"].iter().any(|verb| line.starts_with(verb));
    let queries: Vec<_> = STATEMENTS.lines().filter(is_query).map(words).collect();
    let (shop, random) = (Fixture::shop(1).await, &mut StdRng::seed_from_u64(2));
    let (client, mut answered, mut faults) = (shop.client(0), 0, Vec::new());
    for _ in rounds(3000) {
        let query = damaged(&queries, random);
        if is_query(&query.as_str()) && !query.contains(';') {
            match client.try_lines(&query, Vec::new()).await {
                Ok(_) => answered += 1,
                Err(error) => faults.extend((error.kind == ErrorKind::Internal).then(|| format!("{query}\n  {error}"))),
            }
        }
    }
    assert!(faults.is_empty() && answered > 50, "{answered} were answered\n{}", faults.join("\n"));
}
