//! MongoDB to MongoDB beside mongodump, and a backlog into files beside Debezium.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::ensure;
use tailwater_cluster_tests::{Mongo, Node, Sql};

use crate::Options;
use crate::debezium::Debezium;
use crate::deployment::READ_LIMIT;
use crate::report::{Reading, Report, thousands};
use crate::source::{DATABASE, Digest, NAMESPACE, Source, TABLE, Work};

const POLL: Duration = Duration::from_millis(50);

pub async fn run(options: &Options, report: &mut Report) {
    let mut source = Source::start(options.documents + options.backlog()).await;
    let load = source.fill(options.documents).await;
    copy(options, &source, load, report).await;

    // Each side has to stand just before the backlog when that is written.
    let (mut debeziums, mut nodes) = (Vec::new(), Vec::new());
    for _ in 0..options.runs {
        if !options.skip_debezium {
            let debezium = Debezium::new();
            debezium.read(&source, load).await;
            debeziums.push(debezium);
        }
        let node = Node::started().await;
        create(&node.sql().await, &source, "Mode: 'Incremental'", "FileWriter (FileName: 'orders')").await;
        node.terminate().await;
        nodes.push(node);
    }
    let inserts = source.insert(options.backlog()).await;
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for debezium in debeziums {
        theirs.push(debezium.read(&source, inserts).await);
    }
    for node in nodes {
        node.start().await;
        source.settle(&[&node]).await;
        ours.push(deliver(&node, inserts).await);
        let files = std::fs::read_dir(node.data_dir().join("files")).expect("the files");
        let lines = files.map(|file| BufReader::new(File::open(file.unwrap().path()).unwrap()).lines().count());
        assert_eq!(lines.sum::<usize>() as u64, inserts.count, "the files do not hold each event once");
    }
    compare(report, "Insert backlog into files", inserts, ours, ("Debezium", theirs), 2.0);
}

/// Every run has a new replica set as its target.
async fn copy(options: &Options, source: &Source, load: Work, report: &mut Report) {
    let expected = Digest::of(&source.orders).await;
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    for is_ours in (0..options.runs).flat_map(|_| [false, true]) {
        let target = Mongo::setup().production_defaults().start().await;
        if is_ours {
            let node = Node::started().await;
            let writer = format!(
                "MongoDBWriter (ConnectionURL: '{}', Collections: '{NAMESPACE},{NAMESPACE}', UpsertMode: true)",
                target.url()
            );
            create(&node.sql().await, source, "Mode: 'InitialLoad'", &writer).await;
            source.settle(&[&node, target.process(0)]).await;
            ours.push(deliver(&node, load).await);
        } else {
            source.settle(&[target.process(0)]).await;
            theirs.push(tokio::task::block_in_place(|| dump_and_restore(source, &target, load)).expect("the tools"));
        }
        assert_eq!(Digest::of(&target.collection(NAMESPACE)).await, expected, "the copy differs from its source");
    }
    compare(report, "Load into MongoDB", load, ours, ("mongodump into mongorestore", theirs), 1.0);
}

async fn create(sql: &Sql, source: &Source, mode: &str, writer: &str) {
    let reader = format!("MongoDBReader (ConnectionURL: '{}', Collections: '{NAMESPACE}', {mode})", source.mongo.url());
    sql.run(&format!(
        "CREATE APPLICATION a; CREATE SOURCE s USING {reader} OUTPUT TO c;
         CREATE TARGET t USING {writer} INPUT FROM c; END APPLICATION a"
    ))
    .await;
}

/// From `START` until the last event's checkpoint.
async fn deliver(node: &Node, work: Work) -> Reading {
    let sql = node.sql().await;
    let (cpu_before, started) = (node.cpu_time(), Instant::now());
    sql.run("START APPLICATION a").await;
    while sql.value::<u64>("SELECT events FROM information_schema.applications").await < work.count {
        assert!(
            started.elapsed() < READ_LIMIT,
            "{:?}",
            sql.lines("SELECT * FROM information_schema.applications").await
        );
        tokio::time::sleep(POLL).await;
    }
    Reading::new(work.count, started.elapsed(), node.cpu_time() - cpu_before, node.peak_memory_bytes())
}

/// With as many inserting workers as an application has threads by default, where the tool's own default is one.
fn dump_and_restore(source: &Source, target: &Mongo, work: Work) -> anyhow::Result<Reading> {
    let started = Instant::now();
    let mut dump = Command::new("mongodump");
    dump.args(["--uri", source.mongo.url(), "--db", DATABASE, "--collection", TABLE, "--archive", "--quiet"]);
    let mut dump = dump.stdout(Stdio::piped()).spawn()?;
    let mut restore = Command::new("mongorestore");
    restore.args(["--uri", target.url(), "--archive", "--quiet", "--numInsertionWorkersPerCollection=10"]);
    restore.arg("--noOptionsRestore").stdin(dump.stdout.take().expect("a pipe"));
    let (restored, dumped) = (usage(restore.spawn()?.id())?, usage(dump.id())?);
    Ok(Reading::new(work.count, started.elapsed(), dumped.0 + restored.0, dumped.1 + restored.1))
}

/// Waits for a child to succeed, and gives its CPU time and peak memory.
#[expect(unsafe_code, reason = "the standard library does not report what a child used")]
fn usage(child: u32) -> anyhow::Result<(Duration, u64)> {
    // SAFETY: all zeros is a valid `rusage`, and both pointers are to live values.
    let (waited, status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        (libc::wait4(child as libc::pid_t, &mut status, 0, &mut usage), status, usage)
    };
    ensure!(waited > 0 && status == 0, "a tool ended with status {status}");
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok((time(usage.ru_utime) + time(usage.ru_stime), usage.ru_maxrss as u64 * 1024))
}

fn compare(
    report: &mut Report,
    name: &str,
    work: Work,
    ours: Vec<Reading>,
    (peer, theirs): (&str, Vec<Reading>),
    times: f64,
) {
    let work = format!("{name} of {}", thousands(work.count as f64));
    let theirs = report.readings(&work, peer, theirs);
    let Some(ours) = report.readings(&work, "Tailwater", ours) else { return };
    let ratio = theirs.map(|theirs| ours.per_second / theirs.per_second);
    let figure = format!(
        "{}/s{}",
        thousands(ours.per_second),
        ratio.map(|ratio| format!(", {ratio:.2}× {peer}")).unwrap_or_default()
    );
    report.target(name, &figure, &format!("{times}× {peer}"), ratio.map(|ratio| ratio >= times));
}
