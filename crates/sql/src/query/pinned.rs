//! One snapshot of each shard that a query reads.

use std::collections::{BTreeMap, HashMap};

use futures::FutureExt;
use futures::future::{select_all, try_join_all};
use tailwater_model::{Peer, Result, ShardId, TableId};

use super::{Rows, fail_on};
use crate::Engine;
use crate::peer::{Keeper, PinnedTable, TASKS_PER_SCAN};

pub(super) type TablesByShard = BTreeMap<ShardId, Vec<TableId>>;

pub(super) struct Pinned {
    pub tables: HashMap<TableId, PinnedTable>,
    keepers: Vec<Keeper>,
}

impl Pinned {
    /// This node must lead all the shards.
    pub async fn here(engine: &Engine, shards: &TablesByShard) -> Result<Self> {
        let pinned = try_join_all(shards.iter().map(|(&shard, tables)| engine.node.pin(shard, tables))).await?;
        Ok(Self { tables: pinned.into_iter().flatten().collect(), keepers: Vec::new() })
    }

    pub async fn leased(engine: &Engine, shards: &TablesByShard, leaders: Vec<Peer>) -> Result<Self> {
        let (node, parts) =
            (&engine.node, engine.planner.distributed.state.config().target_partitions() * TASKS_PER_SCAN);
        let leasing =
            shards.iter().zip(leaders).map(|((&shard, tables), leader)| node.lease(leader, shard, tables, parts));
        let (pinned, keepers): (Vec<_>, Vec<_>) = try_join_all(leasing).await?.into_iter().unzip();
        Ok(Self { tables: pinned.into_iter().flatten().collect(), keepers })
    }

    /// The rows then own the leases, and fail as soon as a node that keeps one falls silent.
    pub fn guard(self, rows: Rows) -> Rows {
        if self.keepers.is_empty() { rows } else { fail_on(rows, select_all(self.keepers).map(|(error, ..)| error)) }
    }
}
