//! The shard state machine and its scans.
//!
//! Every write names the position that it starts from, and is applied only if that is the stored one. Rows and the
//! new position then go into one RocksDB write. That comparison is the exactly-once guarantee, and the fence against
//! a deposed leader.

mod chunk;
mod command;
mod database;
mod entry_writer;
mod keys;
pub mod plain;
mod replica;
mod shard;
mod table_state;
mod transition;
mod view;

pub use chunk::ChunkBuilder;
pub use command::{Changes, Chunk, ChunkRows, Command, NewLoad, Operation, Outcome, Staged, Write};
pub use database::{Database, DatabaseOptions};
pub use shard::{Shard, Tables};
pub use table_state::{Activity, CopyId, Load, TableState};
pub use view::ShardView;
