//! Kafka JSON into a table, beside a bare consumer.

use std::time::{Duration, Instant};

use rdkafka::Message;
use tailwater_cluster_tests::kafka::Kafka;
use tailwater_cluster_tests::{Node, literal};

use crate::Options;
use crate::report::{Reading, Report, percentile, thousands};

const WORK: &str = "Kafka JSON";
const COLUMNS: &str = "(id BIGINT NOT NULL, customer TEXT, status TEXT, quantity INTEGER, total NUMERIC(12, 2), \
                       paid BOOLEAN, placed_at TIMESTAMPTZ, note TEXT)";
/// The mock cluster keeps 5 MiB of each partition.
const MESSAGES_A_PARTITION: u64 = 16_000;
const TARGET_SHARE: f64 = 0.6;

fn message(id: u64) -> String {
    let status = ["new", "paid", "shipped", "returned"][id as usize % 4];
    format!(
        r#"{{"id":{id},"customer":"customer-{}","status":"{status}","quantity":{},"total":{}.{:02},"paid":{},"placed_at":"2024-05-06T07:{:02}:{:02}Z","note":"Leave it with the neighbour at number {} if nobody is in"}}"#,
        id % 9973,
        id % 7,
        id % 500,
        id % 100,
        id.is_multiple_of(2),
        id / 60 % 60,
        id % 60,
        id % 311,
    )
}

pub async fn run(options: &Options, report: &mut Report) {
    let (kafka, count) = (Kafka::start(), options.documents);
    let partitions = count.div_ceil(MESSAGES_A_PARTITION);
    let topic = kafka.create_topic("orders", partitions as i32).await;
    for partition in 0..partitions {
        kafka.produce(&topic, partition as i32, (partition..count).step_by(partitions as usize).map(message));
    }

    let (mut bare, mut runs, mut idle) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..options.runs {
        bare.push(bare_rate(&kafka, &topic, count));
        runs.push(into_table(&kafka, &topic, count, &mut idle).await);
    }
    bare.sort_by(f64::total_cmp);
    let bare = bare[(bare.len() - 1) / 2];
    let ours = report.readings(WORK, "Tailwater, into a table", runs).expect("a run");
    let share = ours.per_second / bare;
    let figure = format!("{:.0}% of {}/s", share * 100.0, thousands(bare));
    report.target("Kafka JSON into a table, beside a bare consumer", &figure, "60%", Some(share >= TARGET_SHARE));
    let median = format!("{:.1} ms", percentile(&mut idle, 50).as_secs_f64() * 1e3);
    report.target("A Kafka read that finds nothing, median", &median, "at once", None);
}

/// librdkafka alone, already connected, discarding what it reads.
fn bare_rate(kafka: &Kafka, topic: &str, count: u64) -> f64 {
    let consumer = kafka.consumer();
    let (mut first, mut seen) = (None, 0);
    Kafka::drain(&consumer, topic, |message| {
        first.get_or_insert_with(Instant::now);
        seen += u64::from(message.payload().is_some());
    });
    assert_eq!(seen, count);
    count as f64 / first.expect("a message").elapsed().as_secs_f64()
}

async fn into_table(kafka: &Kafka, topic: &str, count: u64, idle: &mut Vec<Duration>) -> Reading {
    let node = Node::started().await;
    let sql = node.sql().await;
    sql.run(&format!("CREATE LOCATION k WITH (SOURCE = KAFKA, BROKERS = {})", literal(kafka.brokers()))).await;
    sql.run(&format!("CREATE STREAM s {COLUMNS} LOCATION = 'k' TOPIC = '{topic}' TYPE = 'JSON'")).await;
    sql.run(&format!("CREATE TABLE orders {COLUMNS}; INSERT INTO orders (id) VALUES (0); TRUNCATE orders")).await;
    let insert = async || {
        let started = Instant::now();
        let statement = "INSERT INTO orders SELECT * FROM READ_STREAM(STREAM s, LIMIT => 0)";
        sql.client().batch_execute(statement).await.expect("the insert");
        started.elapsed()
    };

    let cpu_before = node.cpu_time();
    let elapsed = insert().await;
    let reading = Reading::new(count, elapsed, node.cpu_time() - cpu_before, node.peak_memory_bytes());
    for _ in 0..20 {
        idle.push(insert().await);
    }
    let expected = format!("{count}|{}", count * (count - 1) / 2);
    assert_eq!(sql.lines("SELECT count(*), sum(id) FROM orders").await, [expected]);
    reading
}
