//! A Postgres load and backlog, beside Debezium and pg_recvlogical.

use std::time::Instant;

use tailwater_cluster_tests::postgres::{PASSWORD, Postgres, output_of};
use tailwater_cluster_tests::{Node, Sql};

use crate::Options;
use crate::debezium::Debezium;
use crate::deployment::sync;
use crate::report::{Reading, Report, thousands};
use crate::source::Kind;

const COLUMNS: &str = "id bigint, customer_id integer, status text, total numeric(12,2), weight double precision, \
    paid boolean, placed_at timestamptz, token uuid, address text, note text";
/// About 250 bytes, from `n`.
const VALUES: &str = "n, n % 50000, (ARRAY['new', 'paid', 'shipped'])[n % 3 + 1], n % 100000 / 100.0, n % 977 / 8.0, \
    n % 2 = 0, timestamptz '2026-01-01' + n * interval '1.001 second', md5(n::text)::uuid, n % 900 || ' Harbour Street, Portsmouth', \
    md5((n + 1)::text) || md5((n + 2)::text) || md5((n + 3)::text) || md5((n + 4)::text)";
const ROWS_PER_TRANSACTION: u64 = 10;

struct Bench {
    postgres: Postgres,
    source: Sql,
    /// One of each for each run, since each has to stand just before a backlog when that is written.
    nodes: Vec<Node>,
    debezium: Vec<Debezium>,
}

pub async fn run(options: &Options, report: &mut Report) {
    let slots = format!("max_replication_slots={}", options.runs * 3 + 2);
    let settings = ["fsync=on", "shared_buffers=1GB", "max_wal_size=16GB", "autovacuum=off", &slots];
    let postgres = Postgres::started(&settings).await;
    let bench = Bench {
        source: postgres.sql().await,
        postgres,
        nodes: (0..options.runs).map(|_| Node::default()).collect(),
        debezium: (0..options.runs).filter(|_| !options.skip_debezium).map(|_| Debezium::new()).collect(),
    };
    let (rows, backlog) = (options.documents, options.backlog() / ROWS_PER_TRANSACTION * ROWS_PER_TRANSACTION);
    let insert = |range: &str| format!("INSERT INTO orders SELECT {VALUES} FROM generate_series({range}) n");
    bench.write(&format!("CREATE TABLE orders ({COLUMNS}, PRIMARY KEY (id)); {}", insert(&format!("1, {rows}")))).await;
    bench.write("VACUUM ANALYZE orders").await;
    bench.write("CREATE PUBLICATION ceiling FOR TABLE orders").await;
    for run in 0..options.runs {
        bench.write(&format!("SELECT pg_create_logical_replication_slot('ceiling_{run}', 'pgoutput')")).await;
    }
    bench.read("Postgres load", Kind::Load, rows, report).await;

    let last = ROWS_PER_TRANSACTION - 1;
    let inserts = insert(&format!("{rows} + low, {rows} + low + {last}"));
    let updates = format!("UPDATE orders SET total = total + 1, paid = true WHERE id BETWEEN low AND low + {last}");
    for (work, kind, statement) in
        [("Postgres insert backlog", Kind::Inserts, inserts), ("Postgres update backlog", Kind::Updates, updates)]
    {
        let each = format!("FOR low IN 1..{backlog} BY {ROWS_PER_TRANSACTION} LOOP {statement}; COMMIT; END LOOP");
        bench.write("SET synchronous_commit = off").await;
        bench.write(&format!("DO $$ BEGIN {each}; END $$")).await;
        bench.read(work, kind, backlog, report).await;
    }
}

impl Bench {
    /// With no limit on its time.
    async fn write(&self, statements: &str) {
        self.source.client().batch_execute(statements).await.expect(statements);
    }

    async fn read(&self, work: &str, kind: Kind, count: u64, report: &mut Report) {
        eprintln!("{work} of {}", thousands(count as f64));
        self.postgres.administer("CHECKPOINT");
        let end: String = self.source.value("SELECT pg_current_wal_flush_lsn()").await;
        let backlogs = (0..self.nodes.len()).filter(|_| kind != Kind::Load);
        let mut ceilings: Vec<_> = backlogs.map(|run| count as f64 / self.receive_seconds(run, &end)).collect();
        ceilings.sort_by(f64::total_cmp);
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for (run, debezium) in self.debezium.iter().enumerate() {
            let settings = [
                "database.user=tailwater".to_owned(),
                format!("database.password={PASSWORD}"),
                format!("slot.name=debezium_{run}"),
            ];
            theirs.push(debezium.drain(&self.postgres.url(), "public.orders", kind, count, &settings).await);
        }
        for node in &self.nodes {
            ours.push(self.ingest(node, kind, count).await);
        }

        let title = format!("{work} of {}", thousands(count as f64));
        let theirs = report.readings(&title, "Debezium", theirs);
        let ours = report.readings(&title, "Tailwater", ours).expect("a run").per_second;
        let times = theirs.map(|theirs| ours / theirs.per_second);
        let ceiling = ceilings.get(ceilings.len() / 2);
        let mut figure = vec![format!("{}/s", thousands(ours))];
        figure.extend(times.map(|times| format!("{times:.2}× Debezium")));
        figure.extend(ceiling.map(|it| format!("{:.0}% of pg_recvlogical's {}/s", ours * 100.0 / it, thousands(*it))));
        let target = if kind == Kind::Load { "3× Debezium" } else { "3× Debezium, or 80% of pg_recvlogical" };
        let near_ceiling = ceiling.is_some_and(|ceiling| ours >= 0.8 * ceiling);
        report.target(
            work,
            &figure.join(", "),
            target,
            near_ceiling.then_some(true).or(times.map(|times| times >= 3.0)),
        );
    }

    /// How long pg_recvlogical takes to discard the same messages.
    fn receive_seconds(&self, run: usize, end: &str) -> f64 {
        let mut command = self.postgres.client("pg_recvlogical");
        command.args(["--dbname=tailwater", "--start", "--no-loop", "--file=/dev/null", "--fsync-interval=0"]);
        command.args(["--option=proto_version=1", "--option=publication_names=ceiling"]);
        command.args([format!("--slot=ceiling_{run}"), format!("--endpos={end}")]);
        let started = Instant::now();
        output_of(&mut command, "");
        let seconds = started.elapsed().as_secs_f64();
        // It does not confirm what it has not synced to a file.
        let slot = format!("FROM pg_replication_slots WHERE slot_name = 'ceiling_{run}'");
        let advance =
            format!("SELECT pg_replication_slot_advance(slot_name, greatest('{end}', confirmed_flush_lsn)) {slot}");
        self.postgres.administer(&format!("SELECT pg_terminate_backend(active_pid, 10000) {slot}; {advance}"));
        seconds
    }

    /// Starts a fresh process on the data that the last piece of work left, and times `RESUME` until `SYNC` returns.
    async fn ingest(&self, node: &Node, kind: Kind, count: u64) -> Reading {
        node.start().await;
        let sql = node.sql().await;
        if kind == Kind::Load {
            sql.run(&self.postgres.location("source")).await;
            sql.run("CREATE STREAM changes LOCATION = 'source' TABLE = 'public.orders'").await;
            sql.run(&format!("CREATE CDC TABLE orders ({COLUMNS}, PRIMARY KEY (id) NOT ENFORCED)")).await;
            sql.alter("orders", "ATTACH STREAM changes").await;
        }
        // This waits for the shard's election.
        sql.rows("SELECT id FROM orders LIMIT 1").await;
        let (cpu_before, started) = (node.cpu_time(), Instant::now());
        sql.alter("orders", "RESUME").await;
        sync(&sql, "orders").await;
        let reading = Reading::new(count, started.elapsed(), node.cpu_time() - cpu_before, node.peak_memory_bytes());

        let verified = sql.rows("VERIFY CDC TABLE orders").await;
        let counts: Vec<_> = verified[0].iter().take(5).flatten().collect();
        assert!(
            counts[0] == counts[1] && counts[2..].iter().all(|count| *count == "0"),
            "the table differs from its source: {counts:?}"
        );
        sql.alter("orders", "PAUSE").await;
        node.terminate().await;
        reading
    }
}
