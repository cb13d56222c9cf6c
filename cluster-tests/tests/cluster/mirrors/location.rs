//! `ALTER LOCATION`.

use bson::doc;
use tailwater_cluster_tests::{Mongo, literal};

use crate::fixtures::Pair;

#[tokio::test]
async fn a_new_login_keeps_positions_and_a_wrong_one_is_refused() {
    let pair = Pair::with(Mongo::setup().authentication()).await;
    for user in ["old", "new"] {
        pair.mongo.admin(doc! {"createUser": user, "pwd": user, "roles": ["readAnyDatabase"]}).await;
    }
    let url = literal(pair.mongo.url());
    pair.sql
        .run(&format!("CREATE LOCATION source WITH (SOURCE = MONGODB, URL = {url}, USER = old, PASSWORD = old)"))
        .await;
    let items = pair.followed("items", 10).await;

    pair.sql.refuses("ALTER LOCATION source SET (USER = 'new', PASSWORD = 'wrong')", &["PASSWORD"]).await;
    pair.sql.run("ALTER LOCATION source SET (USER = 'new', PASSWORD = 'new')").await;
    pair.mongo.admin(doc! {"dropUser": "old"}).await;
    items.delete_one(doc! {}).await.unwrap();
    pair.assert_in_step("items").await;
    assert_eq!(pair.sql.ingest::<u64>("items", "rows_loaded").await, 10, "it was loaded again");
}

#[tokio::test]
async fn another_deployment_is_refused_and_another_address_of_the_same_is_not() {
    let (pair, other) = tokio::join!(Pair::start(), Mongo::start());
    let items = pair.followed("items", 10).await;
    other.create_collection("app.items").await;
    let set_url = |url: &str| format!("ALTER LOCATION source SET (URL = {})", literal(url));
    pair.sql.refuses(&set_url(other.url()), &["another deployment"]).await;

    let direct = format!("mongodb://{}/?directConnection=true", pair.mongo.address(0));
    pair.sql.run(&set_url(&direct)).await;
    assert_eq!(pair.sql.lines("SELECT url FROM information_schema.locations").await, [direct]);
    items.delete_one(doc! {}).await.unwrap();
    pair.assert_in_step("items").await;
    assert_eq!(pair.sql.ingest::<u64>("items", "changes_applied").await, 1);
}
