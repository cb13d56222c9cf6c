use std::process::Command;

use bson::doc;
use tailwater_cluster_tests::Mongo;

use super::program::{run, run_on_terminal, tailwater};
use crate::fixtures::Pair;
use crate::held_scan::{HeldScan, fill_three_batches};

const PASSWORD: &str = "it's \\'; \"é\" -- $$";

fn mirror(pair: &Pair, args: &[&str]) -> Command {
    tailwater(&pair.node, &[&["mirror", pair.mongo.url()], args].concat())
}

async fn objects(pair: &Pair) -> [u64; 2] {
    [pair.sql.count("information_schema.locations").await, pair.sql.count("information_schema.mirrors").await]
}

#[tokio::test]
async fn it_mirrors_a_database_and_carries_on_when_run_again() {
    let pair = Pair::start().await;
    let orders = pair.create("orders", 1200).await;
    pair.create("it's \"odd\"\x1b[2J\nforged", 1).await;
    pair.create("tmp_1", 1).await;
    pair.mongo.client().database("app").run_command(doc! {"create": "recent", "viewOn": "orders"}).await.unwrap();

    let command = || run(mirror(&pair, &["app.$", "--exclude", "app.tmp$"]));
    let ran = command().await;
    assert!(ran.stderr.starts_with("skipped: app.recent: "), "{ran:?}");
    let output = ran.ok();
    let odd = r#"app."it's ""odd""\u{1b}[2J\nforged": 1 row loaded"#;
    for line in ["Created mirror app.", "app.orders: 1,200 rows loaded", odd, "2 tables, 1,201 rows loaded."] {
        assert!(output.contains(line) && !output.contains('\x1b'), "no {line:?} in {output}");
    }

    pair.sql.run("ALTER MIRROR app PAUSE").await;
    orders.insert_one(doc! {}).await.unwrap();
    pair.create("later", 3).await;
    assert!(command().await.ok().starts_with("Carrying on"));
    assert_eq!([pair.sql.count("app.orders").await, pair.sql.count("app.later").await], [1201, 3]);

    run(mirror(&pair, &["app.later"])).await.fails(&["already exists", "would leave out", "--name"]);
    run(mirror(&pair, &["app.$", "--consistent"])).await.fails(&["is not consistent", "DROP MIRROR"]);
    run(mirror(&pair, &["app.later", "--consistent", "--name", "a \"b\"; c'"])).await.ok();
    assert_eq!(pair.sql.count(r#""a ""b""; c'".later"#).await, 3);
    assert_eq!(pair.sql.count("information_schema.mirrors WHERE consistent").await, 1);
}

#[tokio::test]
async fn it_names_each_collection_that_fails_and_a_second_run_can_mend_them() {
    let pair = Pair::start().await;
    pair.create("good", 5).await;
    for name in ["bare", "unwanted"] {
        pair.source(name).insert_one(doc! {}).await.unwrap();
    }
    let said = ["failed: app.bare: ", "failed: app.unwanted: ", "collMod", "2 of 3 collections", "--enable-images"];
    run(mirror(&pair, &["app.$"])).await.fails(&said);
    assert_eq!(pair.sql.count("app.good").await, 5);

    run(mirror(&pair, &["app.$", "--enable-images", "--exclude=app.unwanted"])).await.ok();
    let states = "SELECT table_name, state, rows_loaded FROM information_schema.cdc_ingests ORDER BY 1";
    assert_eq!(pair.sql.lines(states).await, ["bare|streaming|1", "good|streaming|5"]);
}

#[tokio::test]
async fn a_failed_attempt_leaves_nothing_behind() {
    let pair = Pair::with(Mongo::setup().authentication()).await;
    pair.create("orders", 2).await;
    pair.mongo.admin(doc! {"createUser": "o'neil", "pwd": PASSWORD, "roles": [{"role": "read", "db": "app"}]}).await;
    let with_password = |collections, password| {
        let mut command = mirror(&pair, &[collections, "--user", "o'neil"]);
        command.env("TAILWATER_SOURCE_PASSWORD", password);
        run(command)
    };

    run(mirror(&pair, &["app.$"])).await.fails(&["--user"]);
    run(mirror(&pair, &["app.$", "--user=o'neil"])).await.fails(&["TAILWATER_SOURCE_PASSWORD"]);
    run(mirror(&pair, &["app"])).await.fails(&["'database.$'"]);
    with_password("app.$", "wrong").await.fails(&["refused the login"]);
    with_password("app.Orders", PASSWORD).await.fails(&["has no app.Orders", "case-sensitive"]);
    let url = pair.mongo.url().replace("://", "://user:hush@");
    let ran = run(tailwater(&pair.node, &["mirror", &url, "app.$"])).await.fails(&["credentials", "--user"]);
    assert!(!ran.stderr.contains("hush"));
    assert_eq!(objects(&pair).await, [0, 0]);

    let typed = format!("{PASSWORD}\r");
    let shown =
        run_on_terminal(&mirror(&pair, &["app.$", "--user=o'neil"]), &[("Password for o'neil: ", &typed)]).await;
    let shown = shown.ok();
    assert!(shown.contains("has caught up") && !shown.contains(PASSWORD), "{shown}");

    // Nor does a later slip spoil the mirror that works.
    with_password("app.$", "wrong").await.fails(&["refused the login"]);
    pair.source("orders").insert_one(doc! {}).await.unwrap();
    run(mirror(&pair, &["app.$"])).await.ok();
    assert_eq!(pair.sql.count("app.orders").await, 3);
}

#[tokio::test]
async fn a_terminal_shows_bars_and_an_interrupt_leaves_the_mirror_running() {
    let pair = Pair::start().await;
    fill_three_batches(&pair.create("large", 0).await).await;
    let held = HeldScan::on(&pair.mongo, "app.large").await;
    let steps = [("0 of 1 table", ""), ("large", ""), ("of 340 rows", "\x03"), ("The mirror goes on", "")];
    let ran = run_on_terminal(&mirror(&pair, &["app.$"]), &steps).await;
    assert!(ran.status.code() == Some(1) && ran.stderr.is_empty() && ran.stdout.contains("────"), "{ran:?}");
    held.release().await;
    assert!(run(mirror(&pair, &["app.$"])).await.ok().contains("1 table, 340 rows loaded"));
}
