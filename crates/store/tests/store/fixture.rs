use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use tailwater_consensus::Machine;
use tailwater_model::{
    Control, Intent, KeyRange, Position, Row, RowBatch, ScanRange, ShardId, SourcePosition, SourceTime, StageId,
    StreamId, TableId, UnixMillis, codec,
};
use tailwater_store::{
    Changes, Chunk, ChunkRows, Command, Database, DatabaseOptions, NewLoad, Operation, Outcome, Shard, ShardView,
    Staged, Write,
};
use tempfile::TempDir;

pub const TABLE: TableId = TableId(7);

pub type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

pub fn open(directory: &Path) -> (Arc<Database>, Arc<Shard>) {
    let (database, mut shards) = Database::open(DatabaseOptions {
        data_dir: directory.join("shards"),
        scratch_dir: directory.to_owned(),
        cache_bytes: 8 << 20,
        write_buffer_bytes: 96 << 20,
    })
    .unwrap();
    let shard = shards.pop().unwrap_or_else(|| database.create_shard(ShardId(0)).unwrap());
    assert!(shards.is_empty());
    (database, shard)
}

/// A shard with no Raft around it, and the entries that it was given. Progress is their count.
pub struct Fixture {
    pub database: Arc<Database>,
    pub shard: Arc<Shard>,
    pub log: Vec<Vec<u8>>,
    pub directory: TempDir,
}

pub fn at(time: u64) -> SourcePosition {
    SourcePosition { token: Some(format!("token {time}")), whole_through: SourceTime(time) }
}

/// `"a=1 b"` puts `a` and deletes `b`.
pub fn batch(text: &str) -> RowBatch {
    let rows = text.split_whitespace().map(|row| match row.split_once('=') {
        Some((key, value)) => Row { key: key.as_bytes(), value: Some(value.as_bytes()) },
        None => Row { key: row.as_bytes(), value: None },
    });
    rows.collect()
}

pub fn changes(text: &str, time: u64) -> Changes {
    let rows = batch(text);
    Changes {
        staged: None,
        row_count: rows.len() as u64,
        rows,
        to: at(time),
        whole_as_of: None,
        settles_at: Default::default(),
    }
}

pub fn rows_in(view: &ShardView, range: &KeyRange) -> Rows {
    let mut rows = Rows::new();
    view.scan(TABLE, range, &mut |key, value| {
        rows.insert(key.to_vec(), value.to_vec());
        ControlFlow::Continue(())
    })
    .unwrap();
    rows
}

pub fn text_of(view: &ShardView) -> String {
    let rows = rows_in(view, &KeyRange::default()).into_iter().map(|(key, value)| [key, value].join(&b'='));
    String::from_utf8(rows.collect::<Vec<_>>().join(&b' ')).unwrap()
}

impl Fixture {
    pub fn empty() -> Self {
        let directory = TempDir::new().unwrap();
        let (database, shard) = open(directory.path());
        Self { database, shard, log: Vec::new(), directory }
    }

    /// A table that has begun a load of one range at time 10.
    pub fn loading() -> Self {
        let mut fixture = Self::empty();
        fixture.control(Control::Attach { stream: StreamId(1), position: at(1) });
        fixture.control(Control::Resume);
        fixture.begin_load(10);
        fixture
    }

    /// A table that serves these rows at time 10.
    pub fn streaming(text: &str) -> Self {
        let mut fixture = Self::loading();
        fixture.last_chunk(ChunkRows::Inline(batch(text)), 10).unwrap();
        fixture.write(Write::Changes(changes("", 10))).unwrap();
        fixture
    }

    pub fn position(&self) -> Position {
        self.shard.table(TABLE).position.clone()
    }

    pub fn text(&self) -> String {
        text_of(&self.shard.view_blocking())
    }

    pub fn apply(&mut self, operation: Operation) -> Outcome {
        self.log.push(codec::encode(&[Command { table: TABLE, at: UnixMillis(0), operation }][..]));
        let reply = self.shard.apply(self.log.last().map(Vec::as_slice), &self.log.len().to_be_bytes()).unwrap();
        codec::decode::<Vec<Outcome>>(&reply).unwrap().remove(0)
    }

    pub fn control(&mut self, control: Control) {
        let number = self.shard.table(TABLE).last_intent + 1;
        self.apply(Operation::Control(Intent { number, control })).unwrap();
    }

    pub fn write(&mut self, write: Write) -> Outcome {
        self.apply(Operation::Write { from: self.position(), write })
    }

    pub fn begin_load(&mut self, time: u64) {
        let load = NewLoad { position: at(time), ranges: vec![ScanRange::default()], rows_estimated: None };
        self.write(Write::BeginLoad(load)).unwrap();
    }

    pub fn last_chunk(&mut self, rows: ChunkRows, scanned_at: u64) -> Outcome {
        let (unread_before, scanned_at) = (ScanRange::default(), SourceTime(scanned_at));
        self.write(Write::Chunk(Chunk { range: 0, unread_before, unread_after: None, scanned_at, row_count: 0, rows }))
    }

    pub fn stage(&mut self, parts: Vec<Vec<u8>>) -> Staged {
        let staged = Staged { id: StageId(self.log.len() as u64), parts: parts.len() as u32 };
        for (part, data) in (0..).zip(parts) {
            self.write(Write::Stage { id: staged.id, part, data: data.into() }).unwrap();
        }
        staged
    }

    pub fn stage_sst(&mut self, rows: &RowBatch) -> ChunkRows {
        let copy = self.shard.table(TABLE).load.as_ref().unwrap().copy;
        let file = self.database.chunk_builder().build(TABLE, copy, rows).unwrap();
        ChunkRows::Sst(self.stage(file.chunks(file.len() / 3 + 1).map(<[u8]>::to_vec).collect()))
    }
}
