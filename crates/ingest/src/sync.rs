//! `SYNC`, on the leader of the tables' shard.

use std::time::Duration;

use tailwater_model::{Error, ErrorKind, Result, StreamId, TableId};
use tailwater_store::Activity;

use crate::Replica;

/// How often a waiting `SYNC` makes sure that it is still on the leader.
const LEADER_CHECK: Duration = Duration::from_secs(1);
const SOURCE_RETRY: Duration = Duration::from_millis(200);

impl Replica {
    /// Returns once the tables, which share a source, hold all that it had committed at the call.
    pub async fn sync(&self, tables: &[TableId]) -> Result<()> {
        let mut generations = self.shard.watch_generations();
        self.group.read_barrier().await?;
        let running =
            || tables.iter().map(|table| Ok((*table, self.running_stream(*table)?))).collect::<Result<Vec<_>>>();
        let streams = running()?;
        let watch_for_trouble = async {
            loop {
                let _ = tokio::time::timeout(LEADER_CHECK, generations.changed()).await;
                self.group.read_barrier().await?;
                if running()? != streams {
                    return Err(Error::new(ErrorKind::Unavailable, "the table has another stream now"));
                }
            }
        };
        tokio::select! {
            trouble = watch_for_trouble => trouble,
            synced = self.wait_for_source(&streams) => synced,
        }
    }

    async fn wait_for_source(&self, tables: &[(TableId, Option<StreamId>)]) -> Result<()> {
        let Some(&(first, its_stream)) = tables.first() else { return Ok(()) };
        let target = loop {
            match async { self.context.source(first, its_stream).await?.now().await }.await {
                Err(error) if error.kind == ErrorKind::SourceUnreachable => tokio::time::sleep(SOURCE_RETRY).await,
                other => break other?,
            }
        };
        for &(table, stream) in tables {
            let mut progress = self.progress_of(table).subscribe();
            let synced = progress.wait_for(|progress| {
                let state = self.shard.table(table);
                state.stream == stream
                    && state.position.generation == progress.generation
                    && progress.whole_through >= Some(target)
            });
            synced.await.map_err(|_| Error::new(ErrorKind::Unavailable, "the table's ingestion has stopped"))?;
        }
        Ok(())
    }

    fn running_stream(&self, table: TableId) -> Result<Option<StreamId>> {
        let state = self.shard.table(table);
        let name = || self.context.table_name(table);
        let refused = |why: &str, fix: &str| {
            Err(Error::new(ErrorKind::WrongState, format!("CDC table {} {why}", name()))
                .with_hint(format!("Run ALTER CDC TABLE {} {fix}", name())))
        };
        match &state.activity {
            Activity::Running => Ok(state.stream),
            Activity::Paused => refused("is paused", "RESUME"),
            Activity::Detached => refused("is detached", "ATTACH STREAM with a stream's name, then RESUME"),
            Activity::Dropped => Err(Error::new(ErrorKind::NotFound, "the table was dropped")),
            Activity::Failed(error) => Err(error.clone().context(format!("CDC table {} is in error", name()))),
        }
    }
}
