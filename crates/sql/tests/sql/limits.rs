//! Statements at and past the limits, on a test thread's small stack.

use tailwater_model::ErrorKind;
use tailwater_model::limits::{MAX_EXPRESSION_DEPTH, MAX_STATEMENT_BYTES};

use crate::fixture::Fixture;

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn chain(count: usize, between: &str, link: impl Fn(usize) -> String) -> String {
    (0..count).map(link).collect::<Vec<_>>().join(between)
}

#[tokio::test]
async fn past_a_limit_the_refusal_names_it() {
    let deep = MAX_EXPRESSION_DEPTH + 1;
    let doubling = chain(40, ", ", |n| format!("t{} AS (SELECT * FROM t{n} UNION ALL SELECT * FROM t{n})", n + 1));
    let cases = [
        (format!("SELECT '{}'", "x".repeat(MAX_STATEMENT_BYTES)), "16 MiB"),
        (format!("SELECT {}", nested("(", "1", ")", deep)), "256 deep"),
        (format!("SELECT {}", nested("abs(", "1", ")", 100_000)), "256 deep"),
        (format!("SELECT {}", nested("NOT ", "TRUE", "", 100_000)), "256 deep"),
        (format!("SELECT {}", nested("- ", "1", "", deep)), "256 deep"),
        (format!("SELECT {}", nested("CASE WHEN TRUE THEN ", "1", " END", 2_000)), "256 deep"),
        (format!("SELECT {}", nested("INTERVAL ", "1", "", 100_000)), "256 deep"),
        (format!("SELECT 1::{}", nested("ARRAY<", "INT", ">", 100_000)), "256 deep"),
        (format!("SELECT 1{}", "+1".repeat(200_000)), "256 deep"),
        (format!("SELECT 1{}", "::INT".repeat(100_000)), "256 deep"),
        (format!("SELECT 1::INT{}", "[]".repeat(100_000)), "256 deep"),
        (format!("SELECT doc{} FROM orders", ".a".repeat(100_000)), "256 deep"),
        (format!("SELECT doc{} FROM orders", "[0]".repeat(100_000)), "256 deep"),
        (chain(20_000, " UNION ", |_| "SELECT 1".into()), "SELECTs"),
        (format!("SELECT 1 FROM {}", chain(300, " CROSS JOIN ", |n| format!("orders t{n}"))), "joins"),
        (format!("SELECT 1 IN ({}1)", "1,".repeat(600_000)), "words"),
        (format!("WITH t0 AS (SELECT 1), {doubling} SELECT * FROM t40"), "SELECTs"),
    ];
    let cases: Vec<_> = cases.iter().map(|(sql, limit)| (sql.as_str(), *limit)).collect();
    Fixture::shop(1).await.client(0).refuses(ErrorKind::LimitExceeded, &cases).await;
}

#[tokio::test]
async fn up_to_the_limits_statements_run() {
    let orders = |test: String| format!("SELECT count(*) FROM orders WHERE {test}");
    let cases = [
        (format!("SELECT {} 1", " ".repeat(MAX_STATEMENT_BYTES - 10)), "1"),
        (format!("SELECT {}", nested("(1 + ", "0", ")", MAX_EXPRESSION_DEPTH)), "256"),
        (format!("SELECT doc{} FROM orders LIMIT 1", ".a".repeat(200)), "NULL"),
        (nested("SELECT * FROM (", "SELECT 1", ")", 100), "1"),
        (orders(chain(1_000, " OR ", |n| format!("doc.amount = {n}"))), "2"),
        (orders(chain(500, " AND ", |n| format!("doc.amount <> {n}"))), "3"),
        (orders(format!("doc.amount IN ({})", chain(10_000, ",", |n| n.to_string()))), "2"),
        (orders(format!("_id IN ({})", chain(10_000, ",", |n| n.to_string()))), "6"),
        (format!("SELECT count(*) FROM ({})", chain(300, " UNION ALL ", |n| format!("SELECT {n} AS n"))), "300"),
    ];
    let cases: Vec<_> = cases.iter().map(|(sql, answer)| (sql.as_str(), *answer)).collect();
    Fixture::shop(1).await.client(0).answers(&cases).await;
}
