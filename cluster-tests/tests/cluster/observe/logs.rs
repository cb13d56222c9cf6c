use bson::doc;
use serde_json::Value;
use tailwater_cluster_tests::{Mongo, Node};

#[tokio::test]
async fn every_line_is_json_and_none_holds_a_document_or_a_password() {
    let mut node = Node::default();
    let setup = Mongo::setup().authentication();
    let ((), mongo) = tokio::join!(node.args(["--log-format=json", "--log=trace"]).start(), setup.start());
    mongo.admin(doc! {"createUser": "u", "pwd": "hush-password", "roles": [{"role": "read", "db": "app"}]}).await;
    let collection = mongo.create_collection("app.c").await;
    collection.insert_one(doc! {"_id": "hush-key", "hush-field": "hush-loaded"}).await.unwrap();

    let (sql, login) = (node.sql().await, "USER = 'u', PASSWORD = 'hush-password'");
    sql.run(&format!("CREATE LOCATION source WITH (SOURCE = MONGODB, URL = '{}', {login})", mongo.url())).await;
    sql.follow(&mongo, "app.c", "t").await;
    collection.insert_one(doc! {"text": "hush-fed"}).await.unwrap();
    sql.sync("t").await;
    assert_eq!(sql.count("t WHERE doc.text = 'hush-fed'").await, 1);
    sql.try_rows("SELECT doc.text::BIGINT FROM t").await.unwrap_err();
    collection.drop().await.unwrap();
    sql.wait_for_state("t", "error").await;
    assert!(node.terminate().await.success());

    node.args(["--read-token=alone"]).spawn();
    assert!(!node.exited().await.success());
    let log = node.log();
    assert_eq!(log.lines().find(|line| line.contains("hush")), None);
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["message"].is_string()));
    assert!(lines.iter().any(|line| line["level"] == "ERROR" && line["table"] == "t"), "{log}");
    assert_eq!(lines.last().unwrap()["message"], "--read-token needs --token");
}
