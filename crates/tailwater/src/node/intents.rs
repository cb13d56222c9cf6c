//! Finishing the statements that touch both the catalog and a shard.

use std::collections::BTreeMap;

use futures::future::join_all;
use tailwater_catalog::{Catalog, Command, Decided, IntentsOf, Reply};
use tailwater_consensus::GroupId;
use tailwater_model::{Control, Intent, RequestId, Result, ShardId, SourcePosition, Table, TableId, failpoint};

use super::calls::Call;
use super::member::Member;
use super::routing::PATIENCE;

impl Member {
    /// Proposes a command, and finishes the intents that stand in its way and those that it records.
    pub async fn carry_out(&self, request: Option<RequestId>, command: Command) -> Result<Reply> {
        loop {
            match self.propose(request, command.clone()).await? {
                Reply::Blocked(intents) => self.finish_pending(intents).await?,
                Reply::Intended(intents) => {
                    failpoint::pass("ddl.after_intent");
                    let finished = self.finish_pending(intents).await.map(|()| Reply::Done);
                    return finished
                        .map_err(|error| error.context("the statement is recorded, and takes effect when it can"));
                }
                done => return Ok(done),
            }
        }
    }

    async fn finish_pending(&self, intents: IntentsOf) -> Result<()> {
        let catalog = self.latest_catalog(PATIENCE).await?;
        self.finish_intents(&catalog, catalog.pending(intents)).await
    }

    /// Has the shards decide these tables' intents, and tells the catalog. Any number of nodes may do so at once.
    pub async fn finish_intents(&self, catalog: &Catalog, tables: Vec<&Table>) -> Result<()> {
        let mut by_shard = BTreeMap::<ShardId, Vec<_>>::new();
        for table in tables {
            by_shard.entry(table.shard()).or_default().extend(table.intent.clone().map(|intent| (table.id, intent)));
        }
        let finishing = by_shard.into_iter().map(|(shard, intents)| self.finish_on_shard(catalog, shard, intents));
        join_all(finishing).await.into_iter().collect()
    }

    async fn finish_on_shard(
        &self,
        catalog: &Catalog,
        shard: ShardId,
        mut intents: Vec<(TableId, Intent)>,
    ) -> Result<()> {
        for (_, intent) in &mut intents {
            if let Control::Attach { stream, position } = &mut intent.control
                && let Some(stream) = catalog.stream_by_id(*stream)
                && let Some(consumed) = self.take_stream(stream).await?
            {
                *position = consumed;
            }
        }
        let call = Call::Control { shard, intents: intents.clone() };
        let positions: Vec<Option<SourcePosition>> = self.call_leader(GroupId::Shard(shard), call, PATIENCE).await?;
        failpoint::pass("ddl.after_shard");
        let decided = intents.into_iter().zip(positions).map(|((table, Intent { number, control }), position)| {
            Decided { table, number, position: position.filter(|_| matches!(control, Control::Detach | Control::Drop)) }
        });
        self.propose(None, Command::FinishIntents(decided.collect())).await.map(drop)
    }
}
