//! Reaching brokers, and the options of locations and streams.

use tailwater_cluster_tests::kafka::{Broker, Guards, Topic};
use tailwater_cluster_tests::{Certificates, Node, Port, Sql, SqlError, literal};

use super::{Reader, peek};

/// Makes a location and a stream on topic `t`, both of this name, and reads the stream.
async fn read_through(sql: &Sql, name: &str, brokers: &str, options: &str) -> Result<Vec<String>, SqlError> {
    sql.run(&format!("CREATE LOCATION {name} WITH (SOURCE = KAFKA, BROKERS = '{brokers}' {options})")).await;
    sql.try_rows(&format!("CREATE STREAM {name} LOCATION = '{name}' TOPIC = 't' TYPE = 'RAW_TEXT'")).await?;
    Ok(sql.lines(&peek(name)).await)
}

async fn broker_with_a_message(guards: Guards<'_>) -> Broker {
    let broker = Broker::guarded(guards).await;
    broker.put_topic("t", Topic::new(1));
    broker.log("t", 0, |log| log.append(&["hello"]));
    broker
}

#[tokio::test]
async fn tls_is_verified_and_a_login_is_checked() {
    let (certificates, node) = (Certificates::generate(), Node::started().await);
    let broker = broker_with_a_message(Guards { tls: Some(&certificates), login: Some(("ann", "s3cret")) }).await;
    let (sql, address) = (node.sql().await, broker.address());
    let file = format!(", TLS_CA = {}", literal(certificates.authority.to_str().unwrap()));
    let text = format!(", TLS_CA = {}", literal(&std::fs::read_to_string(&certificates.authority).unwrap()));
    let login = ", USER = 'ann', PASSWORD = 's3cret'";
    assert_eq!(read_through(&sql, "by_file", &address, &format!("{login}{file}")).await.unwrap(), ["hello"]);
    assert_eq!(read_through(&sql, "by_text", &address, &format!("{login}{text}")).await.unwrap(), ["hello"]);
    let scram = format!(", SASL_MECHANISM = 'scram-sha-512'{file}");
    assert_eq!(read_through(&sql, "by_scram", &address, &format!("{login}{scram}")).await.unwrap(), ["hello"]);
    for (name, options, cause) in [
        ("wrong_proof", format!(", USER = 'ann', PASSWORD = 's3cret2'{scram}"), "refused the login"),
        ("unknown_authority", format!("{login}, TLS = TRUE"), "certificate verify failed"),
        ("wrong_password", format!(", USER = 'ann', PASSWORD = 's3cret2'{file}"), "refused the login"),
        ("other_mechanism", format!("{login}, SASL_MECHANISM = 'scram-sha-256'{file}"), "SCRAM-SHA-256"),
    ] {
        let error = read_through(&sql, name, &address, &options).await.unwrap_err();
        assert!(error.text.contains(cause) && !error.text.contains("s3cret"), "{name}: {error}");
    }
    assert!(!node.log().contains("s3cret"));
}

#[tokio::test]
async fn tls_is_on_unless_every_broker_is_named_as_loopback() {
    let (certificates, node) = (Certificates::generate(), Node::started().await);
    let guarded = broker_with_a_message(Guards { tls: Some(&certificates), login: None }).await;
    let plain = broker_with_a_message(Guards { tls: None, login: Some(("ann", "s3cret")) }).await;
    // The resolver takes this for 127.0.0.1, and Tailwater for a name.
    let by_name = |broker: &Broker| broker.address().replace("127.0.0.1", "127.1");
    let sql = node.sql().await;
    let error = read_through(&sql, "by_default", &by_name(&guarded), "").await.unwrap_err();
    assert!(error.text.contains("certificate verify failed"), "{error}");
    let off = ", TLS = FALSE, USER = 'ann', PASSWORD = 's3cret'";
    assert_eq!(read_through(&sql, "turned_off", &by_name(&plain), off).await.unwrap(), ["hello"]);
}

#[tokio::test]
async fn brokers_out_of_reach_are_an_error_with_the_cause() {
    let (node, port) = (Node::started().await, Port::reserve());
    let error = read_through(&node.sql().await, "nobody", &port.to_string(), "").await.unwrap_err();
    assert!(error.text.contains("cannot reach Kafka") && error.text.contains("refused"), "{error}");
}

#[tokio::test]
async fn a_location_can_move_only_within_its_cluster() {
    let (reader, broker) = Reader::with_broker(1).await;
    reader.follow("t").await;
    let other = broker_with_a_message(Guards::default()).await;
    let moved = |brokers: &str| format!("ALTER LOCATION kafka SET (BROKERS = '{brokers}')");
    reader.sql.refuses(&moved(&other.address()), &["another Kafka cluster"]).await;
    reader.sql.run(&moved(&broker.address().replace("127.0.0.1", "localhost"))).await;
    broker.log("t", 0, |log| log.append(&["a"]));
    assert_eq!(reader.consume(0).await, ["0|0|a"]);
}

#[tokio::test]
async fn wrong_options_are_refused_with_the_right_ones() {
    let (reader, _broker) = Reader::with_broker(1).await;
    for (options, fix) in [
        ("BROKERS = ''", "a:9092"),
        ("BROKERS = 'ann:s3cret@localhost:9092'", "USER and PASSWORD"),
        ("BROKERS = 'SSL://localhost:9092'", "no scheme"),
        ("BROKERS = 'localhost', USER = 'ann'", "both USER and PASSWORD"),
        ("BROKERS = 'localhost', USER = 'a', PASSWORD = 's3cret', SASL_MECHANISM = 'GSSAPI'", "SCRAM-SHA-256"),
        ("BROKERS = 'localhost', TLS_CA = 'no-such.pem'", "PEM"),
        ("BROKERS = 'localhost', SSL = TRUE", "TLS"),
    ] {
        let error = reader.sql.refuses(&format!("CREATE LOCATION l WITH (SOURCE = KAFKA, {options})"), &[fix]).await;
        assert!(!error.text.contains("s3cret"), "{error}");
    }
    for (columns, options, fix) in [
        ("(a INT)", "TOPIC = 't'", "TYPE = 'JSON'"),
        ("", "TOPIC = 't' TYPE = 'CSV'", "list of columns"),
        ("(a INT, b INT)", "TOPIC = 't' TYPE = 'BINARY'", "one column, data"),
        ("(a INT)", "TOPIC = 't' TYPE = 'JSON' ON_ERROR = 'ignore'", "'skip'"),
        ("(a INT)", "TOPIC = 't' TYPE = 'CSV' DELIMITER = '::'", "one character"),
        ("(a INT)", "TOPIC = '^t.*' TYPE = 'JSON'", "not a topic's name"),
        ("(a INT)", "TOPIC = 'typo' TYPE = 'JSON'", "topic typo does not exist"),
    ] {
        reader.sql.refuses(&format!("CREATE STREAM s {columns} LOCATION = 'kafka' {options}"), &[fix]).await;
    }
}
