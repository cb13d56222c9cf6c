//! `information_schema`.

use std::time::Duration;

use tailwater_model::{Error, ErrorKind, IngestState, UnixMillis};

use crate::fixture::Fixture;

#[tokio::test]
async fn the_views_show_the_catalog_and_ask_the_shards_only_for_their_columns() {
    let shop = Fixture::shop(1).await;
    let client = shop.client(0);
    client
        .answers(&[
            ("CREATE LOCATION l WITH (SOURCE = MONGODB, URL = 'mongodb://localhost', PASSWORD = 'p')", "CREATE LOCATION"),
            ("CREATE STREAM s LOCATION = 'l' COLLECTION = 'app.orders'", "CREATE STREAM"),
            ("SELECT * FROM information_schema.locations", "l|MONGODB|mongodb://localhost|1970-01-01T00:00:00Z"),
            ("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1", "customers; orders"),
            ("SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'orders'", "_id|text; doc|json"),
            ("SELECT count(*) FROM information_schema.cdc_ingests", "2"),
            ("SELECT node_id, role, state, version FROM information_schema.nodes", "0000000000000001|all|up|1"),
            ("SELECT count(*), sum(bytes) FROM information_schema.shards JOIN information_schema.nodes ON leader = node", "2|18"),
        ])
        .await;
    assert_eq!(shop.world().status_calls, 0);

    let mut status = shop.world().status("orders").clone();
    (status.state, status.rows_loaded, status.lag) = (IngestState::Error, 6, Some(Duration::from_millis(1500)));
    status.last_commit_at = Some(UnixMillis(1000));
    status.last_error = Some(Error::new(ErrorKind::HistoryLost, "history is lost").with_hint("RELOAD"));
    *shop.world().status("orders") = status;
    client
        .answers(&[
            (
                "SELECT stream_name, location_name, source, object FROM information_schema.streams",
                "s|l|MONGODB|app.orders",
            ),
            (
                "SELECT state, rows_loaded, rows_estimated, lag_seconds, last_commit_at, last_error \
                 FROM information_schema.cdc_ingests WHERE table_name = 'orders'",
                "error|6|NULL|1.5|1970-01-01T00:00:01Z|history is lost. RELOAD",
            ),
        ])
        .await;
}
