//! Mirrors a busy MongoDB collection into a SQL table and queries it live. All that it starts ends with it.

use std::io::{IsTerminal, Write, stdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bson::{Document, doc};
use clap::Parser;
use comfy_table::{CellAlignment, Table, presets};
use mongodb::Collection;
use rand::RngExt;
use tailwater_cluster_tests::{Mongo, Node, Sql, assert_equals_source, insert_orders, literal, order_id};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio_postgres::SimpleQueryMessage;

const FIRST_ORDERS: u64 = 10_000;
const ORDERS_PER_ROUND: u64 = 5;
const WRITER_PAUSE: Duration = Duration::from_millis(100);
/// With no terminal there may be nobody to press Ctrl-C.
const UNATTENDED_SECONDS: u64 = 20;
const ALTERNATE_SCREEN: &str = "\x1b[?1049h";
const MAIN_SCREEN: &str = "\x1b[?1049l";
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

const QUERIES: [&str; 3] = [
    "SELECT JSON_VALUE(doc.status) AS status, count(*) AS orders, sum(doc.amount::NUMERIC(12, 2)) AS revenue\n\
     FROM shop.orders GROUP BY 1 ORDER BY 1",
    "SELECT doc.number, JSON_VALUE(doc.customer.city) AS city, doc.items[0].product, doc.amount\n\
     FROM shop.orders ORDER BY doc.number::BIGINT DESC LIMIT 3",
    "SELECT state, rows_loaded, changes_applied, round(lag_seconds, 3) AS lag_seconds\n\
     FROM information_schema.cdc_ingests",
];

/// Mirrors a local MongoDB and shows live queries.
#[derive(Parser)]
#[command(name = "./dev demo", bin_name = "./dev demo")]
struct Options {
    /// How long to show live queries [default: until Ctrl-C, or 20 if the output is not a terminal]
    #[arg(long, value_name = "N")]
    seconds: Option<u64>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let seconds = Options::parse().seconds.or((!stdout().is_terminal()).then_some(UNATTENDED_SECONDS));
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the demo stops its servers and removes their files.
    tokio::select! {
        outcome = demo(seconds.map_or(Duration::MAX, Duration::from_secs)) => outcome?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    say("\nStopped MongoDB and Tailwater, and removed their data.")
}

async fn demo(length: Duration) -> Result<()> {
    say(&format!("Starting Tailwater, and a MongoDB with {FIRST_ORDERS} orders and a writer."))?;
    let (mongo, node) = tokio::join!(Mongo::start(), Node::started());
    let orders = mongo.create_collection("shop.orders").await;
    insert_orders(&orders, 0..FIRST_ORDERS).await;
    let sql = node.sql().await;

    let (stop, stopped) = oneshot::channel::<()>();
    let follow_and_show = async {
        let _stop_the_writer_at_the_end = stop;
        follow(&sql, mongo.url()).await?;
        let psql = format!("psql -h 127.0.0.1 -p {} -U tailwater", node.postgres.number());
        show_live_queries(&sql, &format!("Query it yourself while this runs:  {psql}"), length).await
    };
    tokio::try_join!(follow_and_show, write_orders(&orders, stopped))?;

    assert_equals_source(&sql, "shop.orders", &orders).await;
    say(&format!(
        "The writer has stopped, and the table's {} rows equal the collection.",
        sql.count("shop.orders").await
    ))
}

async fn follow(sql: &Sql, url: &str) -> Result<()> {
    say("")?;
    for statement in [
        &format!("CREATE LOCATION shop WITH (SOURCE = 'MONGODB', URL = {})", literal(url)),
        "CREATE MIRROR shop LOCATION = 'shop' COLLECTIONS = 'shop.$'",
        "SYNC MIRROR shop",
    ] {
        say(&format!("{statement};"))?;
        sql.try_rows(statement).await?;
    }
    Ok(())
}

/// Places orders, moves earlier ones along and deletes a few.
async fn write_orders(orders: &Collection<Document>, mut stopped: oneshot::Receiver<()>) -> Result<()> {
    let mut placed = FIRST_ORDERS;
    while tokio::time::timeout(WRITER_PAUSE, &mut stopped).await.is_err() {
        insert_orders(orders, placed..placed + ORDERS_PER_ROUND).await;
        placed += ORDERS_PER_ROUND;
        let any_order = || order_id(rand::rng().random_range(0..placed));
        for (from, to) in [("new", "paid"), ("paid", "shipped"), ("shipped", "delivered")] {
            let some = doc! {"_id": {"$in": [any_order(), any_order(), any_order()]}, "status": from};
            orders.update_many(some, doc! {"$set": {"status": to}, "$inc": {"revision": 1}}).await?;
        }
        orders.delete_one(doc! {"_id": any_order(), "status": "new"}).await?;
    }
    Ok(())
}

async fn show_live_queries(sql: &Sql, how_to_connect: &str, length: Duration) -> Result<()> {
    let started = Instant::now();
    let mut frame = query_all(sql).await?;
    say(&format!("\n{how_to_connect}\n\n{frame}"))?;
    let screen = stdout().is_terminal().then(Screen::enter).transpose()?;
    let pause = Duration::from_secs(if screen.is_some() { 1 } else { 5 });
    while let Some(left) = length.checked_sub(started.elapsed()) {
        if screen.is_some() {
            say(&format!("{CLEAR_SCREEN}{how_to_connect}   (Ctrl-C ends it)\n\n{}", frame.trim_end()))?;
        }
        tokio::time::sleep(pause.min(left)).await;
        frame = query_all(sql).await?;
        if screen.is_none() {
            say(&format!("-- after {} s\n{frame}", started.elapsed().as_secs()))?;
        }
    }
    Ok(())
}

async fn query_all(sql: &Sql) -> Result<String> {
    let mut frame = String::new();
    for query in QUERIES {
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        for message in sql.client().simple_query(query).await.context(query)? {
            if let SimpleQueryMessage::Row(row) = message {
                table.set_header(row.columns().iter().map(|column| column.name()));
                table.add_row((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")));
            }
        }
        table.column_iter_mut().for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        frame += &format!("{query};\n{table}\n\n");
    }
    Ok(frame)
}

/// The terminal's second screen, so that redrawing does not erase the statements above.
struct Screen;

impl Screen {
    fn enter() -> Result<Self> {
        say(ALTERNATE_SCREEN).map(|()| Self)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        say(MAIN_SCREEN).ok();
    }
}

/// As `println!`, but a closed pipe is an error and not a panic.
fn say(text: &str) -> Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}
