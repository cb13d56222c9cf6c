use super::*;
use crate::fixtures::Pair;

#[tokio::test(flavor = "multi_thread")]
async fn unknown_properties_and_bad_values_are_refused_by_name() {
    let node = Node::started().await;
    let sql = node.sql().await;
    sql.refuses("CREATE TARGET t USING FileWriter (FileName: 'f') INPUT FROM c", &["no application is open"]).await;
    sql.run("CREATE APPLICATION a").await;
    let login = "Username: 'u', Password: 'hunter2'";
    for (property, value) in [
        ("Colour", "'red'"),
        ("AuthDB", "'admin'"),
        ("Mode", "'Sometimes'"),
        ("FetchSize", "0"),
        ("FetchSize", "'many'"),
        ("ThreadPoolSize", "-1"),
        ("QuiesceOnILCompletion", "'perhaps'"),
        ("ExcludeCollections", "'db.$suffix'"),
        ("ConnectionRetryPolicy", "'retryInterval=-1, maxRetries=3'"),
        ("OverloadRetryPolicy", "'retries=3'"),
        ("CosmosDBConfig", r#"'{"Operations": {"SoftDelete": {"FieldName": "IsDeleted"}}}'"#),
        ("CosmosDBConfig", r#"'{"Operation": {}}'"#),
        ("MongoDBConfig", "'{not json'"),
        ("MongoDBConfig", r#"'{"other.c": {}}'"#),
        ("MongoDBConfig", r#"'{"db.c": 7}'"#),
        ("Collections", "'db.twice'"),
        ("Password", "'twice'"),
    ] {
        let properties = format!("ConnectionURL: 'localhost:1', Collections: 'db.$', {login}, {property}: {value}");
        let statement = format!("CREATE SOURCE s USING MongoCosmosDBReader ({properties}) OUTPUT TO c");
        assert!(!sql.refuses(&statement, &[property]).await.text.contains("hunter2"));
    }
    for (target, property) in [
        ("MongoDBWriter (Collections: 'a.b,c.d')", "ConnectionURL"),
        ("MongoDBWriter (ConnectionURL: 'u:hunter2@localhost:1', Collections: 'a.b,c.d')", "ConnectionURL"),
        ("MongoDBWriter (ConnectionURL: 'localhost:1')", "Collections"),
        ("MongoDBWriter (ConnectionURL: 'localhost:1', Collections: 'a.b')", "Collections"),
        (
            "MongoDBWriter (ConnectionURL: 'localhost:1', Collections: 'a.b,c.d', UpsertMode: 'yes please')",
            "UpsertMode",
        ),
        ("MongoDBWriter (ConnectionURL: 'localhost:1', Collections: 'a.b,c.d', Password: 'hunter2')", "Username"),
        (
            "MongoDBWriter (ConnectionURL: 'localhost:1', Collections: 'a.b,c.d', IgnorableExceptionCode: 'ALL')",
            "IgnorableExceptionCode",
        ),
        ("FileWriter (Directory: '../out', FileName: 'f')", "Directory"),
        ("FileWriter (Directory: 'a/../../out', FileName: 'f')", "Directory"),
        ("FileWriter (Directory: '/out', FileName: 'f')", "Directory"),
        ("FileWriter (FileName: '../f')", "FileName"),
        ("FileWriter (Directory: 'd')", "FileName"),
        ("FileWriter (FileName: 'f', RolloverPolicy: 'EventCount:0')", "RolloverPolicy"),
        ("KafkaWriter (BrokerAddress: 'localhost:1', Topic: 'a b')", "Topic"),
        ("KafkaWriter (Topic: 't')", "BrokerAddress"),
        ("PigeonWriter ()", "PigeonWriter"),
    ] {
        let refusal = sql.refuses(&format!("CREATE TARGET t USING {target} INPUT FROM c"), &[property]).await;
        assert!(!refusal.text.contains("hunter2"));
    }
    sql.refuses("END APPLICATION a", &["no source and no target"]).await;
    sql.run("CREATE TARGET t USING FileWriter (filename: 'f') INPUT FROM c").await;
    sql.refuses("END APPLICATION a", &["target t", "OUTPUT TO c"]).await;
    sql.refuses("START APPLICATION a", &["END APPLICATION a"]).await;
    assert_eq!(sql.count("information_schema.applications").await, 0);
    assert!(!node.log().contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_application_goes_through_its_states_and_keeps_ten_checkpoints() {
    let Pair { mongo, node, sql } = &Pair::start().await;
    let source = mongo.create_collection("db.c").await;
    source.insert_one(doc! {"_id": "before creation"}).await.unwrap();
    let from = reader(mongo, "Collections: 'db.c', Mode: 'Incremental'");
    // Each statement may come on a connection of its own.
    for statement in script("a", &from, &[&file_writer("out")]).split_terminator(';') {
        node.sql().await.run(statement).await;
    }
    let state = async || sql.value::<String>(&view_of("a", "state")).await;
    assert_eq!(state().await, "created");
    sql.refuses("CREATE APPLICATION admin.a", &["already exists"]).await;
    sql.refuses("QUIESCE APPLICATION a", &["not running"]).await;
    let history = sql.lines("SHOW admin.a CHECKPOINT HISTORY").await;
    assert!(history.len() == 1 && history[0].contains("db.c: ResumeToken[cluster time "), "{history:?}");

    source.insert_one(doc! {"_id": 0}).await.unwrap();
    sql.run("DEPLOY APPLICATION a; START APPLICATION a").await;
    for id in 1..=12 {
        wait_for(sql, "a", &format!("state = 'running' AND events = {id}")).await;
        source.insert_one(doc! {"_id": id}).await.unwrap();
    }
    wait_for(sql, "a", "events = 13").await;
    sql.run("STOP APPLICATION a").await;
    assert_eq!(state().await, "stopped");
    let history = sql.rows("SHOW a CHECKPOINT HISTORY").await;
    let numbers: Vec<u64> = history.iter().map(|row| row[0].as_ref().unwrap().parse().unwrap()).collect();
    assert_eq!(numbers, (numbers[0] - 9..=numbers[0]).rev().collect::<Vec<_>>());
    assert_eq!(history[0][2].as_deref(), Some("13"));

    source.insert_one(doc! {"_id": 13}).await.unwrap();
    sql.run("START APPLICATION a").await;
    quiesce(sql, "a").await;
    assert_eq!(outline(&events_in(node, "out")), (0..=13).map(|id| format!("INSERT {id}")).collect::<Vec<_>>());

    sql.run("UNDEPLOY APPLICATION a; START APPLICATION a; DROP APPLICATION a CASCADE; DROP APPLICATION IF EXISTS a")
        .await;
    sql.refuses("SHOW a CHECKPOINT HISTORY", &["does not exist"]).await;
    assert_eq!(sql.value::<u64>("SELECT sum(tables) FROM information_schema.shards").await, 0);
    start(sql, "a", &from, &[&file_writer("out")]).await;
    quiesce(sql, "a").await;
    assert_eq!(sql.value::<u64>(&view_of("a", "events")).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn logins_use_their_database_and_passwords_show_nowhere() {
    let mut node = Node::default();
    node.args(["--secret-key", "a key that is long enough for it"]);
    let (mongo, ()) = tokio::join!(Mongo::setup().authentication().start(), node.start());
    let (sql, password) = (node.sql().await, "p@ss/hunter2");
    mongo.command("src", doc! {"createUser": "reader", "pwd": password, "roles": ["read"]}).await;
    mongo.command("dst", doc! {"createUser": "writer", "pwd": password, "roles": ["readWrite"]}).await;
    mongo.collection("src.c").insert_one(doc! {"_id": 1}).await.unwrap();
    let login = |user, database| format!("Username: '{user}', Password: '{password}', AuthDB: '{database}'");
    let from =
        reader(&mongo, &format!("Collections: 'src.$', Mode: 'InitialLoadAndIncremental', {}", login("reader", "src")));
    let to =
        |database| writer(&mongo.address(0), &format!("Collections: 'src.$,dst.$', {}", login("writer", database)));

    start(&sql, "wrong", &from, &[&to("admin")]).await;
    assert!(!assert_fails_with(&sql, "wrong", &["target t0", "refused the login", "AuthDB"]).await.contains("hunter2"));
    start(&sql, "good", &from, &[&to("dst")]).await;
    wait_for(&sql, "good", "events = 1").await;
    mongo.collection("src.c").update_one(doc! {}, doc! {"$set": {"n": 1}}).await.unwrap();
    quiesce(&sql, "good").await;
    assert_same(&mongo.collection("src.c"), &mongo.collection("dst.c")).await;

    assert!(!sql.lines("SELECT * FROM information_schema.applications").await.concat().contains("hunter2"));
    node.terminate().await;
    assert!(!node.log().contains("hunter2"));
    let mut unread = vec![node.data_dir().to_owned()];
    while let Some(path) = unread.pop() {
        match std::fs::read(&path) {
            Ok(bytes) => assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{path:?} has the password"),
            Err(_) => unread.extend(files_in(&path)),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_connection_retry_policy_ends_in_an_error() {
    let (node, nobody) = (Node::started().await, tailwater_cluster_tests::Port::reserve());
    let sql = node.sql().await;
    let from = |more| format!("MongoCosmosDBReader (ConnectionURL: '{nobody}', Collections: 'db.$', {more})");
    sql.refuses(&script("a", &from("Mode: 'Incremental'"), &[&file_writer("out")]), &["source s", "reach"]).await;

    let started = std::time::Instant::now();
    start(&sql, "a", &from("ConnectionRetryPolicy: 'retryInterval=1, maxRetries=3'"), &[&file_writer("out")]).await;
    assert_fails_with(&sql, "a", &["attempt 3 of ConnectionRetryPolicy"]).await;
    assert!(started.elapsed().as_secs() >= 2);
    // The default waits a minute, which STOP does not.
    start(&sql, "b", &from(""), &[&file_writer("out")]).await;
    wait_for(&sql, "b", "state = 'running' AND last_error LIKE '%reach%'").await;
    sql.run("STOP APPLICATION b").await;
    wait_for(&sql, "b", "state = 'stopped' AND last_error IS NULL").await;
}
