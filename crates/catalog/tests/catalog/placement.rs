use std::collections::BTreeMap;

use rand::prelude::*;
use tailwater_catalog::placement::{Health, Observations, ShardLoad, catalog_voters, plan};
use tailwater_catalog::{Catalog, Command, Duty};
use tailwater_model::NodeId;

use crate::{cluster, create_table, ids, node, run};

/// A cluster in which every move succeeds at once.
struct Simulation {
    catalog: Catalog,
    health: BTreeMap<NodeId, Health>,
    /// How far the measured load of a shard strays from 500 changes a second.
    noise: f64,
    random: StdRng,
}

impl Simulation {
    fn new(nodes: u64, tables: usize, seed: u64) -> Self {
        let mut catalog = cluster(nodes);
        (0..tables).for_each(|table| _ = run(&mut catalog, create_table(&format!("t{table}"), &[])).unwrap());
        Self { catalog, health: BTreeMap::new(), noise: 0.0, random: StdRng::seed_from_u64(seed) }
    }

    fn observe(&mut self) -> Observations {
        let health = |id| self.health.get(&id).copied().unwrap_or(Health::Steady);
        let nodes: BTreeMap<_, _> = self.catalog.nodes().map(|node| (node.peer.id, health(node.peer.id))).collect();
        let is_up = |id: &NodeId| nodes.get(id).is_some_and(|health| *health <= Health::Fresh);
        let shards = self.catalog.shards().filter_map(|(shard, placement)| {
            let up: Vec<_> = placement.replicas.iter().copied().filter(is_up).collect();
            let leader = Some(placement.leader).filter(is_up).or(up.first().copied())?;
            let changes_per_second = 500.0 * (1.0 + self.noise * self.random.random_range(-1.0..1.0));
            (2 * up.len() > placement.replicas.len()).then_some((shard, ShardLoad { leader, changes_per_second }))
        });
        Observations { shards: shards.collect(), nodes }
    }

    /// Returns how many moves it took to come to rest.
    fn settle(&mut self) -> usize {
        let mut moves = 0;
        for _ in 0..100 {
            for (shard, placement) in self.catalog.clone().shards() {
                run(&mut self.catalog, Command::Settle { shard, version: placement.version }).unwrap();
            }
            let seen = self.observe();
            let planned = plan(&self.catalog, &seen);
            if planned.is_empty() {
                return moves;
            }
            moves += planned.len();
            planned.into_iter().for_each(|one| _ = run(&mut self.catalog, Command::Move(one)).unwrap());
        }
        panic!("placement does not come to rest");
    }

    fn held_by(&self, id: u64) -> usize {
        self.catalog.shards().filter(|(_, placement)| placement.replicas.contains(&NodeId(id))).count()
    }

    fn tables_led_by(&self, id: u64) -> u64 {
        self.catalog.shards().filter(|(_, shard)| shard.leader == NodeId(id)).map(|(_, shard)| shard.tables).sum()
    }

    fn add(&mut self, id: u64) {
        run(&mut self.catalog, Command::Register(node(id))).unwrap();
    }
}

#[test]
fn doubling_the_workers_nearly_halves_the_busiest_and_noise_moves_nothing() {
    let mut cluster = Simulation::new(3, 60, 0);
    assert_eq!(cluster.settle(), 0);
    let busiest_of_three = (1..=3).map(|id| cluster.tables_led_by(id)).max().unwrap();
    (4..=6).for_each(|id| cluster.add(id));
    cluster.settle();
    assert!((1..=6).all(|id| cluster.held_by(id) == 8));
    let led: Vec<_> = (1..=6).map(|id| cluster.tables_led_by(id)).collect();
    assert!(led.iter().all(|tables| tables * 18 <= busiest_of_three * 10), "{led:?} from {busiest_of_three}");
    cluster.noise = 0.2;
    assert_eq!((0..200).map(|_| cluster.settle()).sum::<usize>(), 0);
}

#[test]
fn a_node_that_is_down_keeps_its_replicas_until_it_is_gone_and_there_is_a_spare() {
    let mut cluster = Simulation::new(3, 4, 0);
    cluster.health.insert(NodeId(1), Health::Gone);
    cluster.settle();
    assert_eq!(cluster.held_by(1), 4);
    cluster.add(4);
    cluster.health.extend([(NodeId(1), Health::Down), (NodeId(4), Health::Fresh)]);
    assert_eq!(cluster.settle(), 0);
    cluster.health.insert(NodeId(1), Health::Gone);
    cluster.settle();
    assert_eq!((cluster.held_by(1), cluster.held_by(4)), (0, 4));
}

#[test]
fn any_run_of_joins_drains_and_removals_ends_even_and_fully_replicated() {
    for seed in 0..100 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut cluster = Simulation::new(random.random_range(1..5), random.random_range(1..40), seed);
        for step in 10..20 {
            let nodes: Vec<_> = cluster.catalog.nodes().cloned().collect();
            let chosen = nodes.choose(random).unwrap();
            let id = chosen.peer.id;
            let command = match random.random_range(0..4) {
                0 => Command::Register(node(step)),
                1 if chosen.duty == Duty::Drain => Command::RemoveNode(id),
                _ => Command::SetDuty { node: id, duty: *[Duty::Full, Duty::Drain].choose(random).unwrap() },
            };
            // Draining the last worker is refused.
            let _ = run(&mut cluster.catalog, command);
            cluster.settle();

            let workers: Vec<_> =
                cluster.catalog.nodes().filter(|node| node.duty == Duty::Full).map(|node| node.peer.id).collect();
            for (_, placement) in cluster.catalog.shards() {
                assert_eq!(placement.replicas.len(), workers.len().min(3), "seed {seed}");
                assert!(placement.replicas.iter().all(|replica| workers.contains(replica)), "seed {seed}");
                assert!(placement.replicas.contains(&placement.leader), "seed {seed}");
            }
            let held = || workers.iter().map(|worker| cluster.held_by(worker.0));
            assert!(held().max().unwrap() <= held().min().unwrap() + 1, "seed {seed}");
        }
    }
}

#[test]
fn the_catalog_keeps_a_dead_voter_until_another_can_take_its_place() {
    let mut cluster = Simulation::new(3, 0, 0);
    cluster.health.insert(NodeId(1), Health::Gone);
    let seen = cluster.observe();
    assert_eq!(catalog_voters(&cluster.catalog, &seen, &ids(&[1, 2, 3])), ids(&[1, 2, 3]));
    cluster.add(4);
    let seen = cluster.observe();
    assert_eq!(catalog_voters(&cluster.catalog, &seen, &ids(&[1, 2, 3])), ids(&[2, 3, 4]));
    (5..10).for_each(|id| cluster.add(id));
    let seen = cluster.observe();
    assert_eq!(catalog_voters(&cluster.catalog, &seen, &ids(&[7, 8, 9])), ids(&[2, 3, 7, 8, 9]));
}
