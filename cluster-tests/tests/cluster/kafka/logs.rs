//! Logs as transactions, compaction, retention and operators leave them.

use tailwater_cluster_tests::kafka::{Kafka, Log, Topic};

use super::{NOTHING, Reader, consumption, peek};

#[tokio::test]
async fn a_read_returns_over_holes_and_a_last_commit_marker_in_a_log_that_starts_late() {
    let (reader, broker) = Reader::with_broker(2).await;
    broker.log("t", 0, |log| {
        (log.start, log.end) = (100, 100);
        log.append_compacted(&[None, Some("a"), None, Some("b")]);
        log.end += 6;
        log.append_in_transaction(7, &["c"]);
        log.commit(7);
    });
    broker.log("t", 1, |log| log.append_compacted(&[Some("x"), None, None]));
    reader.follow("t").await;
    assert_eq!(reader.position().await, r#"{"0":100,"1":0}"#);
    assert_eq!(reader.consume(0).await, ["0|101|a", "0|103|b", "0|110|c", "1|0|x"]);
    assert!(reader.position().await.starts_with(r#"{"0":112,"#));
    assert_eq!(reader.consume(0).await, NOTHING);

    // The marker has been passed, so its removal is no gap.
    broker.log("t", 0, |log| log.start = log.end);
    let connections = broker.connections();
    assert_eq!(reader.consume(1000).await, NOTHING);
    assert_eq!(broker.connections(), connections, "a read made a new connection");
}

#[tokio::test]
async fn only_committed_records_are_read_and_none_behind_an_open_transaction() {
    let (reader, broker) = Reader::with_broker(1).await;
    reader.follow("t").await;
    broker.log("t", 0, |log| {
        for (text, end) in
            [("first", Log::commit as fn(&mut Log, i64)), ("aborted", Log::abort), ("second", Log::commit)]
        {
            log.append_in_transaction(7, &[text]);
            end(log, 7);
        }
        log.append_in_transaction(8, &["open"]);
        log.append(&["behind"]);
    });
    assert_eq!(reader.peek("s").await, ["first", "second"]);
    assert_eq!(reader.consume(1).await, ["0|0|first"]);
    assert_eq!(reader.consume(1000).await, ["0|4|second"]);
    assert_eq!(reader.position().await, r#"{"0":6}"#);

    broker.log("t", 0, |log| {
        log.commit(8);
        log.append_in_transaction(7, &["aborted last"]);
        log.abort(7);
    });
    assert_eq!(reader.consume(1000).await, ["0|6|open", "0|7|behind"]);
    assert_eq!(reader.position().await, r#"{"0":11}"#);
}

#[tokio::test]
async fn a_read_ends_where_the_log_stood_when_it_began() {
    let (reader, broker) = Reader::with_broker(1).await;
    reader.follow("t").await;
    broker.log("t", 0, |log| {
        log.append_in_transaction(7, &["early"]);
        log.commit(7);
    });
    broker.before_next_fetch(|topics| topics.get_mut("t").unwrap().partitions[0].append(&["late"]));
    assert_eq!(reader.consume(0).await, ["0|0|early"]);
    assert_eq!(reader.consume(0).await, ["0|2|late"]);
}

#[tokio::test]
async fn retention_of_unread_records_is_an_error_that_names_the_gap() {
    let (reader, broker) = Reader::with_broker(2).await;
    broker.log("t", 1, |log| log.append(&["a", "b", "c", "d", "e", "f"]));
    reader.follow("t").await;
    assert_eq!(reader.consume(1).await, ["1|0|a"]);
    broker.log("t", 1, |log| log.start = 3);
    for statement in [consumption(0), peek("s")] {
        reader.sql.refuses(&statement, &["offsets 1 to 2 of partition 1", "SET PARTITION 1 OFFSET 3"]).await;
    }
    assert_eq!(reader.position().await, r#"{"0":0,"1":1}"#);

    reader.sql.run("ALTER STREAM s SET PARTITION 1 OFFSET 3").await;
    broker.before_next_fetch(|topics| topics.get_mut("t").unwrap().partitions[1].start = 5);
    reader.sql.refuses(&consumption(0), &["offsets 3 to 4 of partition 1"]).await;
    reader.sql.run("ALTER STREAM s SET PARTITION 1 OFFSET 5").await;
    assert_eq!(reader.consume(0).await, ["1|5|f"]);
}

#[tokio::test]
async fn the_mock_clusters_own_retention_is_a_gap_too() {
    let kafka = Kafka::start_mock();
    let (reader, topic) = (Reader::of(kafka.brokers()).await, kafka.create_topic("large", 1).await);
    reader.follow(&topic).await;
    kafka.produce(&topic, 0, vec!["x".repeat(900_000); 8]);
    reader.sql.refuses(&consumption(0), &["gap", "offsets 0 to", "partition 0"]).await;
}

#[tokio::test]
async fn added_partitions_are_read_from_their_start() {
    let (reader, broker) = Reader::with_broker(1).await;
    broker.log("t", 0, |log| log.append(&["a"]));
    reader.follow("t").await;
    assert_eq!(reader.consume(0).await, ["0|0|a"]);
    broker.topics(|topics| topics.get_mut("t").unwrap().partitions.resize(3, Log::default()));
    broker.log("t", 2, |log| log.append(&["x", "y"]));
    assert_eq!(reader.consume(0).await, ["2|0|x", "2|1|y"]);
    assert_eq!(reader.position().await, r#"{"0":1,"1":0,"2":2}"#);

    broker.topics(|topics| topics.get_mut("t").unwrap().partitions.push(Log::default()));
    broker.log("t", 3, |log| (log.start, log.end) = (4, 4));
    reader.sql.refuses(&consumption(0), &["offsets 0 to 3 of partition 3"]).await;
}

fn topic_of(id: u128, values: &[&str]) -> Topic {
    let mut topic = Topic { id, ..Topic::new(1) };
    topic.partitions[0].append(values);
    topic
}

#[tokio::test]
async fn a_topic_that_is_created_again_is_never_read_at_the_old_offsets() {
    let (reader, broker) = Reader::with_broker(1).await;
    broker.put_topic("t", topic_of(1, &["a", "b"]));
    reader.follow("t").await;
    assert_eq!(reader.consume(1).await, ["0|0|a"]);
    let longer = || topic_of(2, &["x", "y", "z"]);
    broker.before_next_fetch(move |topics| drop(topics.insert("t".to_owned(), longer())));
    for statement in [&consumption(0), &consumption(0), "ALTER STREAM s SET PARTITION 0 OFFSET 0"] {
        reader.sql.refuses(statement, &["created again"]).await;
    }
    assert_eq!((reader.sql.count("seen").await, reader.position().await.as_str()), (1, r#"{"0":1}"#));
    reader.create_stream("anew", "t", "TYPE = 'RAW_TEXT'").await;
    assert_eq!(reader.peek("anew").await, ["x", "y", "z"]);

    broker.topics(|topics| topics.clear());
    reader.sql.refuses(&peek("anew"), &["topic t does not exist"]).await;
}

#[tokio::test]
async fn without_topic_ids_a_shorter_log_or_a_damaged_batch_is_still_an_error() {
    let (reader, broker) = Reader::with_broker(1).await;
    broker.put_topic("t", topic_of(0, &["a", "b"]));
    reader.follow("t").await;
    assert_eq!(reader.consume(0).await.len(), 2);
    broker.put_topic("t", topic_of(0, &["x"]));
    reader.sql.refuses(&consumption(0), &["offset 2 of partition 0", "ends at 1"]).await;

    reader.sql.run("ALTER STREAM s SET PARTITION 0 OFFSET 0").await;
    broker.log("t", 0, |log| {
        log.corrupt();
        log.append(&["y"]);
    });
    reader.sql.refuses(&consumption(0), &["CRC"]).await;
    assert_eq!(reader.position().await, r#"{"0":0}"#);
}
