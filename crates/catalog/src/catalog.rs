use std::collections::{BTreeMap, BTreeSet};

use imbl::{OrdMap, OrdSet, Vector};
use serde::{Deserialize, Serialize};
use tailwater_model::{
    Location, LocationId, Mirror, MirrorId, NodeId, RequestId, Result, ShardId, Stream, StreamId, Table, TableId,
    TableName,
};

use crate::applications::Applications;
use crate::named::Named;
use crate::plain::Plain;
use crate::streams::Discards;
use crate::{ClusterSpec, Command, NodeRecord, Reply, Request, ShardPlacement};

/// How many statements a retry can lag behind and still be recognised.
const REMEMBERED_REQUESTS: usize = 4096;

/// One version of the catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    version: u64,
    pub(crate) spec: Option<ClusterSpec>,
    pub(crate) nodes: BTreeMap<NodeId, NodeRecord>,
    pub(crate) removed_nodes: BTreeSet<NodeId>,
    pub(crate) shards: OrdMap<ShardId, ShardPlacement>,
    pub(crate) locations: Named<LocationId, String, Location>,
    pub(crate) streams: Named<StreamId, String, Stream>,
    pub(crate) tables: Named<TableId, TableName, Table>,
    pub(crate) mirrors: Named<MirrorId, String, Mirror>,
    pub(crate) discards: Discards,
    pub(crate) plain: Plain,
    pub(crate) applications: Applications,
    pub(crate) tables_with_intents: OrdSet<TableId>,
    last_number: u64,
    replies: OrdMap<RequestId, Reply>,
    request_order: Vector<RequestId>,
}

impl Catalog {
    /// The catalog after `request`, and the reply. A refused request changes nothing.
    pub fn applied(&self, request: Request) -> Result<(Self, Reply)> {
        if let Some(reply) = request.id.and_then(|id| self.replies.get(&id)) {
            return Ok((self.clone(), reply.clone()));
        }
        let mut next = self.clone();
        next.version += 1;
        let reply = next.run(request.command)?;
        if let Some(id) = request.id.filter(|_| !matches!(reply, Reply::Blocked(_))) {
            next.remember(id, reply.clone());
        }
        Ok((next, reply))
    }

    fn run(&mut self, command: Command) -> Result<Reply> {
        match command {
            Command::Found { spec, nodes } => self.found(spec, nodes),
            Command::Register(node) => self.register(node)?,
            Command::SetDuty { node, duty } => self.set_duty(node, duty)?,
            Command::RemoveNode(node) => self.remove_node(node),
            Command::Move(planned) => self.move_shard(planned),
            Command::Settle { shard, version } => self.settle(shard, version),
            Command::CreateLocation { location, if_not_exists } => self.create_location(location, if_not_exists)?,
            Command::AlterLocation { before, after } => self.alter_location(&before, *after)?,
            Command::SealPassword { location, plain, sealed } => self.seal_password(location, &plain, sealed),
            Command::Stream(command) => return self.run_stream_command(command),
            Command::CreateTable { name, if_not_exists, shape, on_history_lost, down } => {
                let table = Table::new(TableId(self.next_number()), name, shape.kind, shape.columns, shape.key);
                self.create_table(Table { on_history_lost, ..table }, if_not_exists, &down)?;
            }
            Command::AlterTable { name, action } => return self.alter_table(&name, action),
            Command::Mirror(command) => return self.run_mirror_command(command),
            Command::Plain(command) => return self.run_plain_command(command),
            Command::Application(command) => return self.run_application_command(command),
            Command::Drop { object, if_exists } => return self.drop_object(object, if_exists),
            Command::FinishIntents(decided) => decided.into_iter().for_each(|decided| self.finish_intent(decided)),
        }
        Ok(Reply::Done)
    }

    fn remember(&mut self, id: RequestId, reply: Reply) {
        self.replies.insert(id, reply);
        self.request_order.push_back(id);
        if self.request_order.len() > REMEMBERED_REQUESTS
            && let Some(oldest) = self.request_order.pop_front()
        {
            self.replies.remove(&oldest);
        }
    }

    /// Ids, intent numbers and placement versions are never used twice.
    pub(crate) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether a statement with this id has been accepted.
    pub fn has_applied(&self, request: RequestId) -> bool {
        self.replies.contains_key(&request)
    }

    /// `None` until the cluster has been founded.
    pub fn spec(&self) -> Option<&ClusterSpec> {
        self.spec.as_ref()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeRecord> {
        self.nodes.values()
    }

    pub fn node(&self, id: NodeId) -> Option<&NodeRecord> {
        self.nodes.get(&id)
    }

    /// The shards that have been started.
    pub fn shards(&self) -> impl Iterator<Item = (ShardId, &ShardPlacement)> {
        self.shards.iter().map(|(id, placement)| (*id, placement))
    }

    pub fn shard(&self, id: ShardId) -> Option<&ShardPlacement> {
        self.shards.get(&id)
    }

    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.locations.values()
    }

    pub fn location(&self, name: &str) -> Option<&Location> {
        self.locations.named(name)
    }

    pub fn location_by_id(&self, id: LocationId) -> Option<&Location> {
        self.locations.get(&id)
    }

    pub fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.streams.values()
    }

    pub fn stream(&self, name: &str) -> Option<&Stream> {
        self.streams.named(name)
    }

    pub fn stream_by_id(&self, id: StreamId) -> Option<&Stream> {
        self.streams.get(&id)
    }

    /// CDC tables and plain ones.
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.values()
    }

    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.tables.named(name)
    }

    pub fn table_by_id(&self, id: TableId) -> Option<&Table> {
        self.tables.get(&id)
    }

    pub fn tables_with_intents(&self) -> impl Iterator<Item = &Table> {
        self.tables_with_intents.iter().filter_map(|id| self.tables.get(id))
    }
}
