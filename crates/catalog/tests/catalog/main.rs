mod mirrors;
mod placement;
mod statements;

use std::collections::BTreeSet;

use tailwater_catalog::{Catalog, ClusterSpec, Command, Decided, Duty, NodeRecord, Reply, Request};
use tailwater_model::{
    Location, NodeId, Peer, Result, Role, SourceKind, SourcePosition, SourceTime, TableName, TableShape,
};

fn node(id: u64) -> NodeRecord {
    let peer = Peer { id: NodeId(id), address: format!("node-{id}:7410") };
    NodeRecord { peer, role: Role::All, version: String::new(), duty: Duty::Full }
}

fn run(catalog: &mut Catalog, command: Command) -> Result<Reply> {
    let (next, reply) = catalog.applied(Request { id: None, command })?;
    *catalog = next;
    Ok(reply)
}

fn cluster(nodes: u64) -> Catalog {
    let mut catalog = Catalog::default();
    let spec = ClusterSpec { shards: 16, replicas: 3 };
    run(&mut catalog, Command::Found { spec, nodes: (1..=nodes).map(node).collect() }).unwrap();
    catalog
}

fn create_table(name: &str, down: &[u64]) -> Command {
    Command::CreateTable {
        name: TableName::in_default_schema(name),
        if_not_exists: false,
        shape: TableShape::of_documents(),
        on_history_lost: Default::default(),
        down: ids(down),
    }
}

fn ids(numbers: &[u64]) -> BTreeSet<NodeId> {
    numbers.iter().copied().map(NodeId).collect()
}

fn with_location() -> Catalog {
    let (mut catalog, (id, url, user, password, options, created)) = (cluster(1), Default::default());
    let location =
        Location { id, name: "l".to_owned(), source: SourceKind::MongoDb, url, user, password, options, created };
    run(&mut catalog, Command::CreateLocation { location, if_not_exists: false }).unwrap();
    catalog
}

fn at(time: u64) -> SourcePosition {
    SourcePosition { token: None, whole_through: SourceTime(time) }
}

/// What the shards would answer to the intents of an accepted statement.
fn decisions(catalog: &Catalog, reply: &Reply) -> Vec<Decided> {
    let Reply::Intended(intents) = reply else { panic!("{reply:?}") };
    let pending = catalog.pending(*intents).into_iter();
    pending
        .map(|table| Decided { table: table.id, number: table.intent.as_ref().unwrap().number, position: None })
        .collect()
}
