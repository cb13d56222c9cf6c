use tailwater_cluster_tests::Node;

use super::{answers, refusals, stream};
use crate::fixtures::Pair;

#[tokio::test]
async fn a_view_is_its_query_and_keeps_what_it_uses() {
    let pair = Pair::start().await;
    let sql = &pair.sql;
    pair.followed("orders", 3).await;
    super::insert_each(&stream(&pair.mongo, sql, "events").await, 0..2).await;
    sql.run(
        "CREATE TABLE names (id INT, name TEXT); INSERT INTO names VALUES (1, 'één'), (2, 'two');\n\
         CREATE VIEW /* é */ named (id) AS\n  SELECT doc._id, name, doc FROM orders JOIN names ON doc._id::INT = id;\n\
         CREATE VIEW report.first AS SELECT * FROM named WHERE id = 1;\n\
         CREATE VIEW unread AS SELECT \"$op\", * FROM READ_STREAM(STREAM events, consume => false)",
    )
    .await;
    let definition = "SELECT view_definition FROM information_schema.views WHERE table_name = 'first'";
    answers(
        sql,
        &[
            ("SELECT name, first.doc.n FROM report.first", "één|0"),
            ("SELECT count(*) FROM named a, named b", "4"),
            (
                "CREATE VIEW latest AS SELECT id FROM names ORDER BY id DESC; SELECT * FROM latest; DROP VIEW latest",
                "2; 1",
            ),
            ("SELECT * FROM unread WHERE doc.n = 1", r#"I|1|{"_id":1,"n":1}"#),
            (definition, "SELECT * FROM named WHERE id = 1"),
            ("SELECT table_type FROM information_schema.tables WHERE table_name = 'named'", "VIEW"),
            ("SELECT data_type FROM information_schema.columns WHERE table_name = 'first'", "json; text; json"),
            ("CREATE OR REPLACE VIEW report.first AS SELECT max(name) FROM named; SELECT * FROM report.first", "één"),
        ],
    )
    .await;
    refusals(
        sql,
        &[
            ("DROP TABLE names", "view named depends on table names"),
            ("DROP CDC TABLE orders", "DROP VIEW named"),
            ("DROP STREAM events", "DROP VIEW unread"),
            ("DROP VIEW named", "report.first"),
            ("DROP VIEW names", "is a table"),
            ("INSERT INTO named VALUES (1)", "is a view"),
            ("CREATE VIEW named AS SELECT 1", "already exists"),
            ("CREATE TABLE named (a INT)", "already exists"),
            ("CREATE OR REPLACE VIEW named AS SELECT 1", "the columns of view named"),
            ("CREATE OR REPLACE VIEW named AS SELECT * FROM report.first", "depend on itself"),
            ("CREATE VIEW v AS SELECT * FROM nothing", "does not exist"),
            ("CREATE VIEW v AS SELECT $1", "parameters"),
            ("CREATE VIEW v AS SELECT * FROM READ_STREAM(STREAM events)", "consume => false"),
        ],
    )
    .await;
    sql.run("DROP TABLE names CASCADE; DROP VIEW unread; DROP VIEW IF EXISTS unread; DROP STREAM events").await;
    answers(sql, &[("SELECT count(*) FROM information_schema.views", "0")]).await;
}

#[tokio::test]
async fn views_cannot_make_an_endless_plan() {
    let node = Node::started().await;
    let sql = node.sql().await;
    let shadowed = "CREATE OR REPLACE VIEW v0 AS WITH v0 AS (SELECT 2 AS n) SELECT n FROM v0";
    answers(&sql, &[(&format!("CREATE VIEW v0 AS SELECT 1 AS n; {shadowed}; SELECT * FROM v0"), "2")]).await;
    let tenfold = |of: &str| vec![format!("SELECT n FROM {of}"); 10].join(" UNION ALL ");
    sql.run(&format!("CREATE VIEW one AS SELECT 1 AS n; CREATE VIEW ten AS {}", tenfold("one"))).await;
    sql.run(&format!("CREATE VIEW hundred AS {}", tenfold("ten"))).await;
    sql.refuses(&format!("CREATE VIEW thousand AS {}", tenfold("hundred")), &["over a limit"]).await;
}
