//! `tailwater cluster drain`, `undrain` and `remove`.

use std::time::Duration;

use tailwater_catalog::{Catalog, Command, Duty, NodeRecord};
use tailwater_model::{Error, ErrorKind, Result};
use tokio::time::{Instant, sleep};

use super::member::Member;
use super::routing::PATIENCE;

const POLL: Duration = Duration::from_millis(100);

impl Member {
    pub async fn drain(&self, name: &str, keep_replicas: bool) -> Result<()> {
        self.set_duty(name, if keep_replicas { Duty::Follow } else { Duty::Drain }).await?;
        let mut moving_at = Instant::now();
        loop {
            let catalog = self.latest_catalog(PATIENCE).await?;
            let (node, survey) = (find(&catalog, name)?, self.survey(&catalog).await);
            let mut unsettled =
                catalog.shards().filter(|(_, placement)| !placement.settled && placement.is_hosted_by(node.peer.id));
            if survey.is_drained(&catalog, node) {
                return Ok(());
            } else if node.duty == Duty::Full {
                return Err(Error::new(ErrorKind::Cancelled, format!("{name} was undrained meanwhile")));
            } else if unsettled.any(|(shard, placement)| {
                survey.shard(shard).is_some() && placement.replicas.iter().all(|id| survey.0.contains_key(id))
            }) {
                moving_at = Instant::now();
            } else if moving_at.elapsed() > PATIENCE {
                return Err(Error::new(
                    ErrorKind::WrongState,
                    format!("{name} holds something that no node can take now"),
                )
                .with_hint(
                    "Start or remove the nodes that are down. The drain goes on by itself until `cluster undrain`",
                ));
            }
            sleep(POLL).await;
        }
    }

    pub async fn undrain(&self, name: &str) -> Result<()> {
        self.set_duty(name, Duty::Full).await
    }

    async fn set_duty(&self, name: &str, duty: Duty) -> Result<()> {
        let node = find(&*self.latest_catalog(PATIENCE).await?, name)?.peer.id;
        self.propose(None, Command::SetDuty { node, duty }).await.map(drop)
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        let catalog = self.latest_catalog(PATIENCE).await?;
        let (node, survey) = (find(&catalog, name)?, self.survey(&catalog).await);
        let id = node.peer.id;
        let still_needed = node.duty != Duty::Drain
            || !survey.is_drained(&catalog, node)
            || survey.0.get(&id).is_some_and(|report| report.catalog_voters.is_some());
        if survey.0.contains_key(&id) && still_needed {
            return Err(Error::new(ErrorKind::WrongState, format!("{name} is up and in service"))
                .with_hint(format!("Run `tailwater cluster drain {name}` first, or stop it")));
        }
        // A removed node can never come back, and this shard may need it to.
        let stranded =
            catalog.shards().find(|(shard, placement)| placement.is_hosted_by(id) && survey.shard(*shard).is_none());
        if let Some((shard, _)) = stranded {
            return Err(Error::new(
                ErrorKind::WrongState,
                format!("shard {shard} has no leader, and {name} has a replica of it"),
            )
            .with_hint("Start enough of its replicas for a majority, then remove the node"));
        }
        self.propose(None, Command::RemoveNode(id)).await.map(drop)
    }
}

/// A node goes by its address or its id.
fn find<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a NodeRecord> {
    let found = catalog.nodes().find(|node| node.peer.address == name || node.peer.id.to_string() == name);
    found.ok_or_else(|| {
        let names: Vec<_> = catalog.nodes().map(|node| node.peer.address.as_str()).collect();
        Error::new(ErrorKind::NotFound, format!("the cluster has no node {name}"))
            .with_hint(format!("It has {}", names.join(", ")))
    })
}
