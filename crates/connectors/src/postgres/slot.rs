//! What a stream has on its source: a replication slot and a publication, both of one name.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, Origin, Result, SourceTime, codec};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::errors::{NO_FREE_CONNECTION, NO_FREE_SLOT, has_code, history_lost, malformed};
use super::login::Purpose;
use super::prerequisites::GENERATED_COLUMNS_VERSION;
use super::server::{POLL, Server, lsn_text, parse_lsn};
use super::table::SourceTable;
use super::wire::Wire;

/// How long a connection that was closed or ended may take to give up its slot.
const RELEASE: Duration = Duration::from_secs(3);

/// An origin's identity.
#[derive(Clone, Serialize, Deserialize)]
struct Identity {
    /// Only lower-case letters, digits and underscores, so it needs no escaping.
    name: String,
    system: String,
    database: String,
    table: u32,
    table_name: String,
}

#[derive(Clone)]
pub(super) struct Slot {
    pub server: Arc<Server>,
    identity: Identity,
}

#[derive(Deserialize)]
pub(super) struct SlotState {
    is_usable: bool,
    active: bool,
    confirmed: Option<u64>,
    written: u64,
    pub retained_bytes: Option<u64>,
}

impl Slot {
    /// Names a slot and a publication for the table, and makes neither.
    pub async fn name_for(server: &Server, table: &SourceTable) -> Result<Bytes> {
        let (system, database) = identify(&mut server.open(Purpose::Replication).await?).await?;
        let identity =
            Identity { name: fresh_name(""), system, database, table: table.oid, table_name: table.sql_name() };
        Ok(codec::encode(&identity).into())
    }

    pub fn of(server: &Arc<Server>, origin: &Origin) -> Result<Self> {
        Ok(Self { server: server.clone(), identity: codec::decode(origin.identity.as_deref().unwrap_or_default())? })
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub async fn mark(&self) -> Result<SourceTime> {
        self.server.mark(self.name()).await
    }

    /// A replication connection to the very server and database that the stream was made on.
    pub async fn connect(&self) -> Result<Wire> {
        let mut wire = self.server.open(Purpose::Replication).await?;
        let (system, database) = identify(&mut wire).await?;
        if system != self.identity.system || database != self.identity.database {
            let why = "the URL leads to another deployment or database than the one that the stream was created on";
            return Err(Error::new(ErrorKind::SourceUnsuitable, why)
                .with_hint("Positions mean nothing there. Create a new location and new streams for it"));
        }
        Ok(wire)
    }

    pub async fn table(&self) -> Result<SourceTable> {
        let Identity { name, table, table_name, .. } = &self.identity;
        let how = match SourceTable::describe(&self.server, *table, name).await? {
            Some(table) if table.sql_name() == *table_name => return Ok(table),
            Some(_) => "renamed",
            None => "dropped",
        };
        Err(Error::new(ErrorKind::SourceObjectGone, format!("the table {table_name} was {how}")).with_hint(
            "To follow a new table, create a new stream, DETACH STREAM, ATTACH STREAM the new one and RESUME",
        ))
    }

    pub async fn state(&self) -> Result<Option<SlotState>> {
        let query = format!(
            "SELECT coalesce(plugin = 'pgoutput' AND database = current_database() AND wal_status <> 'lost'
                    AND NOT two_phase AND to_json(s)->>'invalidation_reason' IS NULL, false) AS is_usable,
                active, confirmed_flush_lsn - '0/0' AS confirmed, pg_current_wal_lsn() - '0/0' AS written,
                CASE WHEN restart_lsn IS NOT NULL THEN greatest(pg_current_wal_lsn() - restart_lsn, 0) END AS retained_bytes
            FROM pg_replication_slots s WHERE slot_name = '{}'",
            self.name()
        );
        self.server.record(&query).await
    }

    async fn usable_state(&self, from: SourceTime) -> Result<SlotState> {
        let why = match self.state().await? {
            None => "is gone: it was dropped, or the server has failed over",
            Some(state) if !state.is_usable => "was invalidated, as by max_slot_wal_keep_size, or replaced",
            Some(state) if state.written < from.0 => "is on a server that has gone back in time",
            Some(state) => return Ok(state),
        };
        Err(history_lost(format!("the replication slot {} {why}", self.name())))
    }

    /// Only committed positions are confirmed, so a slot that is past one was moved by somebody else. Postgres would
    /// start from there without a word.
    fn check_reaches_back(&self, confirmed: SourceTime, from: SourceTime) -> Result<()> {
        if confirmed <= from {
            return Ok(());
        }
        let (name, confirmed, from) = (self.name(), lsn_text(confirmed), lsn_text(from));
        Err(history_lost(format!(
            "the replication slot {name} stands at {confirmed}, past {from}: it was made again, or read by another"
        )))
    }

    pub async fn check_has_all_after(&self, from: SourceTime) -> Result<()> {
        self.check_reaches_back(SourceTime(self.usable_state(from).await?.confirmed.unwrap_or(u64::MAX)), from)
    }

    /// Ends the connection that holds the slot: a deposed leader's would otherwise keep it until it times out.
    pub async fn evict(&self) -> Result<()> {
        let holder = format!("FROM pg_replication_slots WHERE slot_name = '{}' AND active", self.name());
        let started = Instant::now();
        for attempt in 0.. {
            if started.elapsed() > RELEASE || self.server.rows(&format!("SELECT 1 {holder}")).await?.is_empty() {
                break;
            }
            // Our own last connection is usually closing by itself. Another role's cannot be ended.
            if attempt == 4 {
                let _ = self.server.rows(&format!("SELECT pg_terminate_backend(active_pid) {holder}")).await;
            }
            sleep(POLL * (1 + attempt / 8)).await;
        }
        Ok(())
    }

    /// A connection with a temporary copy of the slot, the copy's name, and where it starts. With `may_trail` that
    /// is after `from` if a table is reading the slot and has moved on.
    pub async fn copy(&self, from: SourceTime, may_trail: bool) -> Result<(Wire, String, SourceTime)> {
        let (is_read, name) = (self.usable_state(from).await?.active, fresh_name("read_"));
        let copy = format!("SELECT lsn FROM pg_copy_logical_replication_slot('{}', '{name}', true)", self.name());
        let (wire, confirmed) = self.with_spare_slot(&[&copy], 0).await?;
        if !(may_trail && is_read) {
            self.check_reaches_back(confirmed, from)?;
        }
        Ok((wire, name, confirmed.max(from)))
    }

    /// A connection in a transaction that sees exactly the commits before the time returned.
    pub async fn snapshot(&self) -> Result<(Wire, SourceTime)> {
        let name = fresh_name("read_");
        let begin = "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ";
        let create = format!("CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT");
        self.with_spare_slot(&[begin, &create], 1).await
    }

    /// Runs statements, of which the last makes a temporary slot and gives a position in `column`.
    async fn with_spare_slot(&self, statements: &[&str], column: usize) -> Result<(Wire, SourceTime)> {
        let started = Instant::now();
        loop {
            let attempt = async {
                let (mut wire, (last, others)) = (self.connect().await?, statements.split_last().unwrap_or((&"", &[])));
                for statement in others {
                    wire.rows(statement).await?;
                }
                let position = parse_lsn(&wire.text(last, column).await?)?;
                Ok((wire, position))
            };
            // An earlier read's slot may not be free yet, and a copy fails if the original moves at that moment.
            let passes =
                |error: &Error| [NO_FREE_SLOT, NO_FREE_CONNECTION, "XX000"].iter().any(|code| has_code(error, code));
            match attempt.await {
                Err(error) if passes(&error) && started.elapsed() < RELEASE => sleep(POLL * 20).await,
                outcome => return outcome,
            }
        }
    }

    /// Makes the publication and then the slot, which cannot decode anything from before its publication.
    pub async fn create(&self, table: &SourceTable) -> Result<SourceTime> {
        let (mut wire, name) = (self.connect().await?, self.name());
        let version: u32 = wire.text("SHOW server_version_num", 0).await?.parse().map_err(|_| malformed("version"))?;
        let options =
            if version >= GENERATED_COLUMNS_VERSION { "WITH (publish_generated_columns = stored)" } else { "" };
        wire.rows(&format!("BEGIN; CREATE PUBLICATION {name} FOR TABLE {} {options}", table.own_rows())).await?;
        // Apart, so that a statement that we gave up on while it waited for a lock is rolled back.
        wire.rows("COMMIT").await?;
        parse_lsn(&wire.text(&format!("CREATE_REPLICATION_SLOT {name} LOGICAL pgoutput NOEXPORT_SNAPSHOT"), 1).await?)
    }

    pub async fn remove(&self) -> Result<()> {
        let (mut wire, name) = (self.connect().await?, self.name());
        self.evict().await?;
        let slot =
            format!("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '{name}'");
        wire.rows(&slot).await?;
        wire.rows(&format!("DROP PUBLICATION IF EXISTS {name}")).await.map(drop)
    }

    /// Before a fresh start: makes slot and publication again if either is lost, and returns the table.
    pub async fn mend(&self, table: SourceTable) -> Result<SourceTable> {
        if table.membership.is_some() && self.state().await?.is_some_and(|state| state.is_usable) {
            return Ok(table);
        }
        self.remove().await?;
        self.create(&table).await?;
        self.table().await
    }

    /// Lets the server drop the WAL before `position`, unless a table is reading the slot.
    pub async fn advance(&self, position: SourceTime) -> Result<()> {
        let (name, position) = (self.name(), lsn_text(position));
        let advance = format!(
            "SELECT pg_replication_slot_advance(slot_name, '{position}') FROM pg_replication_slots
            WHERE slot_name = '{name}' AND NOT active AND confirmed_flush_lsn < '{position}'"
        );
        // It reads the WAL in between, which can take too long for a shared connection.
        self.server.open(Purpose::Queries).await?.rows(&advance).await.map(drop)
    }
}

fn fresh_name(purpose: &str) -> String {
    format!("tailwater_{purpose}{}", Uuid::new_v4().simple())
}

/// What `initdb` drew, which standbys share, and the database's name.
async fn identify(wire: &mut Wire) -> Result<(String, String)> {
    let rows = wire.rows("IDENTIFY_SYSTEM").await?;
    let values: Vec<_> = rows.iter().flat_map(|row| super::values::data_row(row)).collect();
    let [system, _timeline, _position, database] = values[..] else { return Err(malformed("identification")) };
    Ok((system.to_text()?, database.to_text()?))
}
