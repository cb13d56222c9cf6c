mod placement;
mod statements;

use std::collections::BTreeSet;

use tailwater_catalog::{Catalog, ClusterSpec, Command, Duty, NodeRecord, Reply, Request};
use tailwater_model::{NodeId, Peer, Result, Role, TableName};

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
        shape: tailwater_model::TableShape::of_documents(),
        on_history_lost: Default::default(),
        down: ids(down),
    }
}

fn ids(numbers: &[u64]) -> BTreeSet<NodeId> {
    numbers.iter().copied().map(NodeId).collect()
}
