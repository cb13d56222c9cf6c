//! The actor that keeps a replica's other actors in line with its leadership and its tables' states.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tailwater_model::{Error, ErrorKind, TableId};
use tailwater_store::Activity;

use crate::progress::Progress;
use crate::table_actor::{Order, TableActor};
use crate::writer::{self, Writer};
use crate::{Attempts, Recovery, Replica};

pub(crate) struct Supervisor(pub Arc<Replica>);

/// Something may have changed. The sender waits for the reply, so the mailbox holds one at most.
pub(crate) struct Reconcile(RpcReplyPort<()>);

type Outcome<T = ()> = Result<T, ActorProcessingErr>;

#[derive(Default)]
pub(crate) struct Children {
    writer: Option<ActorRef<writer::Message>>,
    tables: HashMap<TableId, Child>,
    tables_by_actor: HashMap<ActorId, TableId>,
}

struct Child {
    actor: ActorRef<Order>,
    generation: u64,
    attempts: Attempts,
}

impl Actor for Supervisor {
    type Msg = Reconcile;
    type State = Children;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<Reconcile>, (): ()) -> Outcome<Children> {
        let (mut leader, mut generations) = (self.0.group.watch_leader(), self.0.shard.watch_generations());
        let mut stopped = self.0.stopped.subscribe();
        tokio::spawn(async move {
            while me.call(Reconcile, None).await.is_ok() {
                tokio::select! {
                    Ok(()) = leader.changed() => {}
                    Ok(()) = generations.changed() => {}
                    _ = stopped.changed() => return me.kill(),
                }
            }
        });
        Ok(Children::default())
    }

    async fn handle(&self, me: ActorRef<Reconcile>, Reconcile(done): Reconcile, children: &mut Children) -> Outcome {
        self.reconcile(&me, children).await?;
        let _ = done.send(());
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<Reconcile>,
        event: SupervisionEvent,
        children: &mut Children,
    ) -> Outcome {
        let SupervisionEvent::ActorFailed(actor, cause) = event else { return Ok(()) };
        let error = cause
            .downcast::<Error>()
            .map_or_else(|panic| Error::new(ErrorKind::Internal, panic.to_string()), |error| *error);
        if let Some(table) = children.tables_by_actor.remove(&actor.get_id()) {
            self.recover(&me, children, table, error).await
        } else if children.writer.as_ref().is_some_and(|writer| writer.get_id() == actor.get_id()) {
            tracing::error!(shard = %self.0.shard.id(), %error, "the writer failed");
            children.stop_all();
            self.reconcile(&me, children).await
        } else {
            Ok(())
        }
    }
}

impl Supervisor {
    async fn reconcile(&self, me: &ActorRef<Reconcile>, children: &mut Children) -> Outcome {
        if !self.0.group.is_leader() {
            children.stop_all();
            self.0.progress.lock().clear();
            return Ok(());
        }
        let tables = self.0.shard.tables();
        let wanted = |table: &TableId| {
            tables.get(table).filter(|state| state.activity == Activity::Running).map(|state| state.position.generation)
        };
        for (_, child) in children.tables.extract_if(|table, child| wanted(table) != Some(child.generation)) {
            children.tables_by_actor.remove(&child.actor.get_id());
            child.actor.kill();
        }
        self.0.progress.lock().retain(|table, _| wanted(table).is_some());
        for (table, generation) in tables.keys().filter_map(|table| Some((*table, wanted(table)?))) {
            if !children.tables.contains_key(&table) {
                self.0.progress_of(table).send_replace(Progress { generation, ..Progress::default() });
                self.start(me, children, table, generation, Attempts::default(), Order::RunAfter(Duration::ZERO))
                    .await?;
            }
        }
        Ok(())
    }

    async fn recover(
        &self,
        me: &ActorRef<Reconcile>,
        children: &mut Children,
        table: TableId,
        error: Error,
    ) -> Outcome {
        let Some(Child { generation, mut attempts, .. }) = children.tables.remove(&table) else { return Ok(()) };
        let catalog = self.0.context.catalog();
        let definition = catalog.table_by_id(table);
        let name = self.0.context.table_name(table);
        let on_history_lost = definition.map(|table| table.on_history_lost).unwrap_or_default();
        let order = match attempts.after(error.kind, &self.0.shard.table(table), on_history_lost) {
            Recovery::Restart(delay) => {
                tracing::debug!(table = name, %error, "restarting ingestion");
                Order::RunAfter(delay)
            }
            Recovery::Retry(delay) => {
                tracing::warn!(table = name, %error, "ingestion will retry");
                self.0.progress_of(table).send_modify(|progress| progress.retrying = Some(error));
                Order::RunAfter(delay)
            }
            Recovery::Reload => {
                tracing::warn!(table = name, cause = error.message, "reloading");
                self.0.progress_of(table).send_modify(|progress| progress.retrying = Some(error));
                Order::Reload
            }
            Recovery::Fail => {
                tracing::error!(table = name, %error, "ingestion has stopped");
                Order::Fail(error)
            }
        };
        self.start(me, children, table, generation, attempts, order).await
    }

    async fn start(
        &self,
        me: &ActorRef<Reconcile>,
        children: &mut Children,
        table: TableId,
        generation: u64,
        attempts: Attempts,
        order: Order,
    ) -> Outcome {
        let writer = match &children.writer {
            Some(writer) => writer.clone(),
            None => children.writer.insert(me.spawn_linked(None, Writer(self.0.clone()), ()).await?.0).clone(),
        };
        let (actor, _) =
            me.spawn_linked(None, TableActor { replica: self.0.clone(), writer, table, generation }, ()).await?;
        actor.cast(order).map_err(|_| "a new actor has already stopped")?;
        children.tables_by_actor.insert(actor.get_id(), table);
        children.tables.insert(table, Child { actor, generation, attempts });
        Ok(())
    }
}

impl Children {
    fn stop_all(&mut self) {
        let Self { writer, tables, .. } = std::mem::take(self);
        tables.into_values().for_each(|child| child.actor.kill());
        writer.into_iter().for_each(|writer| writer.kill());
    }
}
