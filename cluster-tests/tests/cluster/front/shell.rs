use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bson::doc;
use tailwater_cluster_tests::{Node, scratch_dir};

use super::program::{run_on_terminal, tailwater};
use crate::fixtures::Pair;

const PROMPT: &str = "tailwater> ";

/// Types each line at a prompt of its own, and waits for the text after it.
async fn converse(node: &Node, home: &Path, lines: &[(&str, &str)]) {
    let steps = lines.iter().flat_map(|(keys, answer)| [(PROMPT, *keys), (*answer, "")]);
    session(node, home, &steps.collect::<Vec<_>>()).await;
}

async fn session(node: &Node, home: &Path, steps: &[(&str, &str)]) {
    let mut shell = tailwater(node, &["sql", "--format=json"]);
    shell.env("HOME", home);
    run_on_terminal(&shell, &[steps, &[(PROMPT, "\\q\r")]].concat()).await.ok();
}

#[tokio::test]
async fn the_shell_joins_lines_and_outlives_an_error() {
    let steps = [
        (PROMPT, "SELECT nonsense;\r"),
        ("error: ", ""),
        ("^^^^^^^^", ""),
        (PROMPT, "SELECT 6 *\r"),
        ("... ", "7 AS n;\r"),
        (r#"{"n":42}"#, ""),
        ("time: ", ""),
        (PROMPT, "SELECT n FROM generate_series(1, 9000000000000000) AS s(n) WHERE n % 20 = 0;\r"),
        (r#"{"n":"#, "\x03"),
        ("cancelled", ""),
    ];
    session(&Node::started().await, scratch_dir().path(), &steps).await;
}

#[tokio::test]
async fn tab_completes_keywords_tables_columns_and_fields() {
    let pair = Pair::start().await;
    let document = doc! {"_id": 1, "customerId": 7, "ship to": {"city": "Oslo"}};
    pair.create("orders", 0).await.insert_one(document).await.unwrap();
    pair.follow("orders").await;
    let lines = [
        ("sel\t count(*) AS n FROM ord\t;\r", r#"{"n":1}"#),
        ("SELECT 2 AS n FROM orders WHERE doc.cus\t = 7 AND _i\t = '1';\r", r#"{"n":2}"#),
        ("SELECT 3 AS n FROM orders o WHERE o.doc.sh\t.c\t = 'Oslo';\r", r#"{"n":3}"#),
        ("SELECT state FROM informa\tcdc_\t;\r", r#"{"state":"streaming"}"#),
        ("\\d ord\t\r", r#"{"column_name":"doc","data_type":"json""#),
        ("\\d\r", r#""table_name":"orders""#),
        ("\\fo\t c\t\r", "\n"),
        ("\\status\r", "public,orders,streaming,1,"),
    ];
    converse(&pair.node, scratch_dir().path(), &lines).await;
}

#[tokio::test]
async fn the_history_is_saved_without_passwords() {
    let (node, home) = (Node::started().await, scratch_dir());
    let lines = [
        ("SELECT 40 + 2 AS n;\r", r#"{"n":42}"#),
        (
            "CREATE LOCATION l WITH (SOURCE = MONGODB, URL = 'mongodb://localhost', USER = 'u', PASSWORD = 'hush');\r",
            "time: ",
        ),
        ("ALTER LOCATON l SET (PW = 'hush');\r", "error: "),
        ("hush;\r", "error: "),
    ];
    converse(&node, home.path(), &lines).await;
    let path = home.path().join(".tailwater_history");
    let saved = std::fs::read_to_string(&path).unwrap();
    assert!(saved.contains("40 + 2") && !saved.contains("hush"), "{saved}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    converse(&node, home.path(), &[("\x1b[A\r", r#"{"n":42}"#)]).await;
}
