//! How long new writes stay out of sight when a shard's leader goes.

use std::cell::Cell;
use std::ops::RangeFrom;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tailwater_cluster_tests::{PATIENCE, eventually, insert_orders, order_id};

use crate::deployment::{Deployment, Lookup};
use crate::report::{Report, percentile};
use crate::source::{Source, TABLE};

const PRELOADED: u64 = 20_000;
const LOOKUP_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Kill,
    Terminate,
    Drain,
}

pub async fn run(fault: Fault, report: &mut Report) {
    let (name, trials) = match fault {
        Fault::Kill => ("SIGKILL", 20),
        Fault::Terminate => ("SIGTERM", 10),
        Fault::Drain => ("Drain", 10),
    };
    let mut source = Source::start(0).await;
    source.fill(PRELOADED).await;
    // A drained node's replica needs somewhere to go.
    let deployment = Deployment::following(if fault == Fault::Drain { 4 } else { 3 }, &source).await;
    let (mut pauses, mut numbers) = (Vec::new(), PRELOADED..);
    for _ in 0..trials {
        let pause = trial(fault, &deployment, &source, &mut numbers).await;
        eprintln!("  {name}: {pause:.2?}");
        pauses.push(pause);
    }
    deployment.check(&source).await;

    let (median, worst) = (percentile(&mut pauses, 50).as_secs_f64(), percentile(&mut pauses, 100).as_secs_f64());
    let (target, met) = match fault {
        Fault::Kill => ("median 2 s, worst under 4 s", median <= 2.0 && worst < 4.0),
        _ => ("0.5 s", worst <= 0.5),
    };
    let figure = format!("median {median:.2} s, worst of {trials} {worst:.2} s");
    report.target(&format!("{name} of the leader → a new write is visible"), &figure, target, Some(met));
}

/// Writes one order after another, from the fault until a write has gone through the new leader, and returns the
/// longest wait for one. Timing only the first would miss a handover that the old leader outlives by a few writes.
async fn trial(fault: Fault, deployment: &Deployment, source: &Source, numbers: &mut RangeFrom<u64>) -> Duration {
    let cluster = &deployment.cluster;
    let leader = cluster.leader_of(TABLE).await;
    let (name, witness) = (cluster[leader].name(), (leader + 1) % cluster.nodes.len());
    let (lookup, client) = (Lookup::prepare(&cluster[witness]).await, deployment.client(witness).await);
    let sql = cluster[witness].sql().await;

    let (mut since, moved) = (Instant::now(), Cell::new(false));
    let inflict = async {
        match fault {
            Fault::Kill => cluster[leader].kill(),
            Fault::Terminate => assert!(cluster[leader].terminate().await.success(), "SIGTERM is a clean exit"),
            Fault::Drain => client.drain(&name).await.expect("a drain"),
        }
        eventually("another leader", async || {
            ensure!(sql.try_ingest::<String>(TABLE, "worker").await? != name, "it is still {name}");
            Ok(())
        })
        .await;
        moved.set(true);
    };
    let probe = async {
        let mut longest = Duration::ZERO;
        for number in numbers {
            let last = moved.get();
            insert_orders(&source.orders, number..number + 1).await;
            while let answer @ (Ok(false) | Err(_)) = lookup.finds(order_id(number)).await {
                assert!(since.elapsed() < PATIENCE, "order {number} never became visible: {answer:?}");
                tokio::time::sleep(LOOKUP_PAUSE).await;
            }
            longest = longest.max(std::mem::replace(&mut since, Instant::now()).elapsed());
            if last {
                break;
            }
        }
        longest
    };
    let ((), longest) = tokio::join!(biased; inflict, probe);

    if fault == Fault::Drain {
        client.undrain(&name).await.expect("an undrain");
    }
    cluster.start().await;
    deployment.settled().await;
    source.settle(&deployment.processes()).await;
    longest
}
