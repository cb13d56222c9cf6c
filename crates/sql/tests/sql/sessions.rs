//! Settings, transactions and descriptions, as drivers use them.

use tailwater_model::ErrorKind;
use tailwater_sql::arrow::datatypes::DataType;
use tailwater_sql::{Output, ScalarValue, TransactionStatus, parse};

use crate::fixture::Fixture;

#[tokio::test]
async fn a_statement_can_run_in_a_task_of_its_own() {
    let client = Fixture::new(1, 1 << 20).await.client(0);
    assert_eq!(tokio::spawn(async move { client.lines("SELECT 1").await }).await.unwrap(), ["1"]);
}

#[tokio::test]
async fn settings_are_set_shown_reset_and_carried_over() {
    let fixture = Fixture::new(1, 1 << 20).await;
    let client = fixture.client(0);
    client
        .answers(&[
            ("SET statement_timeout TO 90000; SHOW statement_timeout", "1m 30s"),
            ("SET SESSION Max_Staleness = '1.5 s'; SHOW max_staleness", "1s 500ms"),
            ("SET client_encoding = 'utf-8'; SET DateStyle TO ISO, MDY; SET TIME ZONE 'UTC'; SET extra_float_digits = -3", "SET"),
            ("RESET extra_float_digits; SHOW TRANSACTION ISOLATION LEVEL", "read committed"),
            ("SELECT current_schema(), current_schema, pg_catalog.version() LIKE 'PostgreSQL%Tailwater%'", "public|public|true"),
            ("DEALLOCATE _pg3_0; DEALLOCATE ALL", "DEALLOCATE ALL"),
        ])
        .await;
    let other = fixture.client(0);
    client.0.settings().iter().for_each(|(name, value)| other.0.set(name, value).unwrap());
    assert_eq!(other.lines("SHOW ALL").await, client.lines("SHOW ALL").await);
    assert_eq!(client.lines("RESET ALL; SHOW max_staleness").await, ["off"]);
    let wrong = ["SET max_staleness = 5", "SET statement_timeout = -1", "SET statement_timeout = '9999999 years'"];
    client.refuses(ErrorKind::Invalid, &wrong.map(|sql| (sql, "'5s'"))).await;
    client
        .refuses(
            ErrorKind::Unsupported,
            &[("SET TIME ZONE 'Asia/Tokyo'", "UTC"), ("BEGIN ISOLATION LEVEL SERIALIZABLE", "snapshot")],
        )
        .await;
}

#[tokio::test]
async fn a_rollback_undoes_settings_and_admits_that_definitions_stand() {
    let shop = Fixture::shop(1).await;
    let client = shop.client(0);
    let notices = async |sql| client.start(sql, Vec::new()).await.unwrap().notices;
    assert!(notices("BEGIN; SET max_staleness = '1s'; SELECT 1").await.is_empty());
    assert_eq!(client.0.transaction_status(), TransactionStatus::InTransaction);
    assert!(notices("ROLLBACK").await.is_empty());
    assert_eq!((client.0.transaction_status(), client.0.settings()), (TransactionStatus::Idle, Vec::new()));

    client
        .refuses(ErrorKind::Unsupported, &[("BEGIN; SAVEPOINT a; DROP STREAM s; ROLLBACK TO a", "cannot undo")])
        .await;
    assert!(notices("SAVEPOINT b; ROLLBACK TO SAVEPOINT b").await.is_empty());
    client.refuses(ErrorKind::Unsupported, &[("ROLLBACK", "cannot undo")]).await;
    assert_eq!(client.0.transaction_status(), TransactionStatus::Idle);

    client.lines("BEGIN; SET LOCAL max_staleness = '1s'; SET application_name = 'x'; COMMIT").await;
    assert_eq!(client.0.settings(), [("application_name".to_owned(), "x".to_owned())]);
    client.refuses(ErrorKind::PermissionDenied, &[("BEGIN READ ONLY; DROP STREAM s", "read-only")]).await;
    assert_eq!(client.lines("COMMIT; DROP STREAM s").await, ["DROP STREAM"]);
}

#[tokio::test]
async fn a_read_only_default_lasts_until_a_statement_names_read_write() {
    let client = Fixture::shop(1).await.client(0);
    client.lines("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY").await;
    client.lines("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED").await;
    client.refuses(ErrorKind::PermissionDenied, &[("DROP STREAM s", "read-only")]).await;
    assert_eq!(client.lines("BEGIN READ WRITE; DROP STREAM s").await, ["DROP STREAM"]);
    client.refuses(ErrorKind::PermissionDenied, &[("COMMIT; DROP STREAM s", "read-only")]).await;
}

#[tokio::test]
async fn a_description_reads_nothing_and_matches_the_result() {
    use DataType::{Float64, Int32, Int64, Utf8};
    let shop = Fixture::shop(1).await;
    let client = shop.client(0);
    for (sql, hints, types) in [
        ("SELECT _id, doc FROM orders WHERE _id = $1", vec![], vec![Utf8]),
        ("SELECT doc.a > $1, $2 FROM orders", vec![Some(Int32)], vec![Int32, Utf8]),
        (
            "SELECT row_number() OVER (), now() FROM orders WHERE doc.a::FLOAT8 > $1 LIMIT $2",
            vec![],
            vec![Float64, Int64],
        ),
        ("SELECT 1 UNION SELECT 2.5 FROM orders WHERE doc.a IN ($1, $2)", vec![None], vec![Utf8, Utf8]),
        (
            "SELECT substr(_id, 1, 1), NULL FROM orders WHERE _id = ANY ($1)",
            vec![],
            vec![DataType::new_list(Utf8, true)],
        ),
        ("SHOW TimeZone", vec![], vec![]),
    ] {
        let pins = shop.world().pins.len();
        let described = client.0.describe(&parse(sql).unwrap()[0], &hints).await.unwrap();
        assert_eq!((&described.parameter_types, shop.world().pins.len()), (&types, pins), "{sql}");
        let nulls = types.iter().map(|data_type| ScalarValue::try_from(data_type).unwrap()).collect();
        let Output::Rows { schema, .. } = client.start(sql, nulls).await.unwrap().output else { panic!("{sql}") };
        assert_eq!(described.schema, Some(schema), "{sql}");
    }
    assert!(client.0.describe(&parse("DROP STREAM s").unwrap()[0], &[]).await.unwrap().schema.is_none());
    assert_eq!(shop.world().definitions.len(), 2);
}
