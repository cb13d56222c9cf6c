//! Whatever the server stores reads back as Extended JSON, by load and by feed.

use bson::{DateTime, RawDocumentBuf, bson, doc, rawdoc};

use crate::fixtures::{Pair, raw};

const BOTH: [&str; 2] = ["loaded", "fed"];

#[tokio::test]
async fn extreme_dates_and_numbers_read_as_the_specification_says() {
    let date = |millis| bson!(DateTime::from_millis(millis));
    let cases = [
        (date(0), r#"{"$date":"1970-01-01T00:00:00Z"}"#),
        (date(-1), r#"{"$date":{"$numberLong":"-1"}}"#),
        (date(253_402_300_799_999), r#"{"$date":"9999-12-31T23:59:59.999Z"}"#),
        (date(253_402_300_800_000), r#"{"$date":{"$numberLong":"253402300800000"}}"#),
        (date(i64::MIN), r#"{"$date":{"$numberLong":"-9223372036854775808"}}"#),
        (date(i64::MAX), r#"{"$date":{"$numberLong":"9223372036854775807"}}"#),
        (bson!(f64::NAN), r#"{"$numberDouble":"NaN"}"#),
        (bson!(f64::INFINITY), r#"{"$numberDouble":"Infinity"}"#),
        (bson!(f64::NEG_INFINITY), r#"{"$numberDouble":"-Infinity"}"#),
        (bson!(-0.0), "-0.0"),
        (bson!(1.0), "1.0"),
        (bson!((1_i64 << 53) + 1), "9007199254740993"),
    ];
    let pair = Pair::start().await;
    let documents: Vec<_> = (0..).zip(&cases).map(|(id, (value, _))| raw(&doc! {"_id": id, "v": value})).collect();
    pair.load_and_feed("loaded", "fed", &documents).await;

    let expected: Vec<_> =
        (0..).zip(&cases).map(|(id, (_, text))| format!(r#"{{"_id":{id},"v":{text}}}|{text}"#)).collect();
    for table in BOTH {
        assert_eq!(pair.sql.lines(&format!("SELECT doc, doc.v FROM {table} ORDER BY doc._id::INT")).await, expected);
    }
}

#[tokio::test]
async fn invalid_utf8_and_repeated_names_do_not_stop_ingestion() {
    let spoil = |document: RawDocumentBuf| {
        let bytes = document.into_bytes().into_iter().map(|byte| if byte == b'?' { 0xFF } else { byte });
        RawDocumentBuf::from_bytes(bytes.collect()).unwrap()
    };
    let documents = [
        spoil(rawdoc! {"_id": 0, "v": "a?b"}),
        spoil(rawdoc! {"_id": 1, "na?e": 1}),
        rawdoc! {"_id": 2, "v": 1, "v": 2},
        rawdoc! {"_id": 3, "v": "after"},
    ];
    let pair = Pair::start().await;
    pair.load_and_feed("loaded", "fed", &documents).await;

    let expected =
        [r#"{"_id":0,"v":"a�b"}"#, r#"{"_id":1,"na�e":1}"#, r#"{"_id":2,"v":1,"v":2}"#, r#"{"_id":3,"v":"after"}"#];
    for table in BOTH {
        assert_eq!(pair.sql.lines(&format!("SELECT doc FROM {table} ORDER BY doc._id::INT")).await, expected);
    }
}

#[tokio::test]
async fn a_dotted_name_and_the_path_that_it_resembles_are_both_addressable() {
    let pair = Pair::start().await;
    pair.load_and_feed("loaded", "fed", &[rawdoc! {"_id": 0, "a.b": 1, "a": {"b": 2}}]).await;
    for table in BOTH {
        let query = format!(r#"SELECT doc."a.b", doc.a.b, doc['a.b'] AS c, doc['a']['b'] AS d FROM {table}"#);
        assert_eq!(pair.sql.lines(&query).await, ["1|2|1|2"]);
    }
}

#[tokio::test]
async fn the_deepest_document_that_the_server_takes_is_ingested() {
    let nested = |depth: usize| {
        let inner = (1..depth).fold(rawdoc! {"a": 1}, |inner, _| rawdoc! {"a": inner});
        rawdoc! {"_id": 0, "a": inner}
    };
    let pair = Pair::start().await;
    let trial = pair.create("trial", 0).await.clone_with_type::<RawDocumentBuf>();
    let mut depth = 200;
    while trial.insert_one(nested(depth)).await.is_err() {
        depth -= 1;
    }
    assert!(depth >= 100, "the server took only {depth} levels");
    pair.load_and_feed("loaded", "fed", &[nested(depth)]).await;

    let expected = format!(r#"{{"_id":0,"a":{}1{}|1"#, r#"{"a":"#.repeat(depth), "}".repeat(depth + 1));
    for table in BOTH {
        let query = format!("SELECT doc, doc{} FROM {table}", ".a".repeat(depth + 1));
        assert_eq!(pair.sql.lines(&query).await, [expected.as_str()]);
    }
}

#[tokio::test]
async fn documents_near_the_size_limit_are_ingested_across_a_restart() {
    let mut pair = Pair::start().await;
    let large = pair.followed("large", 1).await;
    let set = |letter: &str| doc! {"$set": {"text": letter.repeat(12_000_000)}};
    large.update_one(doc! {"_id": 0}, set("a")).await.unwrap();
    large.update_one(doc! {"_id": 0}, set("b")).await.unwrap();
    large.insert_one(doc! {"_id": 1, "n": 0, "text": "c".repeat((16 << 20) - 64)}).await.unwrap();
    large.update_one(doc! {"_id": 1}, doc! {"$set": {"n": 1}}).await.unwrap();
    pair.restart().await;
    pair.sql.sync("large").await;
    pair.sql.follow(&pair.mongo, "app.large", "loaded").await;

    for table in ["large", "loaded"] {
        let text = "JSON_VALUE(doc.text)";
        let query =
            format!("SELECT _id, doc.n, octet_length({text}), starts_with({text}, 'b') FROM {table} ORDER BY 1");
        assert_eq!(pair.sql.lines(&query).await, ["0|0|12000000|t", "1|1|16777152|f"]);
    }
}
