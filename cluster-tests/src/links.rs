//! Control of each link between nodes, without root.
//!
//! Every node advertises the address of a proxy. The proxy tells who is calling from the owner of the connection's
//! other end in `/proc`. A cut link holds its bytes and closes nothing, as a network that drops packets does, and
//! delivers them late when it is healed.

use std::collections::HashSet;
use std::fs;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::{Node, Port, Process};

/// One direction of the connections that one node has opened to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Requests,
    Replies,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    caller: usize,
    callee: usize,
    flow: Flow,
}

type Processes = Arc<Mutex<Vec<Weak<Process>>>>;

/// Nodes are named by their index in the cluster.
pub struct Links {
    cuts: watch::Sender<HashSet<Path>>,
    processes: Processes,
    /// Its own, so that a test which is busy does not stall the network.
    runtime: Option<Runtime>,
}

impl Links {
    pub(crate) fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Self { cuts: watch::Sender::default(), processes: Arc::default(), runtime: Some(runtime.expect("a runtime")) }
    }

    /// Puts a proxy before the cluster's next node.
    pub(crate) fn admit(&self, node: &mut Node) {
        let mut processes = self.processes.lock().unwrap();
        let (callee, target) = (processes.len(), node.grpc.address());
        processes.push(Arc::downgrade(&node.process));
        let address = node.proxy.insert(Port::reserve()).address();
        let (processes, cuts) = (self.processes.clone(), self.cuts.subscribe());
        self.runtime.as_ref().expect("a runtime until the drop").spawn(async move {
            let listener = TcpListener::bind(address).await.expect("a reserved port");
            while let Ok((incoming, _)) = listener.accept().await {
                tokio::spawn(relay(incoming, callee, target, processes.clone(), cuts.clone()));
            }
        });
    }

    pub fn cut(&self, caller: usize, callee: usize, flow: Flow) {
        self.cuts.send_modify(|cuts| _ = cuts.insert(Path { caller, callee, flow }));
    }

    /// Nothing passes between the two.
    pub fn separate(&self, one: usize, other: usize) {
        for flow in [Flow::Requests, Flow::Replies] {
            self.cut(one, other, flow);
            self.cut(other, one, flow);
        }
    }

    /// Nothing passes between this node and any other.
    pub fn isolate(&self, node: usize) {
        let nodes = self.processes.lock().unwrap().len();
        (0..nodes).filter(|&other| other != node).for_each(|other| self.separate(node, other));
    }

    pub fn heal(&self) {
        self.cuts.send_modify(HashSet::clear);
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn relay(
    incoming: TcpStream,
    callee: usize,
    target: SocketAddr,
    processes: Processes,
    cuts: watch::Receiver<HashSet<Path>>,
) -> anyhow::Result<()> {
    let ports = (incoming.peer_addr()?.port(), incoming.local_addr()?.port());
    let caller = tokio::task::spawn_blocking(move || owner(ports, &processes)).await?;
    let outgoing = TcpStream::connect(target).await?;
    incoming.set_nodelay(true)?;
    outgoing.set_nodelay(true)?;
    let ((from_caller, to_caller), (from_callee, to_callee)) = (incoming.into_split(), outgoing.into_split());
    let path = |flow| caller.map(|caller| Path { caller, callee, flow });
    tokio::select! {
        end = pump(from_caller, to_callee, path(Flow::Requests), cuts.clone()) => end,
        end = pump(from_callee, to_caller, path(Flow::Replies), cuts) => end,
    }
}

/// A connection that no node opened has no path, and is never cut.
async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    path: Option<Path>,
    mut cuts: watch::Receiver<HashSet<Path>>,
) -> anyhow::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        cuts.wait_for(|cuts| path.is_none_or(|path| !cuts.contains(&path))).await?;
        match read? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}

/// The node that holds the socket from one loopback port to another.
fn owner((from, to): (u16, u16), processes: &Processes) -> Option<usize> {
    let (from, to) = (format!(":{from:04X}"), format!(":{to:04X}"));
    // The kernel can skip a line of this table when other sockets close during the read.
    let socket = (0..3).find_map(|_| {
        fs::read_to_string("/proc/net/tcp").ok()?.lines().find_map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            (fields[1].ends_with(&from) && fields[2].ends_with(&to)).then(|| format!("socket:[{}]", fields[9]))
        })
    })?;
    let pids: Vec<_> = processes.lock().unwrap().iter().map(|process| process.upgrade()?.pid()).collect();
    pids.into_iter().position(|pid| {
        let files = pid.and_then(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
        files
            .into_iter()
            .flatten()
            .flatten()
            .any(|file| fs::read_link(file.path()).is_ok_and(|target| target == *socket))
    })
}
