use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::{Bank, Node, Row, Sql, SqlError, eventually};

/// Queries a [`Bank`]'s table in the background, through every node that it is told to watch.
///
/// An answer is wrong if its count or total is not the bank's, or if it is older than one that any node gave before
/// it was asked for. A query may fail, and one on a table that is still loading must.
pub struct CheckingReader {
    query: String,
    /// The count and the total.
    expected: (i64, i64),
    seen: Arc<Mutex<Seen>>,
    tasks: JoinSet<()>,
}

#[derive(Clone, Debug, Default)]
pub struct Readings {
    pub checked: u64,
    /// How many queries failed, by SQLSTATE.
    pub failed: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Seen {
    readings: Readings,
    /// The highest sum of `moves` so far.
    clock: i64,
    /// The same for each node, by its Postgres port.
    clock_through: BTreeMap<u16, i64>,
    first_wrong: Option<String>,
}

impl CheckingReader {
    /// One query reads all of `tables`, which each follow the bank's collection.
    pub fn over(bank: &Bank, tables: &[String]) -> Self {
        let scans: Vec<_> = tables.iter().map(|table| format!("SELECT doc FROM {table}")).collect();
        let sums = "count(*), sum(doc.balance::BIGINT), sum(doc.moves::BIGINT)";
        let query = format!("SELECT {sums} FROM ({}) accounts", scans.join(" UNION ALL "));
        let copies = tables.len() as i64;
        let expected = (copies * bank.accounts, copies * bank.total());
        Self { query, expected, seen: Arc::default(), tasks: JoinSet::new() }
    }

    pub fn new(bank: &Bank, table: &str) -> Self {
        Self::over(bank, &[table.to_owned()])
    }

    /// Reads through the node from now on, whenever it is up.
    pub fn watch(&mut self, node: &Node) {
        let (port, query, seen) = (node.postgres.number(), self.query.clone(), self.seen.clone());
        let expected = self.expected;
        self.tasks.spawn(async move {
            loop {
                if let Err(error) = read_until_disconnected(port, &query, expected, &seen).await {
                    seen.lock().unwrap().fail(&error);
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
    }

    /// Waits for an answer through `node` that shows a transfer which no answer so far has shown.
    pub async fn wait_for_progress_through(&self, node: &Node) {
        let (before, port) = (self.seen.lock().unwrap().clock, node.postgres.number());
        eventually(&format!("a new transfer to show through {}", node.name()), async || {
            node.assert_running();
            let readings = self.readings();
            let clock = *self.seen.lock().unwrap().clock_through.get(&port).context("it has given no answer")?;
            ensure!(clock > before, "its clock is at {clock}, not past {before}; {readings:?}");
            Ok(())
        })
        .await;
    }

    /// Asserts that no answer so far was wrong.
    pub fn readings(&self) -> Readings {
        let (wrong, readings) = {
            let seen = self.seen.lock().unwrap();
            (seen.first_wrong.clone(), seen.readings.clone())
        };
        wrong.inspect(|wrong| panic!("{}: {wrong}", self.query));
        readings
    }

    /// Stops, and asserts that there were answers and that none was wrong.
    pub async fn finish(mut self) -> Readings {
        self.tasks.shutdown().await;
        let readings = self.readings();
        assert!(readings.checked > 0, "no query was answered: {readings:?}");
        readings
    }
}

async fn read_until_disconnected(
    port: u16,
    query: &str,
    expected: (i64, i64),
    seen: &Mutex<Seen>,
) -> Result<(), SqlError> {
    let Ok(sql) = Sql::try_connect(port, "").await else { return Ok(()) };
    sql.try_rows("SET max_staleness = '1h'").await?;
    loop {
        let (floor, asked) = (seen.lock().unwrap().clock, Instant::now());
        match sql.try_rows(query).await {
            Ok(rows) => seen.lock().unwrap().check(port, &rows, expected, floor),
            Err(error) if error.code.is_some() => seen.lock().unwrap().fail(&error),
            Err(error) => return Err(error),
        }
        // Rests for longer than it worked, so that a few readers do not take the whole machine.
        tokio::time::sleep((3 * asked.elapsed()).clamp(Duration::from_millis(20), Duration::from_secs(1))).await;
    }
}

impl Seen {
    fn check(&mut self, port: u16, rows: &[Row], expected: (i64, i64), floor: i64) {
        self.readings.checked += 1;
        let numbers: Vec<i64> = rows.iter().flatten().filter_map(|value| value.as_deref()?.parse().ok()).collect();
        match numbers[..] {
            [count, total, clock] if (count, total) == expected && clock >= floor => {
                self.clock = self.clock.max(clock);
                self.clock_through.insert(port, clock);
            }
            _ => {
                let wrong = format!("port {port} gave {rows:?}, not {expected:?} with a clock of at least {floor}");
                self.first_wrong.get_or_insert(wrong);
            }
        }
    }

    fn fail(&mut self, error: &SqlError) {
        *self.readings.failed.entry(error.code.clone().unwrap_or_else(|| "no answer".into())).or_default() += 1;
    }
}
