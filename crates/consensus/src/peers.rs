//! The other nodes: where they listen, connections to them, and the checks on calls from them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tailwater_model::{ClusterId, Error, ErrorKind, NodeId, Peer, Result, Secret};
use tailwater_proto::{PeerChannel, PeerHeaders};
use tonic::metadata::MetadataMap;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

const TOKEN: &str = "authorization";
const CLUSTER: &str = "tailwater-cluster";
const ADDRESSEE: &str = "tailwater-to";
const CALLER: &str = "tailwater-from";

/// Each lane is a TCP connection of its own, so that small calls never queue behind large ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Heartbeats, votes and other short calls.
    Control,
    Replication,
    Snapshot,
    Query,
}

pub struct Peers {
    me: Peer,
    cluster: OnceLock<ClusterId>,
    authorization: Option<Secret>,
    tls: Option<ClientTlsConfig>,
    addresses: RwLock<HashMap<NodeId, String>>,
    channels: Mutex<HashMap<(String, Lane), Channel>>,
}

impl Peers {
    pub fn new(me: Peer, token: Option<&Secret>, tls: Option<ClientTlsConfig>) -> Arc<Self> {
        Arc::new(Self {
            addresses: RwLock::new([(me.id, me.address.clone())].into()),
            me,
            cluster: OnceLock::new(),
            authorization: token.map(|token| format!("Bearer {}", token.expose()).into()),
            tls,
            channels: Mutex::default(),
        })
    }

    pub fn me(&self) -> &Peer {
        &self.me
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.cluster.get().copied()
    }

    /// A node belongs to one cluster for life; later calls change nothing.
    pub fn enter_cluster(&self, cluster: ClusterId) {
        self.cluster.get_or_init(|| cluster);
    }

    pub fn learn(&self, id: NodeId, address: &str) {
        if id != self.me.id && self.addresses.read().get(&id).is_none_or(|known| known != address) {
            self.addresses.write().insert(id, address.to_owned());
        }
    }

    /// Every node that has been heard of, this one included.
    pub fn known(&self) -> Vec<NodeId> {
        self.addresses.read().keys().copied().collect()
    }

    pub fn peer(&self, id: NodeId) -> Result<Peer> {
        let address = self.addresses.read().get(&id).cloned();
        let unknown = || Error::new(ErrorKind::Unavailable, format!("the address of node {id} is not known yet"));
        Ok(Peer { id, address: address.ok_or_else(unknown)? })
    }

    /// A channel whose calls are refused by any node but `peer` of this cluster.
    pub fn channel(&self, peer: &Peer, lane: Lane) -> Result<PeerChannel> {
        let headers = vec![
            (CLUSTER, self.cluster().unwrap_or_default().to_string()),
            (ADDRESSEE, peer.id.to_string()),
            (CALLER, format!("{} {}", self.me.id, self.me.address)),
        ];
        self.channel_with(&peer.address, lane, headers)
    }

    /// A channel to whoever listens at `address`, good for `Hello` alone.
    pub fn channel_to_stranger(&self, address: &str) -> Result<PeerChannel> {
        self.channel_with(address, Lane::Control, Vec::new())
    }

    fn channel_with(&self, address: &str, lane: Lane, mut headers: Vec<(&'static str, String)>) -> Result<PeerChannel> {
        headers.extend(self.authorization.iter().map(|token| (TOKEN, token.expose().to_owned())));
        let headers = headers.into_iter().map(|(name, value)| {
            let unsendable = |_| Error::new(ErrorKind::Invalid, format!("the {name} header must be printable ASCII"));
            Ok((name, value.try_into().map_err(unsendable)?))
        });
        let headers = PeerHeaders(headers.collect::<Result<_>>()?);
        let mut channels = self.channels.lock();
        let channel = match channels.entry((address.to_owned(), lane)) {
            std::collections::hash_map::Entry::Occupied(known) => known.get().clone(),
            vacant => vacant.or_insert(self.connect(address)?).clone(),
        };
        Ok(InterceptedService::new(channel, headers))
    }

    fn connect(&self, address: &str) -> Result<Channel> {
        let invalid = |cause| Error::new(ErrorKind::Invalid, format!("cannot connect to {address}: {cause}"));
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}")).map_err(invalid)?;
        if let Some(tls) = &self.tls {
            endpoint = endpoint.tls_config(tls.clone().timeout(Duration::from_secs(3))).map_err(invalid)?;
        }
        Ok(endpoint
            .tcp_nodelay(true)
            .connect_timeout(Duration::from_secs(1))
            .http2_keep_alive_interval(Duration::from_secs(1))
            .keep_alive_timeout(Duration::from_secs(4))
            .keep_alive_while_idle(true)
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(64 << 20)
            .connect_lazy())
    }

    /// Admits a caller that has the full token.
    pub fn check_token(&self, headers: &MetadataMap) -> Result<()> {
        let given = headers.get(TOKEN).map_or(&[][..], |value| value.as_bytes());
        let wanted = self.authorization.as_ref().map_or("", Secret::expose);
        aws_lc_rs::constant_time::verify_slices_are_equal(given, wanted.as_bytes()).map_err(|_| {
            Error::new(
                ErrorKind::Unauthenticated,
                format!("{} refuses the caller's token for calls between nodes", self.me),
            )
            .with_hint("Give every node the same --token")
        })
    }

    /// Admits a node of this cluster that means to call this node.
    pub fn check_caller(&self, headers: &MetadataMap) -> Result<()> {
        self.check_token(headers)?;
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let number = |text| u64::from_str_radix(text, 16).ok();
        let refused = |why| Err(Error::new(ErrorKind::Unavailable, format!("the node at {} {why}", self.me)));
        match self.cluster() {
            None => return refused("has not joined a cluster yet"),
            Some(cluster) if number(header(CLUSTER)) != Some(cluster.0) => return refused("is in another cluster"),
            _ if number(header(ADDRESSEE)) != Some(self.me.id.0) => return refused("is not the node that was called"),
            _ => {}
        }
        // This is how a node that moved is found again, even while the catalog has no quorum.
        if let Some((id, address)) = header(CALLER).split_once(' ')
            && let Some(id) = number(id)
        {
            self.learn(NodeId(id), address);
        }
        Ok(())
    }
}
