//! What a node accepts as its data directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tailwater_cluster_tests::Node;

const CREATE_TABLE: &str = "CREATE CDC TABLE t (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)";

async fn assert_refuses_to_start(node: &Node, words: &[&str]) {
    let earlier = node.log().len();
    node.spawn();
    assert_eq!(node.exited().await.code(), Some(1));
    let log = node.log().split_off(earlier);
    assert!(words.iter().all(|word| log.contains(word)) && !log.contains("panicked"), "no {words:?} in: {log}");
}

#[tokio::test]
async fn the_directory_is_private_and_outlasts_a_clean_stop() {
    let node = Node::started().await;
    assert_eq!(fs::metadata(node.data_dir()).unwrap().permissions().mode() & 0o777, 0o700);
    node.sql().await.run(CREATE_TABLE).await;
    assert!(node.terminate().await.success());
    node.start().await;
    assert_eq!(node.sql().await.count("t").await, 0);
}

#[tokio::test]
async fn a_directory_in_use_is_refused() {
    let (first, mut second) = (Node::started().await, Node::default());
    second.use_data_dir(first.data_dir());
    assert_refuses_to_start(&second, &["in use", first.data_dir().to_str().unwrap()]).await;
    first.sql().await.run(CREATE_TABLE).await;
}

#[tokio::test]
async fn a_directory_of_a_newer_format_is_refused_and_left_as_it_is() {
    let node = Node::started().await;
    node.sql().await.run(CREATE_TABLE).await;
    node.kill();
    let format = node.data_dir().join("FORMAT");
    assert_eq!(fs::read_to_string(&format).unwrap().trim(), "1");

    fs::write(&format, "2\n").unwrap();
    assert_refuses_to_start(&node, &["format 2", "newer"]).await;
    assert_eq!(fs::read_to_string(&format).unwrap(), "2\n");

    fs::write(&format, "1\n").unwrap();
    node.start().await;
    assert_eq!(node.sql().await.count("t").await, 0);
}
