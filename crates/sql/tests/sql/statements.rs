//! Our own statements, and those that are refused.

use tailwater_model::{
    Column, ColumnType, Ddl, ErrorKind, IngestState, ObjectName, OnHistoryLost, SourceKind, StreamRequest, TableAction,
    TableName, TableShape, Verification,
};
use tailwater_sql::{Access, parse};

use crate::fixture::Fixture;

#[tokio::test]
async fn a_script_as_people_save_it_becomes_definitions() {
    let script = "\u{feff}-- set up; carefully\r\ncreate location if not exists Prod with (\r\n source = mongodb, \
        URL = 'mongodb://localhost', user = $$a;b$$, PASSWORD = 'it''s; /* x' );;\r\n\
        /* a /* nested ; */ comment */ CREATE STREAM \"S\" LOCATION = 'Prod' COLLECTION = E'app.o\\'s';\r\n\
        CREATE CDC TABLE m.\"fs.files\" (doc JSON, _id TEXT NOT NULL, PRIMARY KEY (_id) NOT ENFORCED) \
        WITH (ON_HISTORY_LOST = 'Reload');\r\nALTER CDC TABLE T ATTACH STREAM \"S\"; ALTER CDC TABLE t DETACH STREAM; \
        ALTER CDC TABLE t RESUME; ALTER CDC TABLE t PAUSE; ALTER CDC TABLE t RELOAD; \
        DROP CDC TABLE IF EXISTS t; DROP STREAM s; DROP LOCATION prod -- done";
    let fixture = Fixture::new(1, 1 << 20).await;
    assert_eq!(fixture.client(0).lines(script).await, ["DROP LOCATION"]);
    let alter = |action| Ddl::AlterCdcTable { name: TableName::in_default_schema("t"), action };
    let column = |name: &str, column_type| Column::new(name, column_type);
    let expected = [
        Ddl::CreateLocation {
            name: "prod".into(),
            if_not_exists: true,
            source: SourceKind::MongoDb,
            url: "mongodb://localhost".into(),
            user: Some("a;b".into()),
            password: Some("it's; /* x".to_owned().into()),
            options: Default::default(),
        },
        Ddl::CreateStream {
            name: "S".into(),
            if_not_exists: false,
            location: "prod".into(),
            request: StreamRequest { object: "app.o's".into(), ..Default::default() },
        },
        Ddl::CreateCdcTable {
            name: TableName { schema: "m".into(), name: "fs.files".into() },
            if_not_exists: false,
            shape: TableShape {
                columns: vec![
                    column("doc", ColumnType::Json),
                    Column { not_null: true, ..column("_id", ColumnType::Text) },
                ],
                ..TableShape::of_documents()
            },
            on_history_lost: OnHistoryLost::Reload,
        },
        alter(TableAction::Attach { stream: "S".into() }),
        alter(TableAction::Detach),
        alter(TableAction::Resume),
        alter(TableAction::Pause),
        alter(TableAction::Reload),
        Ddl::Drop { object: ObjectName::CdcTable(TableName::in_default_schema("t")), if_exists: true },
        Ddl::Drop { object: ObjectName::Stream("s".into()), if_exists: false },
        Ddl::Drop { object: ObjectName::Location("prod".into()), if_exists: false },
    ];
    assert_eq!(fixture.world().definitions, expected);
    assert_eq!(fixture.client(0).lines(r#"SELECT count(m."fs.files".doc.a) FROM m."fs.files""#).await, ["0"]);
    let pasted = "SELECT\u{a0}1;\u{feff}SELECT\u{200b}\u{a0}'a\u{a0}b'";
    assert_eq!(fixture.client(0).lines(pasted).await, ["a\u{a0}b"]);
    assert!(parse(" ; -- nothing\n").unwrap().is_empty());
}

#[tokio::test]
async fn mistakes_name_their_cause() {
    let shop = Fixture::shop(1).await;
    let (client, shape) = (shop.client(0), "_id TEXT, doc JSON");
    client
        .refuses(
            ErrorKind::Invalid,
            &[
                ("CREATE CDC TABLE t (_id TEXT, doc JSON)", shape),
                ("CREATE CDC TABLE t (_id INT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)", shape),
                ("CREATE CDC TABLE t (_id TEXT, doc JSON, PRIMARY KEY (doc) NOT ENFORCED)", shape),
                ("CREATE CDC TABLE t (_id TEXT PRIMARY KEY, doc JSON) WITH (ON_HISTORY_LOST = 'skip')", "'reload'"),
                ("CREATE CDC TABLE information_schema.t (_id TEXT PRIMARY KEY, doc JSON)", "reserved"),
                ("CREATE LOCATION l WITH (SOURCE = 'MONGODB')", "needs URL"),
                ("CREATE STREAM s LOCATION = 'l' COLOUR = 'red'", "needs COLLECTION"),
                ("CREATE MIRROR m LOCATION = 'l' COLLECTIONS = 'a.$, b.$'", "one database"),
                ("CREATE MIRROR m LOCATION = 'l' COLLECTIONS = 'a.*'", "the wildcard is $"),
                ("CREATE MIRROR m LOCATION = 'l' COLLECTIONS = 'a.$x'", "before its end"),
                ("CREATE MIRROR m LOCATION = 'l' COLLECTIONS = 'a.$' CONSISTENT = 'maybe'", "TRUE or FALSE"),
                ("SELECT status FROM orders", "doc.status"),
                ("SELECT JSON_VALUE(doc, '$.a') FROM orders", "JSON_VALUE(doc.a.b)"),
                ("SELECT doc.a FROM orders GROUP BY doc.b", "must appear in the GROUP BY"),
                ("SELECT $2", "uses $2"),
                ("SELECT arrow_cast('x', 'LargeBinary')", "arrow_cast"),
                ("SET datafusion.execution.batch_size = 1", "no setting"),
            ],
        )
        .await;
    let syntax = [
        ("SELECT 1;\n\nSELECT FROM WHERE )", "line 3"),
        ("SELEC 1", "found SELEC"),
        ("SELECT 'a", "not closed"),
        (&*format!("SELECT doc{}.)", ".a".repeat(200)), "found )"),
    ];
    client.refuses(ErrorKind::Syntax, &syntax).await;
    let missing = ["SELECT * FROM nothing", "SYNC CDC TABLE nothing", "SELECT * FROM 'nothing.csv'"];
    client.refuses(ErrorKind::NotFound, &missing.map(|sql| (sql, "does not exist"))).await;
}

#[tokio::test]
async fn files_and_other_kinds_of_write_are_unsupported() {
    let statements = [
        "COPY orders TO 'out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'",
        "CREATE EXTERNAL TABLE f STORED AS CSV LOCATION 'in.csv'",
        "ATTACH 'other.db' AS other",
        "SELECT * FROM read_csv('in.csv')",
        "CREATE TABLE t (a INT PRIMARY KEY)",
        "SELECT 1 AS a INTO t",
        "UPDATE t SET a = 1",
        "INSERT INTO t VALUES (1) RETURNING a",
        "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
        "EXPLAIN ANALYZE INSERT INTO t VALUES (1)",
        "WITH d AS (DELETE FROM orders) SELECT 1",
        "WITH x AS (SELECT 1) INSERT INTO orders SELECT * FROM x",
        "DELETE FROM t USING u",
        "PREPARE p AS SELECT 1",
        "ALTER STREAM s RENAME TO t",
    ];
    Fixture::shop(1)
        .await
        .client(0)
        .refuses(ErrorKind::Unsupported, &statements.map(|sql| (sql, "not supported")))
        .await;
}

#[test]
fn no_slip_shows_a_password() {
    let statement =
        "CREATE LOCATION l WITH ( SOURCE = 'MONGODB' , URL = 'mongodb://u:hunter2@h' , PASSWORD = 'hunter2' )";
    let words: Vec<_> = statement.split(' ').collect();
    for position in 0..words.len() {
        for slip in ["", "hunter2", "'hunter2'", "\"hunter2\"", "'", "SELECT", ";", "'a'hunter2'b'", ", hunter2 = 1 ,"]
        {
            let mut slipped = words.clone();
            slipped[position] = slip;
            let error = parse(&slipped.join(" ")).err().map(|error| error.to_string());
            assert!(error.as_ref().is_none_or(|error| !error.contains("hunter2")), "{error:?}");
        }
    }
}

#[tokio::test]
async fn read_only_access_reads_and_syncs_but_defines_nothing() {
    let shop = Fixture::shop(1).await;
    let client = shop.client_with(0, Access::ReadOnly);
    client.answers(&[("SELECT count(*) FROM orders", "6"), ("SYNC CDC TABLE orders", "SYNC CDC TABLE")]).await;
    let definitions =
        ["DROP CDC TABLE orders", "ALTER CDC TABLE orders PAUSE", "CREATE STREAM s LOCATION = 'l' COLLECTION = 'a.b'"];
    client.refuses(ErrorKind::PermissionDenied, &definitions.map(|sql| (sql, "read-only"))).await;
    assert_eq!(shop.world().definitions.len(), 2);
}

#[tokio::test]
async fn sync_obeys_statement_timeout() {
    let shop = Fixture::shop(1).await;
    shop.world().status("orders").state = IngestState::Loading;
    let sql = "SET statement_timeout = '20ms'; SYNC CDC TABLE orders";
    shop.client(0).refuses(ErrorKind::Timeout, &[(sql, "statement_timeout")]).await;
}

#[tokio::test]
async fn verify_gives_counts_and_keys_as_ids() {
    let shop = Fixture::shop(1).await;
    let mut found = Verification { source_rows: 7, table_rows: 6, ..Default::default() };
    found.missing.rows = 1;
    found.missing.sample_keys.push(tailwater_document::key_from_text(r#""abc""#).unwrap().into());
    shop.world().verification = found;
    shop.client_with(0, Access::ReadOnly).answers(&[("VERIFY CDC TABLE orders", r#"7|6|1|0|0|["abc"]|[]|[]"#)]).await;
}
