//! Reading and changing the catalog from any node.
//!
//! Every node is a member of the catalog's group: coordinators vote and the others learn. So each has a copy, which
//! is up to date once it has applied the leader's read index.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tailwater_catalog::{Catalog, Command, Reply, Request};
use tailwater_consensus::GroupId;
use tailwater_model::{Error, ErrorKind, RequestId, Result};

use super::calls::Call;
use super::member::Member;
use super::routing::PATIENCE;

/// A statement waits this long for the coordinators before it goes on with this node's copy.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(1);
/// A node that has just started has heard from no leader yet, and its copy may be old. It waits this long for one.
const START_GRACE: Duration = Duration::from_secs(3);
const JOIN_TIMEOUT: Duration = Duration::from_secs(15);

impl Member {
    /// The catalog, with every change that was acknowledged before the call.
    pub async fn latest_catalog(&self, patience: Duration) -> Result<Arc<Catalog>> {
        let refresh = async {
            let index = self.call_leader(GroupId::Catalog, Call::ReadIndex, patience).await?;
            self.consensus.wait_for_group(GroupId::Catalog).await.wait_until_applied(index).await
        };
        let late = |_| Error::new(ErrorKind::Unavailable, "the coordinators do not answer");
        tokio::time::timeout(patience, refresh).await.map_err(late)??;
        Ok(self.catalog.current())
    }

    /// The latest catalog if the coordinators answer, and otherwise this node's copy.
    pub async fn catalog_for_statement(&self) -> Result<Arc<Catalog>> {
        tokio::time::timeout(JOIN_TIMEOUT, self.joined.cancelled()).await.map_err(|_| {
            Error::new(ErrorKind::Unavailable, "this node has not joined a cluster yet").with_hint(
                "A new cluster forms once every node in --peers is up. The node's log says what it waits for",
            )
        })?;
        let grace = START_GRACE.saturating_sub(self.started.elapsed());
        let has_leader =
            self.consensus.group(GroupId::Catalog).is_some_and(|group| group.live_leader(REFRESH_TIMEOUT).is_some());
        if has_leader || !grace.is_zero() {
            let _ = self.latest_catalog(grace.max(REFRESH_TIMEOUT)).await;
        }
        Ok(self.catalog.current())
    }

    pub async fn propose(&self, id: Option<RequestId>, command: Command) -> Result<Reply> {
        let call = Call::Propose(Box::new(Request { id, command }));
        let (index, reply): (u64, Result<Reply>) = self.call_leader(GroupId::Catalog, call, PATIENCE).await?;
        // So that the next statement here sees it, even if the coordinators are gone by then.
        if let Some(group) = self.consensus.group(GroupId::Catalog) {
            let _ = tokio::time::timeout(REFRESH_TIMEOUT, group.wait_until_applied(index)).await;
        }
        reply
    }

    /// Keeps this node's addresses and connection pools in line with the catalog.
    pub async fn follow_catalog(&self) -> Infallible {
        let (mut changes, mut before) = (self.catalog.watch(), Arc::new(Catalog::default()));
        loop {
            let catalog = changes.borrow_and_update().clone();
            for node in catalog.nodes() {
                let id = node.peer.id;
                // What a node said of itself is newer than an entry that has not changed.
                let moved = before.node(id).is_some_and(|known| known.peer != node.peer);
                if moved || self.peers.peer(id).is_err() {
                    self.peers.learn(id, &node.peer.address);
                }
            }
            if !catalog.locations().eq(before.locations()) {
                self.ingest.note_locations_changed();
            }
            if catalog.node(self.id()).is_some() {
                self.joined.cancel();
            }
            before = catalog;
            let _ = changes.changed().await;
        }
    }
}
