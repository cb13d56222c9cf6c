//! Creating a cluster, joining one, and staying on its list of nodes.
//!
//! A cluster is created only when every listed peer answers as empty, and then only by the one with the lowest id.
//! So a node that lost its disk joins the cluster that its peers remember, or waits for them.

use std::time::Duration;

use futures::future::join_all;
use tailwater_catalog::{Command, Duty, NodeRecord};
use tailwater_consensus::Group;
use tailwater_model::{ClusterId, Error, ErrorKind, Result};
use tokio::time::{Instant, sleep};

use super::calls::Hello;
use super::data_dir::Founding;
use super::member::Member;

const POLL: Duration = Duration::from_millis(100);
const COMPLAIN_EVERY: Duration = Duration::from_secs(5);
/// How long the other founders let the first try to lead before they stand themselves.
pub const FOUNDER_HEAD_START: Duration = Duration::from_secs(1);

impl Member {
    pub async fn find_cluster(&self) -> Result<Founding> {
        let mut complain_at = Instant::now() + Duration::from_secs(1);
        loop {
            if let Some(founding) = self.data_dir.founding() {
                self.peers.enter_cluster(founding.cluster);
                return Ok(founding);
            }
            let (answers, silent) = self.greet_seeds().await;
            if let Some(founding) = self.choose_founding(answers, silent.is_empty())? {
                tracing::info!(cluster = %founding.cluster, node = %self.id(), "entering a cluster");
                self.data_dir.record_founding(founding)?;
                continue;
            }
            if Instant::now() >= complain_at {
                silent.iter().for_each(|(peer, error)| tracing::warn!(peer, %error, "waiting for a peer"));
                complain_at = Instant::now() + COMPLAIN_EVERY;
            }
            sleep(POLL).await;
        }
    }

    async fn greet_seeds(&self) -> (Vec<Hello>, Vec<(&str, Error)>) {
        let (mut answers, mut silent) = (Vec::new(), Vec::new());
        for (seed, answer) in self.seeds.iter().zip(join_all(self.seeds.iter().map(|seed| self.hello(seed))).await) {
            match answer {
                Ok(hello) => {
                    self.peers.learn(hello.node.peer.id, &hello.node.peer.address);
                    answers.push(hello);
                }
                Err(error) => silent.push((seed.as_str(), error)),
            }
        }
        (answers, silent)
    }

    fn choose_founding(&self, answers: Vec<Hello>, all_answered: bool) -> Result<Option<Founding>> {
        let mut existing = answers.iter().filter_map(|hello| hello.founding.as_ref());
        if let Some(founding) = existing.next() {
            if existing.any(|other| other.cluster != founding.cluster) {
                return Err(Error::new(ErrorKind::Invalid, "the nodes in --peers belong to different clusters")
                    .with_hint("List the coordinators of one cluster"));
            }
            return Ok(Some(founding.clone()));
        }
        let mut founders: Vec<_> = answers.into_iter().map(|hello| hello.node).collect();
        if self.seeds.is_empty() {
            founders.push(self.record.clone());
        }
        founders.sort_by_key(|node| node.peer.id);
        founders.dedup_by_key(|node| node.peer.id);
        if founders.iter().any(|node| node.peer.id == self.id()) && !self.record.role.coordinates() {
            return Err(Error::new(ErrorKind::Invalid, "a node with --role worker cannot start a cluster")
                .with_hint("Give it --peers with the coordinators' addresses, and not its own"));
        }
        let creates = all_answered
            && founders.iter().all(|node| node.role.coordinates())
            && founders.first().is_some_and(|first| first.peer.id == self.id());
        Ok(creates.then(|| Founding { cluster: ClusterId::random(), spec: self.spec, founders }))
    }

    /// Registers this node when the catalog lacks it or has it wrong, and ends if it has been removed.
    pub async fn stay_registered(&self, catalog_group: &Group, founding: &Founding) -> Error {
        let founders = founding.founders.iter().map(|node| node.peer.id).collect();
        let is_first = founding.founders.first().is_some_and(|first| first.peer.id == self.id());
        let stand_at = Instant::now() + if is_first { Duration::ZERO } else { FOUNDER_HEAD_START };
        let stand = async {
            tokio::time::sleep_until(stand_at).await;
            catalog_group.found(&founders).await;
            std::future::pending().await
        };
        let register = async {
            let mut heard_at = None::<Instant>;
            loop {
                if self.local_leader(catalog_group.id()).is_some() {
                    heard_at = Some(Instant::now());
                }
                // The leader falls silent towards a node that has been removed.
                let in_touch = heard_at.is_some_and(|heard| heard.elapsed() < COMPLAIN_EVERY);
                if !in_touch && let Err(error) = self.check_seeds(founding.cluster).await {
                    return error;
                }
                if !in_touch || !self.is_registered() {
                    match self.propose(None, Command::Register(self.record.clone())).await {
                        Ok(_) => heard_at = Some(Instant::now()),
                        Err(error) if error.kind == ErrorKind::WrongState => return error,
                        Err(error) if error.is_transient() => tracing::debug!(%error, "cannot register yet"),
                        Err(error) => {
                            tracing::warn!(%error, "cannot register");
                            sleep(COMPLAIN_EVERY).await;
                        }
                    }
                }
                sleep(2 * POLL).await;
            }
        };
        tokio::select! {
            biased;
            never = stand => never,
            error = register => error,
        }
    }

    fn is_registered(&self) -> bool {
        let catalog = self.catalog.current();
        catalog.node(self.id()).is_some_and(|known| NodeRecord { duty: Duty::Full, ..known.clone() } == self.record)
    }

    /// Learns where the seeds are, and refuses to go on if all of them are in another cluster.
    async fn check_seeds(&self, cluster: ClusterId) -> Result<()> {
        let (answers, silent) = self.greet_seeds().await;
        let is_foreign = |hello: &&Hello| hello.founding.as_ref().is_some_and(|other| other.cluster != cluster);
        let foreign: Vec<_> = answers.iter().filter(is_foreign).map(|hello| hello.node.peer.address.as_str()).collect();
        if foreign.is_empty() {
            return Ok(());
        }
        let message =
            format!("this node's data is of cluster {cluster}, and {} is in another cluster", foreign.join(", "));
        let error = Error::new(ErrorKind::Invalid, message)
            .with_hint("Correct --peers, or start with an empty --data-dir to join that one");
        if silent.is_empty() && foreign.len() == answers.len() {
            return Err(error);
        }
        tracing::warn!(%error, "a peer is refused");
        Ok(())
    }
}
