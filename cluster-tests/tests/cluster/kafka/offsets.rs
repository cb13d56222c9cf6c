//! Where reads begin and end.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tailwater_cluster_tests::kafka::Kafka;

use super::{NOTHING, Reader, consumption};

#[tokio::test]
async fn the_limit_counts_in_each_partition_and_offsets_can_be_seen_and_set() {
    let (mut reader, kafka) = Reader::with_kafka().await;
    let topic = kafka.create_topic("letters", 3).await;
    kafka.produce(&topic, 0, ["a", "b", "c"]);
    kafka.produce(&topic, 2, ["x"]);
    reader.follow(&topic).await;
    assert_eq!(reader.position().await, r#"{"0":0,"1":0,"2":0}"#);
    assert_eq!(reader.consume(2).await, ["0|0|a", "0|1|b", "2|0|x"]);
    assert_eq!(reader.position().await, r#"{"0":2,"1":0,"2":1}"#);

    reader.node.restart().await;
    reader.sql = reader.node.sql().await;
    assert_eq!(reader.consume(2).await, ["0|2|c"]);
    assert_eq!(reader.consume(2).await, NOTHING);

    reader.sql.run("ALTER STREAM s SET PARTITION 0 OFFSET 1").await;
    assert_eq!(reader.position().await, r#"{"0":1,"1":0,"2":1}"#);
    assert_eq!(reader.consume(0).await, ["0|1|b", "0|2|c"]);
    reader.sql.refuses("ALTER STREAM s SET PARTITION 3 OFFSET 0", &["no partition 3", "0 to 2"]).await;
    reader.sql.refuses("ALTER STREAM s SET PARTITION 0 OFFSET 4", &["no offset 4", "to 3"]).await;
}

#[tokio::test]
async fn reads_of_any_size_between_peeks_take_each_message_once() {
    let (reader, kafka) = Reader::with_kafka().await;
    let topic = kafka.create_topic("numbers", 3).await;
    for partition in 0..3 {
        kafka.produce(&topic, partition, (0..6_000).map(|offset| format!("{partition}-{offset}")));
    }
    reader.follow(&topic).await;
    assert_eq!(reader.sql.count("READ_STREAM(STREAM s, consume => false)").await, 3_000);
    let mut random = StdRng::seed_from_u64(5);
    for _ in 0..8 {
        // It is given up with most of its messages fetched and unread.
        let abandoned = "SELECT data FROM READ_STREAM(STREAM s, consume => false, LIMIT => 0) LIMIT 1";
        reader.sql.run(&format!("{abandoned}; {}", consumption(random.random_range(1..500)))).await;
    }
    reader.sql.run(&consumption(0)).await;
    let summary = "SELECT count(*), count(DISTINCT data), bool_and(data = concat(part, '-', at)) FROM seen";
    assert_eq!(reader.sql.lines(summary).await, ["18000|18000|t"]);
}

#[tokio::test]
async fn every_codec_is_read_also_from_the_middle_of_a_batch() {
    let (reader, kafka) = Reader::with_kafka().await;
    let topic = kafka.create_topic("compressed", 4).await;
    let codecs = ["gzip", "snappy", "lz4", "zstd"];
    for (partition, codec) in (0..).zip(codecs) {
        let producer = kafka.producer(&[("compression.codec", codec), ("linger.ms", "1000")]);
        Kafka::send(&producer, &topic, partition, (0..50).map(|_| codec.repeat(100)));
    }
    reader.follow(&topic).await;
    reader.sql.run(&[consumption(7), consumption(0)].join(";")).await;
    let rows =
        reader.sql.lines("SELECT data, count(*), count(DISTINCT at) FROM seen GROUP BY part, data ORDER BY part");
    assert_eq!(rows.await, codecs.map(|codec| format!("{}|50|50", codec.repeat(100))));
}

#[tokio::test]
async fn a_read_follows_a_partition_to_its_new_leader() {
    let kafka = Kafka::start_mock();
    let (reader, mock) = (Reader::of(kafka.brokers()).await, kafka.mock().unwrap());
    let topic = kafka.create_topic("moving", 1).await;
    mock.partition_leader(&topic, 0, Some(1)).unwrap();
    kafka.produce(&topic, 0, ["a", "b"]);
    reader.follow(&topic).await;
    assert_eq!(reader.consume(1).await, ["0|0|a"]);
    mock.broker_down(1).unwrap();
    mock.partition_leader(&topic, 0, Some(2)).unwrap();
    assert_eq!(reader.consume(1).await, ["0|1|b"]);
}

#[tokio::test]
async fn a_slow_fetch_does_not_inherit_how_far_a_peek_got() {
    let kafka = Kafka::start_mock();
    let (reader, topic) = (Reader::of(kafka.brokers()).await, kafka.create_topic("slow", 1).await);
    kafka.produce(&topic, 0, ["a", "b"]);
    reader.follow(&topic).await;
    assert_eq!(reader.peek("s").await, ["a", "b"]);
    kafka.mock().unwrap().broker_round_trip_time(-1, std::time::Duration::from_millis(200)).unwrap();
    assert_eq!(reader.consume(0).await, ["0|0|a", "0|1|b"]);
}
