//! One key for each `_id` that the server tells apart, by load and by feed.

use std::collections::BTreeSet;

use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Timestamp, bson, doc};
use mongodb::error::{ErrorKind, WriteFailure};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use tailwater_cluster_tests::literal;

use crate::fixtures::{Pair, raw};

const HEX: &str = "65f0c0ffee0123456789abcd";

fn decimal(text: &str) -> Bson {
    Bson::Decimal128(text.parse().unwrap())
}

fn binary(subtype: BinarySubtype, bytes: &[u8]) -> Bson {
    Bson::Binary(Binary { subtype, bytes: bytes.to_vec() })
}

fn id_of_each_type() -> Vec<Bson> {
    vec![
        Bson::MinKey,
        Bson::Null,
        bson!(1),
        bson!(1_i64 << 40),
        bson!(2.5),
        bson!(f64::NAN),
        bson!(f64::NEG_INFINITY),
        decimal("0.1"),
        bson!(""),
        bson!("quote \" nul \0 é 🌊"),
        Bson::Symbol("symbol".into()),
        bson!({}),
        bson!({"region": "eu", "parts": [1, {"n": null}], "at": DateTime::from_millis(5)}),
        binary(BinarySubtype::Generic, &[0, 255, 0]),
        binary(BinarySubtype::Uuid, &[7; 16]),
        bson!(ObjectId::parse_str(HEX).unwrap()),
        bson!(true),
        bson!(DateTime::from_millis(-1)),
        bson!(Timestamp { time: 1, increment: 2 }),
        Bson::JavaScriptCode("f()".into()),
        Bson::MaxKey,
    ]
}

#[tokio::test]
async fn ids_that_print_alike_are_different_rows() {
    let pair = Pair::start().await;
    let object_id = ObjectId::parse_str(HEX).unwrap();
    let ids = [bson!(1234), bson!("1234"), Bson::Null, bson!("null"), bson!(object_id), bson!(HEX)];
    let documents: Vec<_> = ids.iter().map(|id| raw(&doc! {"_id": id})).collect();
    pair.load_and_feed("loaded", "fed", &documents).await;

    for table in ["loaded", "fed"] {
        assert_eq!(pair.sql.count(table).await, 6);
        pair.source(table).delete_many(doc! {"_id": {"$in": [1234, "null", HEX]}}).await.unwrap();
        pair.sql.sync(table).await;
        let left = BTreeSet::from_iter(pair.sql.lines(&format!("SELECT _id FROM {table}")).await);
        assert_eq!(left, ["\"1234\"".into(), "null".into(), format!(r#"{{"$oid":"{HEX}"}}"#)].into());
    }
}

#[tokio::test]
async fn every_id_type_is_inserted_updated_and_deleted() {
    let pair = Pair::start().await;
    let documents: Vec<_> = id_of_each_type().iter().map(|id| raw(&doc! {"_id": id})).collect();
    pair.load_and_feed("loaded", "fed", &documents).await;

    for table in ["loaded", "fed"] {
        pair.assert_in_step(table).await;
        pair.source(table).update_many(doc! {}, doc! {"$set": {"updated": true}}).await.unwrap();
        pair.assert_in_step(table).await;
        for key in pair.sql.lines(&format!("SELECT _id FROM {table}")).await {
            assert_eq!(pair.sql.lines(&format!("SELECT _id FROM {table} WHERE _id = {}", literal(&key))).await, [key]);
        }
        pair.source(table).delete_many(doc! {}).await.unwrap();
        pair.sql.sync(table).await;
        assert_eq!(pair.sql.count(table).await, 0);
    }
}

#[tokio::test]
async fn a_number_is_one_key_whatever_its_type() {
    let pair = Pair::start().await;
    let items = pair.followed("items", 0).await;
    let plain = (bson!(7.0), bson!(7_i64), bson!(7), "7");
    let compound = (bson!({"k": 7.0}), bson!({"k": 7_i64}), bson!({"k": 7}), r#"{"k":7}"#);

    for (double, long, int, key) in [plain, compound] {
        items.insert_one(doc! {"_id": double, "step": "inserted"}).await.unwrap();
        items.replace_one(doc! {"_id": &long}, doc! {"_id": &long, "step": "replaced"}).await.unwrap();
        pair.assert_in_step("items").await;
        assert_eq!(pair.sql.lines("SELECT _id, JSON_VALUE(doc.step) FROM items").await, [format!("{key}|replaced")]);

        assert_eq!(items.delete_one(doc! {"_id": int}).await.unwrap().deleted_count, 1);
        pair.sql.sync("items").await;
        assert_eq!(pair.sql.count("items").await, 0);
    }
}

/// Drawn from few values in many spellings, so that many are equal or only just unequal.
fn confusable_id(random: &mut StdRng, depth: u32) -> Bson {
    const NUMBERS: [&str; 16] = [
        "0",
        "-0.0",
        "1",
        "1.000",
        "0.1",
        "0.5",
        "-7",
        "9007199254740992",
        "9007199254740993",
        "9223372036854775807",
        "-9223372036854775808",
        "1E+22",
        "1E+23",
        "1E+400",
        "NaN",
        "-Infinity",
    ];
    let number = *NUMBERS.choose(random).unwrap();
    let text = *["", "a", "A", "a\0", "1"].choose(random).unwrap();
    match random.random_range(0..if depth < 2 { 14 } else { 10 }) {
        0 | 1 => decimal(number),
        2 | 3 => bson!(number.parse::<f64>().unwrap()),
        4 => number.parse::<i64>().map_or(Bson::Null, Bson::from),
        5 => number.parse::<i32>().map_or(Bson::MinKey, Bson::from),
        6 => bson!(text),
        7 => Bson::Symbol(text.into()),
        8 => {
            binary(*[BinarySubtype::Generic, BinarySubtype::UserDefined(0x80)].choose(random).unwrap(), text.as_bytes())
        }
        9 => [bson!(false), bson!(DateTime::from_millis(0)), Bson::JavaScriptCode(text.into())]
            .choose(random)
            .unwrap()
            .clone(),
        10 | 11 => bson!({"a": confusable_id(random, depth + 1)}),
        12 => bson!({"a": [confusable_id(random, depth + 1)]}),
        _ => {
            let mut fields = [("a".to_owned(), confusable_id(random, 2)), ("b".to_owned(), bson!(1))];
            fields.shuffle(random);
            Bson::Document(fields.into_iter().collect())
        }
    }
}

/// Two collections get the same ids in opposite orders, so each keeps another spelling of an id that has several.
#[tokio::test]
async fn keys_agree_with_the_server_on_which_ids_are_equal() {
    const DUPLICATE_KEY: i32 = 11_000;
    let pair = Pair::start().await;
    let mut random = StdRng::seed_from_u64(20_270_102);
    let ids: Vec<_> = (0..).zip((0..400).map(|_| confusable_id(&mut random, 0))).collect();
    let (loaded, fed) = (pair.create("loaded", 0).await, pair.followed("fed", 0).await);
    for (collection, ids) in [(&loaded, ids.clone()), (&fed, ids.iter().rev().cloned().collect())] {
        for (n, id) in ids {
            if let Err(error) = collection.insert_one(doc! {"_id": id, "n": n}).await {
                let duplicate =
                    matches!(&*error.kind, ErrorKind::Write(WriteFailure::WriteError(e)) if e.code == DUPLICATE_KEY);
                assert!(duplicate, "{error}");
            }
        }
    }
    pair.follow("loaded").await;

    let mut equal_on_the_server = BTreeSet::new();
    for (_, id) in &ids {
        let mut numbers = Vec::new();
        for collection in [&loaded, &fed] {
            let found = collection.find_one(doc! {"_id": {"$eq": id}}).await.unwrap().unwrap();
            numbers.push(found.get_i32("n").unwrap().to_string());
        }
        equal_on_the_server.insert(numbers.join("|"));
    }
    assert!((100..300).contains(&equal_on_the_server.len()), "the ids should often be equal, and often not");

    pair.assert_in_step("loaded").await;
    pair.assert_in_step("fed").await;
    let equal_here =
        pair.sql.lines("SELECT l.doc.n::INT, f.doc.n::INT AS m FROM loaded l JOIN fed f ON l._id = f._id").await;
    assert_eq!(BTreeSet::from_iter(equal_here), equal_on_the_server);
}
