use std::collections::BTreeMap;

use tailwater_cluster_tests::kafka::Kafka;

use super::*;
use crate::fixtures::Pair;

#[tokio::test(flavor = "multi_thread")]
async fn messages_are_keyed_by_id_and_in_order_for_each() {
    let (pair, kafka) = (Pair::start().await, Kafka::start());
    let (source, topic) = (pair.create("c", 20).await, kafka.create_topic("events", 3).await);
    let to = format!("KafkaWriter (BrokerAddress: '{}', Topic: '{topic}')", kafka.brokers());
    start(&pair.sql, "a", &reader(&pair.mongo, "Collections: 'app.c', Mode: 'InitialLoadAndIncremental'"), &[&to])
        .await;
    wait_for(&pair.sql, "a", "events = 20").await;
    source.update_many(doc! {}, doc! {"$inc": {"n": 1}}).await.unwrap();
    source.delete_many(doc! {}).await.unwrap();
    quiesce(&pair.sql, "a").await;

    let mut by_key = BTreeMap::<_, Vec<Value>>::new();
    for message in kafka.messages(&topic) {
        let key = (String::from_utf8(message.key.unwrap()).unwrap(), message.partition);
        by_key.entry(key).or_default().push(serde_json::from_slice(&message.value).unwrap());
    }
    assert_eq!(by_key.len(), 20, "a key stays in one partition");
    for ((key, _), events) in by_key {
        assert_eq!(outline(&events), ["SELECT", "UPDATE", "DELETE"].map(|operation| format!("{operation} {key}")));
    }
}
