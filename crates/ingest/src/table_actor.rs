//! The actor that loads one table and then follows its feed, until it fails or is stopped.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tailwater_connectors::Source;
use tailwater_model::{Error, ErrorKind, MirrorId, Result, TableId};
use tailwater_store::Write;
use tokio::sync::watch;

use crate::committer::Committer;
use crate::convoy::Convoy;
use crate::progress::Progress;
use crate::{Replica, writer};

pub(crate) struct TableActor {
    pub replica: Arc<Replica>,
    pub writer: ActorRef<writer::Message>,
    pub table: TableId,
    pub generation: u64,
}

pub(crate) enum Order {
    RunAfter(Duration),
    Reload,
    Fail(Error),
}

/// One run of a table's ingestion.
pub(crate) struct Run {
    pub replica: Arc<Replica>,
    pub table: TableId,
    pub source: Arc<dyn Source>,
    pub committer: Committer,
    pub progress: watch::Sender<Progress>,
}

impl Actor for TableActor {
    type Msg = Order;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Order>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(&self, _: ActorRef<Order>, order: Order, (): &mut ()) -> Result<(), ActorProcessingErr> {
        Ok(self.carry_out(order).await?)
    }
}

impl TableActor {
    async fn carry_out(&self, order: Order) -> Result<()> {
        if let Order::RunAfter(delay) = order
            && !delay.is_zero()
        {
            tokio::time::sleep(delay).await;
        }
        self.replica.group.read_barrier().await?;
        let state = self.replica.shard.table(self.table);
        if state.position.generation != self.generation {
            return Err(Error::new(ErrorKind::Fenced, "the table was told to do something else"));
        }
        let mut committer =
            Committer::new(self.replica.clone(), self.writer.clone(), self.table, state.position.clone());
        match order {
            Order::Fail(error) => {
                // The rest of a consistent mirror goes on, and only a load can bring this table in step again.
                if self.consistent_mirror()?.is_some() {
                    committer.send(Write::NeedLoad).await?;
                }
                return committer.commit(Write::Fail(error)).await;
            }
            Order::Reload => committer.commit(Write::NeedLoad).await?,
            Order::RunAfter(_) => {}
        }
        if !state.staged.is_empty() {
            committer.commit(Write::Abandon).await?;
        }
        let context = &self.replica.context;
        let altered = context.location_changes(state.stream);
        let ingest = async {
            let source = context.source(self.table, state.stream).await?;
            let progress = self.replica.progress_of(self.table);
            let mut run = Run { replica: self.replica.clone(), table: self.table, source, committer, progress };
            run.load(run.committer.state().needs_load).await?;
            match self.consistent_mirror()? {
                Some(mirror) => {
                    Err(Convoy::travel(&self.replica, mirror, (self.table, self.generation), self.writer.clone()).await)
                }
                None => run.follow_until(std::future::pending()).await,
            }
        };
        tokio::select! {
            ended = ingest => ended,
            () = altered => Err(Error::new(ErrorKind::Fenced, "the location was altered")),
        }
    }

    fn consistent_mirror(&self) -> Result<Option<MirrorId>> {
        let catalog = self.replica.context.catalog();
        let table =
            catalog.table_by_id(self.table).ok_or_else(|| Error::new(ErrorKind::Fenced, "the table was dropped"))?;
        Ok(catalog.mirror_of(table).filter(|mirror| mirror.spec.consistent).map(|mirror| mirror.id))
    }
}
