//! A seeded random mix of the other drills' faults.
//!
//! `TAILWATER_CHAOS_SEED` and `TAILWATER_CHAOS_SECONDS` choose the mix and its length. `--nocapture` shows each
//! fault and the summary.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use tailwater_cluster_tests::{Cluster, Flow, Mongo};

use super::network::flap;
use super::{Drill, Workload};

const ROLES: [&str; 4] = ["all", "all", "all", "worker"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Fault {
    Kill,
    KillCatalogLeader,
    KillCoordinators,
    KillAll,
    Terminate,
    CrashInCommit,
    Freeze,
    Partition,
    OneWayPartition,
    Flap,
    Wipe,
    KillDuringSourceElection,
    KillDuringDrain,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[tokio::test]
async fn a_random_mix_of_faults() {
    let (seed, seconds) = (setting("TAILWATER_CHAOS_SEED", 1), setting("TAILWATER_CHAOS_SECONDS", 40));
    let workload = Workload { source: Mongo::setup().members(3), tables: 2, padding_bytes: 200, seed };
    let drill = Drill::with(Cluster::with_links(&ROLES, &["--replace-after", "10s"]), workload).await;
    let mut random = StdRng::seed_from_u64(seed);
    let (started, mut deck, mut counts) = (Instant::now(), Vec::new(), BTreeMap::<Fault, u32>::new());

    while started.elapsed() < Duration::from_secs(seconds) {
        // Dealt from a deck, so that a short run repeats none.
        if deck.is_empty() {
            deck.extend_from_slice(Fault::value_variants());
            deck.shuffle(&mut random);
        }
        let fault = deck.pop().unwrap();
        let (table, anyone) = (drill.tables.choose(&mut random).unwrap(), random.random_range(0..ROLES.len()));
        let victim = if random.random_ratio(2, 3) { drill.cluster.leader_of(table).await } else { anyone };
        println!("{:6.1} s  {fault:?} at {}", started.elapsed().as_secs_f64(), drill.cluster[victim].name());
        inflict(&drill, fault, victim, &mut random).await;
        drill.cluster.links().heal();
        drill.recover().await;
        *counts.entry(fault).or_default() += 1;
    }

    let (transfers, readings) = drill.finish().await;
    println!("seed {seed}, {} s, {} faults: {counts:?}", started.elapsed().as_secs(), counts.values().sum::<u32>());
    println!("{transfers} transfers; {} queries checked, none wrong; failed: {:?}", readings.checked, readings.failed);
}

async fn inflict(drill: &Drill, fault: Fault, victim: usize, random: &mut StdRng) {
    let (cluster, node) = (&drill.cluster, &drill.cluster[victim]);
    let outage = Duration::from_millis(random.random_range(0..4_000));
    match fault {
        Fault::Kill => node.kill(),
        Fault::KillCatalogLeader => cluster[cluster.catalog_leader().await].kill(),
        Fault::KillCoordinators => cluster.nodes[..3].iter().for_each(|node| node.kill()),
        Fault::KillAll => cluster.nodes.iter().for_each(|node| node.kill()),
        Fault::Terminate => assert!(node.terminate().await.success()),
        Fault::CrashInCommit => {
            let steps = ["log.before_sync", "log.after_sync", "store.before_apply", "store.after_apply"];
            // A leader has a replica, so it is sure to pass these.
            let (failpoint, node) = (steps.choose(random).unwrap(), &cluster[cluster.leader_of(super::TABLE).await]);
            node.kill();
            node.spawn_with_failpoint(failpoint, random.random_range(1..100));
            node.died_at(failpoint).await;
        }
        Fault::Freeze => node.freeze(),
        Fault::Partition => cluster.links().isolate(victim),
        Fault::OneWayPartition => {
            let (flow, outgoing) = (*[Flow::Requests, Flow::Replies].choose(random).unwrap(), random.random());
            for other in drill.others_than(victim) {
                let (caller, callee) = if outgoing { (victim, other) } else { (other, victim) };
                cluster.links().cut(caller, callee, flow);
            }
        }
        Fault::Flap => flap(cluster.links(), victim, 3, random).await,
        Fault::Wipe => node.wipe(),
        Fault::KillDuringSourceElection => {
            node.kill();
            drill.mongo.change_primary().await;
        }
        Fault::KillDuringDrain => {
            node.try_client().await.unwrap().drain(&node.name()).await.unwrap();
            tokio::time::sleep(outage / 4).await;
            cluster[random.random_range(0..ROLES.len())].restart().await;
            cluster.wait_for_node_state(victim, "drained").await;
            node.try_client().await.unwrap().undrain(&node.name()).await.unwrap();
        }
    }
    tokio::time::sleep(outage).await;
    if fault == Fault::Freeze {
        node.thaw();
    }
}
