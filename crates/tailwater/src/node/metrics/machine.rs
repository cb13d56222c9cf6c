//! The node itself: its Raft groups, its RocksDB and its process.

use std::fs;

use tailwater_consensus::{Group, GroupFigures};

use super::sheet::{Sheet, labels};
use super::{LIVE_WITHIN, Metrics, leads};
use crate::node::member::Member;

/// The unit of times in `/proc`, which Linux fixes.
const TICKS_PER_SECOND: f64 = 100.0;

#[rustfmt::skip]
const SHARDS_PROPERTIES: [(&str, &str, &str); 3] = [
    ("tailwater_rocksdb_sst_bytes", "rocksdb.total-sst-files-size", "The files that hold rows."),
    ("tailwater_rocksdb_memtable_bytes", "rocksdb.size-all-mem-tables", "Rows that are not flushed yet."),
    ("tailwater_rocksdb_pending_compaction_bytes", "rocksdb.estimate-pending-compaction-bytes", "Left to compact."),
];

#[rustfmt::skip]
const SHARED_PROPERTIES: [(&str, &str, &str); 4] = [
    ("tailwater_rocksdb_running_compactions", "rocksdb.num-running-compactions", "Compactions under way."),
    ("tailwater_rocksdb_writes_stopped", "rocksdb.is-write-stopped", "1 while writes wait for a flush or compaction."),
    ("tailwater_rocksdb_delayed_write_rate", "rocksdb.actual-delayed-write-rate", "Bytes a second if throttled, or 0."),
    ("tailwater_rocksdb_snapshots", "rocksdb.num-snapshots", "Snapshots that queries and transfers hold."),
];

pub fn read(member: &Member, metrics: &Metrics, sheet: &mut Sheet) {
    let node = &member.record;
    let about = labels([("node", &node.peer.address), ("role", node.role.as_str()), ("version", &node.version)]);
    sheet.series("tailwater_node_ready", "1 if the node takes statements.", [(about, member.is_ready().into())]);
    read_raft(member, sheet);
    read_storage(member, sheet);
    sheet.value("tailwater_memory_budget_bytes", "The node's --memory.", metrics.memory_budget_bytes as f64);
    let started = metrics.started.0 / 1000;
    sheet.value("process_start_time_seconds", "When the process started, in Unix time.", started as f64);
    read_process(sheet);
}

fn read_raft(member: &Member, sheet: &mut Sheet) {
    let groups: Vec<_> = member.consensus.groups().into_iter().map(|group| (group.figures(), group)).collect();
    let mut write = |name, help, value: &dyn Fn(&GroupFigures, &Group) -> Option<u64>| {
        let series = groups.iter().filter_map(|(figures, group)| {
            Some((labels([("group", &group.id().to_string())]), value(figures, group)? as f64))
        });
        sheet.series(name, help, series);
    };
    write("tailwater_raft_is_leader", "1 if this node leads the group.", &|_, group| Some(leads(member, group).into()));
    write("tailwater_raft_has_leader", "1 if this replica knows a live leader.", &|_, group| {
        Some(group.live_leader(LIVE_WITHIN).is_some().into())
    });
    write("tailwater_raft_term", "Grows with each election.", &|figures, _| Some(figures.term));
    write("tailwater_raft_last_index", "The last entry of the log.", &|figures, _| Some(figures.last_index));
    write("tailwater_raft_applied_index", "The last entry applied.", &|figures, _| Some(figures.applied_index));
    write("tailwater_raft_replication_lag_entries", "What the leader's slowest member lacks.", &|figures, _| {
        figures.replication_lag
    });
    sheet.value("tailwater_raft_log_bytes", "The logs of all groups.", member.consensus.log_bytes() as f64);
}

fn read_storage(member: &Member, sheet: &mut Sheet) {
    for (name, property, help) in SHARDS_PROPERTIES {
        sheet.value(name, help, member.database.property_of_shards(property) as f64);
    }
    for (name, property, help) in SHARED_PROPERTIES {
        sheet.value(name, help, member.database.property(property) as f64);
    }
    sheet.value(
        "tailwater_rocksdb_block_cache_bytes",
        "The block cache in use.",
        member.database.cached_bytes() as f64,
    );
    let replicas = member.replicas.read().clone();
    let sizes =
        replicas.iter().map(|(id, replica)| (labels([("shard", &id.to_string())]), replica.shard.size_bytes() as f64));
    sheet.series("tailwater_shard_bytes", "This node's replica, in files and in memory.", sizes);
}

/// Only Linux has these.
fn read_process(sheet: &mut Sheet) -> Option<()> {
    let (stat, status) = (fs::read_to_string("/proc/self/stat").ok()?, fs::read_to_string("/proc/self/status").ok()?);
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: f64 = user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<_>>()?;
    sheet.value("process_cpu_seconds_total", "User and system time.", ticks / TICKS_PER_SECOND);
    let kibibytes: f64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    sheet.value("process_resident_memory_bytes", "Resident memory.", kibibytes * 1024.0);
    sheet.value("process_open_fds", "Open files and sockets.", fs::read_dir("/proc/self/fd").ok()?.count() as f64);
    Some(())
}
