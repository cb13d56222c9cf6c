//! The answering side of Raft's messages.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, StreamAppendResult, VoteRequest};
use openraft::type_config::alias::SnapshotMetaOf;
use openraft::{LogIdOptionExt, Snapshot};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tailwater_model::{Error, ErrorKind, Result, codec, failpoint};
use tailwater_proto::node::raft_service_server::RaftService;
use tailwater_proto::node::snapshot_piece::Piece;
use tailwater_proto::node::{RaftMessage, RaftReply, SnapshotPiece};
use tailwater_proto::{from_status, to_status};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tonic::{Request, Response, Status, Streaming};

use crate::types::{RaftTypes, Vote};
use crate::{Consensus, Group, GroupId, SnapshotFiles};

/// openraft applies from memory all that is committed, so a follower takes no more while this many entries wait.
const MAX_UNAPPLIED_ENTRIES: u64 = 32;
/// A node hears of a new shard from the catalog at about the time that its first vote is asked for.
const GROUP_WAIT: Duration = Duration::from_millis(300);
/// A sender that is silent for this long is gone, and its files are deleted.
const PIECE_TIMEOUT: Duration = Duration::from_secs(60);

type Reply = Result<Response<RaftReply>, Status>;

pub(crate) struct Service(pub Arc<Consensus>);

impl Service {
    async fn open<T: DeserializeOwned>(&self, message: RaftMessage) -> Result<(Arc<Group>, T)> {
        let id = GroupId::from_number(message.group);
        let group = tokio::time::timeout(GROUP_WAIT, self.0.wait_for_group(id)).await;
        let group =
            group.map_err(|_| Error::new(ErrorKind::Unavailable, format!("this node has no replica of {id}")))?;
        Ok((group, codec::decode(&message.payload)?))
    }

    async fn open_vote(&self, message: RaftMessage) -> Result<(Arc<Group>, VoteRequest<RaftTypes>)> {
        let (group, request): (_, VoteRequest<RaftTypes>) = self.open(message).await?;
        if request.last_log_id < group.tombstone.flatten() {
            return Err(group.unavailable("the candidate lacks entries that this node once had"));
        }
        Ok((group, request))
    }

    async fn receive_snapshot(&self, mut pieces: Streaming<SnapshotPiece>) -> Result<impl Serialize> {
        let Piece::Header(header) = next_piece(&mut pieces).await? else { return Err(broken_transfer()) };
        let (group, (vote, meta)): (_, (Vote, SnapshotMetaOf<RaftTypes>)) = self.open(header).await?;
        let mut received = ReceivedFiles { directory: TempDir::new_in(&self.0.scratch_dir)?, files: VecDeque::new() };
        while received.receive_file(&mut pieces).await? {
            failpoint::pass("snapshot.mid_transfer");
        }
        tracing::info!(group = %group.id, files = received.files.len(), "received a replica");
        let installed = group.raft.install_full_snapshot(vote, Snapshot { meta, snapshot: Box::new(received) }).await;
        installed.map_err(|cause| group.unavailable(cause))
    }
}

fn reply(group: &Group, outcome: Result<impl Serialize, impl std::fmt::Display>) -> Reply {
    let payload = codec::encode(&outcome.map_err(|cause| to_status(group.unavailable(cause)))?).into();
    Ok(Response::new(RaftReply { payload }))
}

#[tonic::async_trait]
impl RaftService for Service {
    async fn append(&self, request: Request<RaftMessage>) -> Reply {
        let (group, request): (_, AppendEntriesRequest<RaftTypes>) =
            self.open(request.into_inner()).await.map_err(to_status)?;
        let committed = group.raft.metrics().borrow_watched().local_committed.index();
        if let Some(index) = committed.and_then(|index| index.checked_sub(MAX_UNAPPLIED_ENTRIES))
            && !request.entries.is_empty()
        {
            group.wait_until_applied(index).await.map_err(to_status)?;
        }
        let appended = group.raft.append_entries(request).await;
        reply(&group, appended.map(|outcome| -> StreamAppendResult<RaftTypes> { outcome.map_err(Into::into) }))
    }

    async fn vote(&self, request: Request<RaftMessage>) -> Reply {
        let (group, request) = self.open_vote(request.into_inner()).await.map_err(to_status)?;
        reply(&group, group.raft.vote(request).await)
    }

    async fn pre_vote(&self, request: Request<RaftMessage>) -> Reply {
        let (group, request) = self.open_vote(request.into_inner()).await.map_err(to_status)?;
        reply(&group, group.raft.pre_vote(request).await)
    }

    async fn transfer_leader(&self, request: Request<RaftMessage>) -> Reply {
        let (group, request) = self.open(request.into_inner()).await.map_err(to_status)?;
        reply(&group, group.raft.handle_transfer_leader(request).await)
    }

    async fn probe(&self, request: Request<RaftMessage>) -> Reply {
        let (group, ()) = self.open(request.into_inner()).await.map_err(to_status)?;
        reply(&group, Result::<()>::Ok(()))
    }

    async fn install_snapshot(&self, request: Request<Streaming<SnapshotPiece>>) -> Reply {
        let response = self.receive_snapshot(request.into_inner()).await.inspect_err(|error| {
            if error.kind == ErrorKind::Storage {
                tracing::error!(%error, "cannot store a replica");
            }
        });
        Ok(Response::new(RaftReply { payload: codec::encode(&response.map_err(to_status)?).into() }))
    }
}

struct ReceivedFiles {
    directory: TempDir,
    files: VecDeque<PathBuf>,
}

impl ReceivedFiles {
    /// Returns `false` at the end of a whole snapshot.
    async fn receive_file(&mut self, pieces: &mut Streaming<SnapshotPiece>) -> Result<bool> {
        let path = self.directory.path().join(self.files.len().to_string());
        let (mut file, mut length) = (tokio::fs::File::create(&path).await?, 0);
        loop {
            match next_piece(pieces).await? {
                Piece::Data(data) => {
                    file.write_all(&data).await?;
                    length += data.len() as u64;
                }
                Piece::FileEnd(sent) if sent == length => break,
                Piece::SnapshotEnd(sent) if sent as usize == self.files.len() && length == 0 => return Ok(false),
                _ => return Err(broken_transfer()),
            }
        }
        file.flush().await?;
        file.sync_all().await?;
        self.files.push_back(path);
        Ok(true)
    }
}

impl SnapshotFiles for ReceivedFiles {
    fn next_file(&mut self) -> Result<Option<PathBuf>> {
        Ok(self.files.pop_front())
    }
}

async fn next_piece(pieces: &mut Streaming<SnapshotPiece>) -> Result<Piece> {
    let message = tokio::time::timeout(PIECE_TIMEOUT, pieces.message()).await.map_err(|_| broken_transfer())?;
    message.map_err(from_status)?.and_then(|message| message.piece).ok_or_else(broken_transfer)
}

fn broken_transfer() -> Error {
    Error::new(ErrorKind::Unavailable, "the transfer of a replica broke off")
}
