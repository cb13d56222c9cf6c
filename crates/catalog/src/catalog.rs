use std::collections::{BTreeMap, BTreeSet};

use imbl::{OrdMap, OrdSet, Vector};
use serde::{Deserialize, Serialize};
use tailwater_model::{
    Location, LocationId, NodeId, RequestId, Result, ShardId, Stream, StreamId, Table, TableId, TableName,
};

use crate::named::Named;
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
        if let Some(id) = request.id.filter(|_| !matches!(reply, Reply::Blocked { .. })) {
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
            Command::CreateLocation { name, if_not_exists, source, url, user, password, created } => {
                let id = LocationId(self.next_number());
                self.create_location(Location { id, name, source, url, user, password, created }, if_not_exists)?;
            }
            Command::SealPassword { location, sealed } => self.seal_password(location, sealed),
            Command::CreateStream { name, if_not_exists, location, object, identity, position } => {
                let id = StreamId(self.next_number());
                let stream = Stream { id, name, location, object, identity, position, held_by: None };
                self.create_stream(stream, if_not_exists)?;
            }
            Command::CreateTable { name, if_not_exists, columns, on_history_lost, down } => {
                let id = TableId(self.next_number());
                let table = Table { id, name, columns, on_history_lost, shards: vec![], stream: None, intent: None };
                self.create_table(table, if_not_exists, &down)?;
            }
            Command::AlterTable { name, action } => return self.alter_table(&name, action),
            Command::Drop { object, if_exists } => return self.drop_object(object, if_exists),
            Command::FinishIntent { table, number, position } => self.finish_intent(table, number, position),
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

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.values()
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
