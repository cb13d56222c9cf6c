//! The RocksDB instance that holds this node's shards, a column family each.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rocksdb::{
    BlockBasedOptions, BoundColumnFamily, Cache, ColumnFamilyDescriptor, DB, DBCompressionType,
    IngestExternalFileOptions, Options, WriteBatch, WriteBufferManager, WriteOptions,
};
use tailwater_consensus::storage_error;
use tailwater_model::{Error, ErrorKind, Result, ShardId};

use crate::{ChunkBuilder, Shard, keys};

pub struct DatabaseOptions {
    pub data_dir: PathBuf,
    /// For files on their way in or out. It must be on the same file system.
    pub scratch_dir: PathBuf,
    pub cache_bytes: usize,
    pub write_buffer_bytes: usize,
}

pub struct Database {
    pub(crate) db: DB,
    pub(crate) options: Options,
    pub(crate) scratch_dir: PathBuf,
    cache: Cache,
    family_names: Mutex<BTreeSet<String>>,
}

type Handle<'a> = Arc<BoundColumnFamily<'a>>;

self_cell::self_cell!(
    struct OwnedHandle {
        owner: Arc<Database>,
        #[covariant]
        dependent: Handle,
    }
);

/// A shard's column family. A replica that arrives from a peer is built in the next epoch's.
pub(crate) struct Family {
    pub shard: ShardId,
    pub epoch: u64,
    handle: OwnedHandle,
}

impl Database {
    /// Opens the database and the shards that it has.
    pub fn open(settings: DatabaseOptions) -> Result<(Arc<Self>, Vec<Arc<Shard>>)> {
        let cache = Cache::new_lru_cache(settings.cache_bytes);
        let options = rocksdb_options(&settings, &cache)?;
        let exists = settings.data_dir.join("CURRENT").exists();
        let names = if exists { DB::list_cf(&options, &settings.data_dir).map_err(storage_error)? } else { vec![] };
        let descriptors = names.iter().map(|name| ColumnFamilyDescriptor::new(name, options.clone()));
        let db = DB::open_cf_descriptors(&options, &settings.data_dir, descriptors).map_err(storage_error)?;
        let database =
            Arc::new(Self { db, options, scratch_dir: settings.scratch_dir, cache, family_names: Mutex::default() });

        let mut found: Vec<_> = names.iter().filter_map(|name| parse_family_name(name)).collect();
        found.sort();
        let mut families = BTreeMap::<ShardId, Family>::new();
        for (shard, epoch) in found {
            let family = database.family(shard, epoch)?;
            // An install that was cut short has left two. Its last step is to write the progress.
            let superseded = match families.contains_key(&shard) && family.get(&keys::PROGRESS)?.is_none() {
                true => Some(family),
                false => families.insert(shard, family),
            };
            superseded.iter().try_for_each(Family::delete)?;
        }
        let shards = families.into_values().map(Shard::open).collect::<Result<_>>()?;
        Ok((database, shards))
    }

    pub fn create_shard(self: &Arc<Self>, shard: ShardId) -> Result<Arc<Shard>> {
        Shard::open(self.create_family(shard, 0)?)
    }

    pub fn chunk_builder(self: &Arc<Self>) -> ChunkBuilder {
        ChunkBuilder(self.clone())
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache.get_usage()
    }

    /// One of RocksDB's numeric properties of the whole database.
    pub fn property(&self, name: &str) -> u64 {
        self.db.property_int_value(name).ok().flatten().unwrap_or(0)
    }

    /// One of RocksDB's numeric properties of a column family, summed over the shards.
    pub fn property_of_shards(&self, name: &str) -> u64 {
        let families = self.family_names.lock().clone();
        let of = |family: &String| self.db.property_int_value_cf(&self.db.cf_handle(family)?, name).ok()?;
        families.iter().filter_map(of).sum()
    }

    pub(crate) fn create_family(self: &Arc<Self>, shard: ShardId, epoch: u64) -> Result<Family> {
        self.db.create_cf(family_name(shard, epoch), &self.options).map_err(storage_error)?;
        self.family(shard, epoch)
    }

    fn family(self: &Arc<Self>, shard: ShardId, epoch: u64) -> Result<Family> {
        let name = family_name(shard, epoch);
        let missing = || Error::new(ErrorKind::Storage, format!("column family {name} is missing"));
        let handle = OwnedHandle::try_new(self.clone(), |database| database.db.cf_handle(&name).ok_or_else(missing))?;
        self.family_names.lock().insert(name);
        Ok(Family { shard, epoch, handle })
    }
}

impl Family {
    pub fn database(&self) -> &Arc<Database> {
        self.handle.borrow_owner()
    }

    pub fn db(&self) -> &DB {
        &self.database().db
    }

    pub fn handle(&self) -> &Handle<'_> {
        self.handle.borrow_dependent()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<rocksdb::DBPinnableSlice<'_>>> {
        self.db().get_pinned_cf(self.handle(), key).map_err(storage_error)
    }

    /// The Raft log stands in for RocksDB's own. Without it a crash loses the latest batches, whole and in order.
    pub fn write(&self, batch: WriteBatch) -> Result<()> {
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        self.db().write_opt(batch, &options).map_err(storage_error)
    }

    /// Moves an SST file in. It is durable at once, ahead of earlier writes that are still in memory.
    pub fn ingest(&self, file: &Path) -> Result<()> {
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.db().ingest_external_file_cf_opts(self.handle(), &options, vec![file]).map_err(storage_error)
    }

    pub fn flush(&self) -> Result<()> {
        self.db().flush_cf(self.handle()).map_err(storage_error)
    }

    pub fn file_bytes(&self, range: &Range<Vec<u8>>) -> u64 {
        self.db().get_approximate_sizes_cf(self.handle(), &[rocksdb::Range::new(&range.start, &range.end)]).iter().sum()
    }

    pub fn size_bytes(&self) -> u64 {
        let property = |name| self.db().property_int_value_cf(self.handle(), name).ok().flatten().unwrap_or(0);
        property("rocksdb.live-sst-files-size") + property("rocksdb.cur-size-all-mem-tables")
    }

    /// Snapshots that are open go on reading it.
    pub fn delete(&self) -> Result<()> {
        let name = family_name(self.shard, self.epoch);
        self.database().family_names.lock().remove(&name);
        self.db().drop_cf(&name).map_err(storage_error)
    }
}

fn family_name(shard: ShardId, epoch: u64) -> String {
    format!("shard-{shard}.{epoch}")
}

fn parse_family_name(name: &str) -> Option<(ShardId, u64)> {
    let (shard, epoch) = name.strip_prefix("shard-")?.split_once('.')?;
    Some((ShardId(shard.parse().ok()?), epoch.parse().ok()?))
}

fn rocksdb_options(settings: &DatabaseOptions, cache: &Cache) -> Result<Options> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_block_size(32 << 10);
    // Otherwise the indexes of all open files stay in memory, which grows with the data.
    table.set_cache_index_and_filter_blocks(true);

    // Compactions end a file where the keys' tag changes. One that held the last rows and the progress would overlap
    // all newer rows, which could then not move down a level without being rewritten.
    let by_tag = "sst_partitioner_factory={id=SstPartitionerFixedPrefixFactory;length=1}";
    let mut options = Options::default().get_options_from_string(by_tag).map_err(storage_error)?;
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::Lz4);
    // A negative level is LZ4's acceleration. Compression is the largest cost of a load.
    options.set_compression_options(-14, -4, 0, 0);
    options.set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager(settings.write_buffer_bytes, false));
    options.set_write_buffer_size(settings.write_buffer_bytes / 2);
    options.set_max_write_buffer_number(3);
    // Every flush reaches from its first row to the progress, so compacting it rewrites most of the level below.
    options.set_max_bytes_for_level_base(64 << 20);
    // A compaction needs room for a second copy of what it rewrites.
    options.set_target_file_size_base(32 << 20);
    options.set_max_compaction_bytes(128 << 20);
    options.set_max_background_jobs(std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8)) as i32);
    options.set_max_open_files(512);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(8 << 20);
    Ok(options)
}
