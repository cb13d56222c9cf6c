use std::path::Path;
use std::time::Duration;

use bson::doc;
use tailwater_client::{Client, ClientOptions, ErrorKind};
use tailwater_cluster_tests::{Certificates, Cluster, Mongo, Node, eventually};

use super::program::{program, psql, run, tailwater};
use super::wire::Wire;

const TOKEN: &str = "full-3f9a1c";
const READ_TOKEN: &str = "read-77be02";
const SECRET_KEY: &str = "key-5d41402abc4b2a76b9719d911017c592";
const DEFINITION: &str = "CREATE CDC TABLE t (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)";

fn protect(node: &mut Node) {
    // With the line end that a secrets file leaves.
    node.token(TOKEN).env("TAILWATER_READ_TOKEN", format!("{READ_TOKEN}\n")).env("TAILWATER_SECRET_KEY", SECRET_KEY);
}

fn encrypt(node: &mut Node, certificates: &Certificates) {
    node.env("TAILWATER_TLS_CERT", &certificates.certificate).env("TAILWATER_TLS_KEY", &certificates.key);
    node.env("TAILWATER_TLS_CA", &certificates.authority);
}

async fn client(node: &Node, token: Option<&str>, tls_ca: Option<&Path>) -> tailwater_client::Result<Client> {
    let options =
        ClientOptions { servers: vec![node.name()], token: token.map(Into::into), tls_ca: tls_ca.map(Into::into) };
    Ok(Client::connect(options).await?.with_retry_window(Duration::ZERO))
}

/// The status of a GET over verified TLS.
async fn https_status(node: &Node, certificates: &Certificates, path: &str, token: &str) -> anyhow::Result<u16> {
    let (port, authority) = (node.http.number().to_string(), certificates.authority.to_str().unwrap());
    let ran = run(program("python", &["-c", include_str!("https_get.py"), &port, authority, path, token])).await;
    ran.stdout.trim().parse().map_err(|_| anyhow::anyhow!(ran.stderr))
}

async fn ready_over_tls(node: &Node, certificates: &Certificates) {
    eventually("/readyz over TLS", async || {
        node.assert_running();
        anyhow::ensure!(https_status(node, certificates, "/readyz", "").await? == 200, "not ready");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn each_token_gives_its_access_and_no_more() {
    let mut node = Node::default();
    protect(&mut node);
    node.start().await;
    for token in [None, Some("wrong"), Some(&TOKEN[1..]), Some(SECRET_KEY)] {
        let stranger = client(&node, token, None).await.unwrap();
        assert_eq!(stranger.execute("SELECT 1").await.unwrap_err().kind, ErrorKind::Unauthenticated);
        assert_eq!(stranger.cluster_status().await.unwrap_err().kind, ErrorKind::Unauthenticated);
        run(psql(&node, &format!("password='{}'", token.unwrap_or_default()), &["SELECT 1"]))
            .await
            .fails(&["password"]);
    }
    let early = Wire::open(&node).await.exchange(&[(b'Q', b"SELECT 1\0")]).await;
    assert_eq!(early.types, "RE");
    let mut over_tls = tailwater(&node, &["cluster", "status", "--tls-ca"]);
    let certificates = Certificates::generate();
    over_tls.arg(&certificates.authority);
    run(over_tls).await.fails(&["does not use TLS"]);
    run(tailwater(&node, &["cluster", "status"])).await.fails(&["needs a token", "--token"]);

    let reader = client(&node, Some(READ_TOKEN), None).await.unwrap();
    reader.execute("SELECT 1").await.unwrap();
    assert_eq!(reader.cluster_status().await.unwrap().nodes.len(), 1);
    let name = node.name();
    let defined = reader.execute(DEFINITION).await.map(drop);
    for refused in [defined, reader.drain(&name).await, reader.undrain(&name).await, reader.remove(&name).await] {
        assert_eq!(refused.unwrap_err().kind, ErrorKind::PermissionDenied);
    }
    let ran = run(psql(&node, &format!("password={READ_TOKEN}"), &["SELECT 1", DEFINITION])).await;
    assert_eq!(ran.fails(&["42501"]).stdout, "1\n");

    client(&node, Some(TOKEN), None).await.unwrap().execute(DEFINITION).await.unwrap();
    run(psql(&node, &format!("password={TOKEN}"), &["DROP CDC TABLE t"])).await.ok();
}

#[tokio::test]
async fn with_a_certificate_every_listener_takes_only_tls() {
    let (mut node, certificates, others) = (Node::default(), Certificates::generate(), Certificates::generate());
    protect(&mut node);
    encrypt(&mut node, &certificates);
    node.spawn();
    ready_over_tls(&node, &certificates).await;

    for (path, token, status) in [("/healthz", "", 200), ("/", "", 401), ("/", "wrong", 401), ("/x", READ_TOKEN, 404)] {
        assert_eq!(https_status(&node, &certificates, path, token).await.unwrap(), status, "{path} {token}");
    }
    assert!(node.probe("/healthz").await.is_err());

    let select = ["sql", "--format=csv", "-e", "SELECT 1 AS n", "--token", TOKEN];
    let trusting =
        |authority: &Path| run(tailwater(&node, &[&select[..], &["--tls-ca", authority.to_str().unwrap()]].concat()));
    assert_eq!(trusting(&certificates.authority).await.ok(), "n\n1\n");
    trusting(&others.authority).await.fails(&["certificate"]);
    trusting(&certificates.key).await.fails(&["no certificate"]);
    run(tailwater(&node, &select)).await.fails(&["--tls-ca"]);

    let verified = format!("password={TOKEN} sslmode=verify-full sslrootcert={}", certificates.authority.display());
    assert_eq!(run(psql(&node, &verified, &["SELECT 1"])).await.ok(), "1\n");
    let plain = Wire::open(&node).await.answer().await;
    assert!(plain.types == "E" && plain.text.contains("only TLS"), "{plain:?}");
}

#[tokio::test]
async fn nodes_talk_over_tls_and_a_node_without_the_token_or_the_authority_stays_out() {
    let (certificates, others) = (Certificates::generate(), Certificates::generate());
    let mut cluster = Cluster::new(&["all", "worker", "worker", "worker"], &[]);
    for (node, token, certificates) in
        [(0, TOKEN, &certificates), (1, READ_TOKEN, &certificates), (2, TOKEN, &others), (3, TOKEN, &certificates)]
    {
        encrypt(cluster[node].token(token).env("TAILWATER_SECRET_KEY", SECRET_KEY), certificates);
    }
    cluster[0].env("TAILWATER_READ_TOKEN", READ_TOKEN).spawn();
    ready_over_tls(&cluster[0], &certificates).await;
    for (outsider, cause) in [(1, "token"), (2, "certificate")] {
        cluster[outsider].spawn();
        eventually("the refusal in its log", async || {
            anyhow::ensure!(cluster[outsider].log().contains(cause), "{}", cluster[outsider].log());
            Ok(())
        })
        .await;
    }
    cluster[3].spawn();
    ready_over_tls(&cluster[3], &certificates).await;

    let through_worker = client(&cluster[3], Some(TOKEN), Some(&certificates.authority)).await.unwrap();
    through_worker.execute(DEFINITION).await.unwrap();
    let nodes = through_worker.cluster_status().await.unwrap().nodes;
    let mut members: Vec<_> = nodes.iter().map(|node| cluster.index_of(&node.peer.address).unwrap()).collect();
    members.sort_unstable();
    assert_eq!(members, [0, 3]);
}

#[tokio::test]
async fn a_source_password_shows_nowhere() {
    const PASSWORD: &str = "pw-0c8e51d7";
    let mut node = Node::default();
    protect(&mut node);
    node.args(["--log", "debug"]);
    let (mongo, ()) = tokio::join!(Mongo::setup().authentication().start(), node.start());
    mongo.admin(doc! { "createUser": "reader", "pwd": PASSWORD, "roles": ["readAnyDatabase"] }).await;
    mongo.create_collection("app.c").await.insert_one(doc! { "_id": 1 }).await.unwrap();

    let url = mongo.url();
    let location = |name: &str, url: &str, user: &str, more: &str| {
        format!("CREATE LOCATION {name} WITH (SOURCE = 'MONGODB', URL = '{url}', USER = '{user}', PASSWORD {more})")
    };
    let (sql, given) = (node.sql().await, format!("= '{PASSWORD}'"));
    sql.run(&location("source", url, "reader", &given)).await;
    sql.attach_with("app.c", "t", "").await;
    sql.alter("t", "RESUME").await;
    sql.sync("t").await;

    let mut shown = String::new();
    for mistake in [
        location("source", url, "reader", &given),
        location("other", url, "nobody", &given) + "; CREATE STREAM o LOCATION = 'other' COLLECTION = 'app.c'",
        location("a", &url.replace("://", &format!("://reader:{PASSWORD}@")), "reader", &given),
        location("a", url, "reader", &format!("'{PASSWORD}'")),
        location("a", url, "reader", &format!("= \"{PASSWORD}\" x")),
        location("a", url, "reader", &format!("= '{PASSWORD}")),
        format!("EXPLAIN {}", location("a", url, "reader", &given)),
    ] {
        shown += &sql.try_rows(&mistake).await.expect_err(&mistake).text;
        shown += &node
            .try_cli(&["sql", "-e", &mistake])
            .await
            .expect_err(&mistake)
            .to_string()
            .replace(&format!("{mistake:?}"), "");
    }
    for view in
        sql.lines("SELECT table_name FROM information_schema.tables WHERE table_schema = 'information_schema'").await
    {
        shown.extend(sql.lines(&format!("SELECT * FROM information_schema.{view}")).await);
    }
    assert!(shown.contains("source|MONGODB"), "{shown}");
    shown.extend(sql.lines("EXPLAIN VERBOSE SELECT * FROM t").await);
    node.terminate().await;
    shown += &node.log();
    for secret in [PASSWORD, TOKEN, READ_TOKEN, SECRET_KEY] {
        assert_eq!(shown.lines().find(|line| line.contains(secret)), None);
        let found = run(program("grep", &["-rlF", secret, node.data_dir().to_str().unwrap()])).await;
        assert_eq!(found.status.code(), Some(1), "{found:?}");
    }
}
