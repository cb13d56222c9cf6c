//! What Cosmos DB's connector makes of replies and URLs.

use bson::spec::BinarySubtype;
use bson::{Binary, RawDocumentBuf, rawdoc};
use futures::FutureExt;
use rand::prelude::*;
use tailwater_connectors::Connection;
use tailwater_connectors::cosmos::{ChangePage, read_reply};
use tailwater_fuzz::{damage, rounds};
use tailwater_model::{Options, Result, SourceKind};

const REQUEST: i32 = 7;

fn page() -> RawDocumentBuf {
    let token = rawdoc! { "_data": Binary { subtype: BinarySubtype::Generic, bytes: b"token".to_vec() }, "_kind": 1 };
    let event = |id: i32| {
        let document = rawdoc! { "_id": id, "items": [{ "price": 1.5 }], "name": "a" };
        rawdoc! { "_id": token.clone(), "fullDocument": document, "ns": { "db": "a" }, "documentKey": { "_id": id } }
    };
    rawdoc! { "cursor": { "nextBatch": [event(1), event(2)], "id": 5i64 }, "ok": 1.0 }
}

/// As `OP_MSG`, the same with a checksum, and `OP_REPLY`.
fn framings(document: &RawDocumentBuf) -> [Vec<u8>; 3] {
    let old = [&[0; 16][..], &[1, 0, 0, 0]].concat();
    let forms: [(i32, &[u8], &[u8]); 3] = [(2013, &[0; 5], &[]), (2013, &[1, 0, 0, 0, 0], &[9; 4]), (1, &old, &[])];
    forms.map(|(operation, before, after)| {
        let length = (16 + before.len() + document.as_bytes().len() + after.len()) as i32;
        let header = [length, 1, REQUEST, operation].map(i32::to_le_bytes);
        [header.as_flattened(), before, document.as_bytes(), after].concat()
    })
}

fn read(mut message: &[u8]) -> std::io::Result<RawDocumentBuf> {
    read_reply(&mut message, REQUEST).now_or_never().expect("a slice never waits")
}

#[test]
fn a_reply_is_read_whole_or_not_at_all() {
    for message in framings(&page()) {
        assert_eq!(read(&message).unwrap(), page());
        assert!((0..message.len()).all(|cut| read(&message[..cut]).is_err()));
        for (at, wrong, cause) in
            [(0, i32::MAX, "length"), (0, -1, "length"), (8, 8, "request"), (12, 2012, "operation")]
        {
            let mut message = message.clone();
            message[at..at + 4].copy_from_slice(&wrong.to_le_bytes());
            assert!(read(&message).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
    let page = ChangePage::parse(page()).unwrap();
    assert_eq!(page.changes().map(|change| change.id.as_i64()).collect::<Vec<_>>(), [Some(1), Some(2)]);
}

#[test]
fn no_damage_to_a_reply_causes_a_panic_or_a_page_with_events_left_out() {
    let (messages, random) = (framings(&page()), &mut StdRng::seed_from_u64(16500));
    let (mut bad_messages, mut bad_pages, mut pages) = (0, 0, 0);
    for round in rounds(30_000) {
        let message = damage(messages.choose(random).unwrap(), random);
        match read(&message).map(ChangePage::parse) {
            Err(_) => bad_messages += 1,
            Ok(Err(_)) => bad_pages += 1,
            Ok(Ok(page)) => {
                assert!(page.size_bytes() < message.len(), "round {round}");
                assert_eq!(page.changes().count(), page.len(), "round {round}");
                assert!(page.is_empty() || page.token().is_some(), "round {round}");
                pages += 1;
            }
        }
    }
    assert!([bad_messages, bad_pages, pages].iter().all(|count| *count > 1000), "{bad_messages} {bad_pages} {pages}");
}

fn validate(url: &str) -> Result<()> {
    let (user, password) = (Some("account".to_owned()), Some("a2V5".to_owned().into()));
    Connection { source: SourceKind::CosmosDb, url: url.to_owned(), user, password, options: Options::default() }
        .validate()
}

#[test]
fn urls_are_taken_as_azure_shows_them_but_without_secrets() {
    for url in [
        "account.invalid:10255",
        "account.invalid:10255/?tls=false",
        "mongodb://a.invalid:10255/?ssl=true&replicaSet=globaldb&retrywrites=false&maxIdleTimeMS=120000&appName=@a@",
    ] {
        validate(url).unwrap();
    }
    for (url, cause) in [
        ("mongodb://account:hunter2@a.invalid:10255/?appName=@a@", "credentials"),
        ("account:hunter2@a.invalid", "credentials"),
        ("mongodb://a.invalid,b.invalid", "one host"),
        ("mongodb+srv://a.b.invalid", "request units"),
        ("a.invalid/?tlsAllowInvalidCertificates=true", "tlsCAFile"),
        ("", "not valid"),
    ] {
        let error = validate(url).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
    }
}
