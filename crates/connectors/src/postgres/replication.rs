//! A connection that streams a slot.

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use postgres_protocol::message::frontend;
use tailwater_model::{Result, SourceTime, UnixMillis};
use tokio::sync::watch;

use super::errors::malformed;
use super::server::lsn_text;
use super::wire::{Inbox, Outbox, Wire};

/// Postgres counts time from the year 2000.
pub(super) const EPOCH_MICROS: i64 = 946_684_800_000_000;
const STATUS_INTERVAL: Duration = Duration::from_millis(250);

/// Tells the server what it may forget. The connection lasts as long as this and its inbox do.
pub(super) struct Confirmer(watch::Sender<SourceTime>);

impl Confirmer {
    pub fn confirm(&self, position: SourceTime) {
        self.0.send_replace(position);
    }
}

pub(super) async fn start(
    mut wire: Wire,
    slot: &str,
    publication: &str,
    from: SourceTime,
) -> Result<(Inbox, Confirmer)> {
    let options = format!("proto_version '1', publication_names '{publication}', messages 'true'");
    wire.start(&format!("START_REPLICATION SLOT {slot} LOGICAL {} ({options})", lsn_text(from))).await?;
    if wire.inbox.next().await?.tag != b'W' {
        return Err(malformed("start of replication"));
    }
    let (confirmer, confirmed) = watch::channel(SourceTime::default());
    tokio::spawn(report_status(wire.outbox, confirmed));
    Ok((wire.inbox, Confirmer(confirmer)))
}

/// A task of its own, so that the server hears from us however long a transaction takes to read or to commit.
async fn report_status(mut outbox: Outbox, confirmed: watch::Receiver<SourceTime>) {
    let mut open = confirmed.clone();
    loop {
        let is_last = tokio::time::timeout(STATUS_INTERVAL, open.wait_for(|_| false)).await.is_ok();
        let position = confirmed.borrow().0;
        let status = outbox.send(|out| {
            let mut status = BytesMut::new();
            status.put_u8(b'r');
            // Written, flushed and applied.
            (0..3).for_each(|_| status.put_u64(position));
            status.put_i64(UnixMillis::now().0 * 1000 - EPOCH_MICROS);
            // The reply shows that the server is alive, and how far it has read.
            status.put_u8(u8::from(!is_last));
            frontend::CopyData::new(status)?.write(out);
            if is_last {
                frontend::terminate(out);
            }
            Ok(())
        });
        if !matches!(tokio::time::timeout(STATUS_INTERVAL * 240, status).await, Ok(Ok(()))) || is_last {
            return;
        }
    }
}
