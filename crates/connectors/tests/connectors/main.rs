//! What needs no server. The rest is tested in `cluster-tests`, against real ones.

mod cosmos;

use rand::prelude::*;
use tailwater_connectors::{Connection, Piece, PieceCutter};
use tailwater_model::limits::ENTRY_TARGET_BYTES;
use tailwater_model::{Result, Row, SourceKind, SourceTime};

#[test]
fn commits_fall_only_between_transactions_and_pieces_stay_small() {
    let value = vec![0; 200_000];
    for seed in 0..30 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut cutter, mut pieces, mut rows) = (PieceCutter::default(), Vec::new(), 0u64);
        for _ in 0..40 {
            for _ in 0..*[0, 1, 1, 3, 40].choose(random).unwrap() {
                rows += 1;
                let value = random.random_bool(0.9).then(|| &value[..random.random_range(0..value.len())]);
                cutter.push(Row { key: &rows.to_be_bytes(), value });
                if random.random_bool(0.1) {
                    pieces.extend(cutter.take(None));
                }
            }
            // A position counts the rows before it, and is only ever set at the end of a transaction.
            cutter.end_transaction(|position| position.whole_through = SourceTime(rows));
        }
        pieces.extend(cutter.take(None));

        let mut seen = 0u64;
        for piece in &pieces {
            let (Piece::Part(batch) | Piece::Commit { rows: batch, .. }) = piece;
            assert!(batch.size_bytes() < ENTRY_TARGET_BYTES + value.len() + 100, "seed {seed}");
            for row in batch.iter() {
                seen += 1;
                assert_eq!(row.key, seen.to_be_bytes(), "seed {seed}");
            }
            if let Piece::Commit { to, .. } = piece {
                assert_eq!(to.whole_through, SourceTime(seen), "seed {seed}");
            }
        }
        assert!(seen == rows && matches!(pieces.last(), Some(Piece::Commit { .. })), "seed {seed}");
        assert!(pieces.iter().any(|piece| matches!(piece, Piece::Part(_))), "seed {seed}");
    }
}

fn validate(url: &str) -> Result<()> {
    let (user, password) = (Some("reader".to_owned()), Some("p@ss/word".to_owned().into()));
    Connection { source: SourceKind::MongoDb, url: url.to_owned(), user, password, options: Default::default() }
        .validate()
}

#[test]
fn a_url_with_a_secret_is_refused_without_repeating_it() {
    for url in [
        "mongodb://user:hunter2@localhost",
        "mongodb://user:hunter2?@localhost",
        "mongodb://user:hunter2/x@localhost/?tls=false",
        "mongodb://localhost/?tlsCertificateKeyFilePassword=hunter2",
        "mongodb://localhost/?authMechanismProperties=AWS_SESSION_TOKEN:hunter2",
    ] {
        let error = validate(url).unwrap_err().to_string();
        assert!(error.contains("credentials") && !error.contains("hunter2"), "{url}: {error}");
    }
}

#[test]
fn urls_are_checked_without_connecting() {
    for url in [" mongodb://a.invalid,b.invalid:1/?replicaSet=rs&authSource=app\n", "mongodb+srv://c.d.invalid/"] {
        validate(url).unwrap();
    }
    for url in [
        "localhost:27017",
        "postgres://localhost",
        "mongodb://localhost:port",
        "mongodb://localhost/?authMechanism=PLAIN",
    ] {
        assert!(validate(url).unwrap_err().hint.is_some(), "{url}");
    }
}
