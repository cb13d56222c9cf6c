use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use tailwater_consensus::{Machine, SnapshotFiles, blocking};
use tailwater_model::{Result, ShardId, TableId, codec, failpoint};
use tokio::sync::watch;

use crate::database::Family;
use crate::entry_writer::EntryWriter;
use crate::replica::{self, Export};
use crate::transition::Effect;
use crate::{Command, Operation, Outcome, ShardView, TableState, keys};

pub type Tables = imbl::OrdMap<TableId, Arc<TableState>>;

/// This node's replica of one shard.
pub struct Shard {
    id: ShardId,
    /// Held for writing while an entry is applied, so that views are taken only between entries.
    gate: RwLock<()>,
    family: Mutex<Arc<Family>>,
    /// Changed with every entry, but signalled only when a generation is raised.
    tables: watch::Sender<Tables>,
}

impl Shard {
    pub(crate) fn open(family: Family) -> Result<Arc<Self>> {
        let family = Arc::new(family);
        let tables = watch::Sender::new(read_tables(&family)?);
        Ok(Arc::new(Self { id: family.shard, gate: RwLock::default(), family: Mutex::new(family), tables }))
    }

    pub fn id(&self) -> ShardId {
        self.id
    }

    pub fn tables(&self) -> Tables {
        self.tables.borrow().clone()
    }

    pub fn table(&self, table: TableId) -> Arc<TableState> {
        self.tables.borrow().get(&table).cloned().unwrap_or_default()
    }

    /// Signals when a table is started, stopped or told to do something else.
    pub fn watch_generations(&self) -> watch::Receiver<Tables> {
        self.tables.subscribe()
    }

    /// What this replica holds now. After a restart that is right only once a read barrier has passed.
    pub async fn view(self: &Arc<Self>) -> Result<ShardView> {
        if let Some(view) = self.try_view() {
            return Ok(view);
        }
        let shard = self.clone();
        blocking(move || Ok(shard.view_blocking())).await
    }

    fn try_view(&self) -> Option<ShardView> {
        self.gate.try_read().map(|_between_entries| ShardView::new(self.family(), self.tables()))
    }

    pub fn view_blocking(&self) -> ShardView {
        let _between_entries = self.gate.read();
        ShardView::new(self.family(), self.tables())
    }

    /// On disk and in memory.
    pub fn size_bytes(&self) -> u64 {
        self.family().size_bytes()
    }

    fn family(&self) -> Arc<Family> {
        self.family.lock().clone()
    }

    pub fn delete(&self) -> Result<()> {
        let _no_entry = self.gate.write();
        self.family().delete()
    }
}

impl Machine for Shard {
    fn progress(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.family().get(&keys::PROGRESS)?.map(|progress| progress.to_vec()))
    }

    fn apply(&self, entry: Option<&[u8]>, progress: &[u8]) -> Result<Bytes> {
        let commands: Vec<Command> = entry.map(codec::decode).transpose()?.unwrap_or_default();
        let size_bytes = commands.iter().map(Command::size_bytes).sum();
        let (_no_views, family) = (self.gate.write(), self.family());
        let mut writer = EntryWriter::new(&family, size_bytes);
        let (mut tables, mut generation_raised) = (self.tables(), false);
        let mut outcomes = Vec::<Outcome>::with_capacity(commands.len());
        for command in commands {
            let decided = match decide(command, &tables) {
                Ok(decision) => decision,
                Err(refusal) => {
                    outcomes.push(Err(refusal));
                    continue;
                }
            };
            outcomes.push(Ok(decided.last().map(|(_, state, _)| state.position.clone()).unwrap_or_default()));
            for (table, state, effects) in decided {
                writer.carry_out(table, &state, effects)?;
                let generation = state.position.generation;
                generation_raised |= tables.insert(table, state).unwrap_or_default().position.generation != generation;
            }
        }
        failpoint::pass("store.before_apply");
        writer.finish(progress)?;
        failpoint::pass("store.after_apply");
        self.tables.send_if_modified(|published| {
            *published = tables;
            generation_raised
        });
        Ok(codec::encode(&outcomes).into())
    }

    fn flush(&self) -> Result<()> {
        let family = self.family();
        // An install may drop the column family meanwhile; it leaves a later state durable.
        family.flush().or_else(|error| if Arc::ptr_eq(&family, &self.family()) { Err(error) } else { Ok(()) })
    }

    fn export(&self) -> Result<Box<dyn SnapshotFiles>> {
        Ok(Box::new(Export::new(self.view_blocking())))
    }

    fn install(&self, files: &mut dyn SnapshotFiles, progress: &[u8]) -> Result<()> {
        let old = self.family();
        let new = Arc::new(replica::build_successor(&old, files, progress)?);
        let tables = read_tables(&new)?;
        let _no_views = self.gate.write();
        *self.family.lock() = new;
        self.tables.send_replace(tables);
        old.delete()
    }
}

type Step = (TableId, Arc<TableState>, Vec<Effect>);

/// The states and writes that a command leads to, in order, or why it changes nothing.
fn decide(command: Command, tables: &Tables) -> Result<Vec<Step>> {
    let mut changed = BTreeMap::<TableId, Arc<TableState>>::new();
    let step = |Command { table, at, operation }| {
        let before = changed.get(&table).or(tables.get(&table)).cloned().unwrap_or_default();
        let (state, effects) = before.after(operation, at)?;
        let state = Arc::new(state);
        changed.insert(table, state.clone());
        Ok((table, state, effects))
    };
    match command.operation {
        Operation::Together(commands) => commands.into_iter().map(step).collect(),
        _ => [command].into_iter().map(step).collect(),
    }
}

fn read_tables(family: &Arc<Family>) -> Result<Tables> {
    let mut records = Vec::new();
    ShardView::new(family.clone(), Tables::new()).scan_keys(keys::table_states(), &mut |key, value| {
        records
            .extend(keys::table_of_state(key).map(|table| codec::decode(value).map(|state| (table, Arc::new(state)))));
        std::ops::ControlFlow::Continue(())
    })?;
    records.into_iter().collect()
}
