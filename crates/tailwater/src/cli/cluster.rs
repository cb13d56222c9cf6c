use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use tailwater_model::{ClusterStatus, Peer, Result};

use super::connection::Connection;
use super::terminal::{print_line, table};

#[derive(Args)]
pub struct Cluster {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Shows the nodes, the shards and their leaders
    Status,
    /// Moves everything off a node, and returns when that is done
    Drain {
        #[command(flatten)]
        named: Named,

        /// Moves only leadership, as suits a short absence. The node keeps its replicas and its votes
        #[arg(long, env = "TAILWATER_KEEP_REPLICAS", value_parser = BoolishValueParser::new())]
        keep_replicas: bool,
    },
    /// Lets a drained node take work again
    Undrain(Named),
    /// Forgets a dead node
    Remove(Named),
}

#[derive(Args)]
struct Named {
    /// The node's address or id, as status shows it
    node: String,
}

impl Cluster {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.open().await?;
        print_line(match self.action {
            Action::Status => describe(&client.cluster_status().await?),
            Action::Drain { named: Named { node }, keep_replicas: true } => {
                client.drain_keeping_replicas(&node).await.map(|()| format!("{node} leads nothing"))?
            }
            Action::Drain { named: Named { node }, .. } => {
                client.drain(&node).await.map(|()| format!("{node} is drained"))?
            }
            Action::Undrain(Named { node }) => {
                client.undrain(&node).await.map(|()| format!("{node} takes work again"))?
            }
            Action::Remove(Named { node }) => client.remove(&node).await.map(|()| format!("{node} is removed"))?,
        })
    }
}

fn describe(status: &ClusterStatus) -> String {
    let mut nodes = table(["node", "id", "role", "state", "version", "catalog", "shards led", "replicas"]);
    for node in &status.nodes {
        let led = status.shards.iter().filter(|shard| shard.leader.as_ref() == Some(&node.peer));
        let held = status.shards.iter().filter(|shard| shard.replicas.contains(&node.peer));
        nodes.add_row([
            node.peer.address.as_str(),
            &node.peer.id.to_string(),
            node.role.as_str(),
            node.state.as_str(),
            &node.version,
            if node.leads_catalog { "leader" } else { "" },
            &led.count().to_string(),
            &held.count().to_string(),
        ]);
    }
    if status.shards.is_empty() {
        return format!("{nodes}\nNo shard is in use yet.");
    }
    let mut shards = table(["shard", "leader", "replicas", "tables", "size", "placement"]);
    for shard in &status.shards {
        shards.add_row([
            shard.shard.to_string(),
            shard.leader.as_ref().map_or_else(|| "none".to_owned(), Peer::to_string),
            shard.replicas.iter().map(Peer::to_string).collect::<Vec<_>>().join(", "),
            shard.tables.to_string(),
            ByteSize(shard.bytes).to_string(),
            if shard.settled { "settled" } else { "moving" }.to_owned(),
        ]);
    }
    format!("{nodes}\n{shards}")
}
