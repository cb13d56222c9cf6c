//! `FileWriter`: one event a line, in numbered files.
//!
//! Every run begins a file of its own, so a deposed leader never writes between the lines of its successor.

mod directory;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tailwater_model::application::Component;
use tailwater_model::{Error, ErrorKind, Result};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use self::directory::Series;
use super::event::Renderer;
use super::{Batch, Fence, Ignored, Target};

/// Lines are written in pieces of about this size, which stay in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;

pub(super) struct FileWriter {
    series: Series,
    rollover: Rollover,
    current: Mutex<Option<OpenFile>>,
}

/// A file is closed once it reaches any of these.
#[derive(Clone, Copy)]
struct Rollover {
    bytes: u64,
    events: u64,
    age: Duration,
}

struct OpenFile {
    file: Arc<File>,
    bytes: u64,
    events: u64,
    opened: Instant,
}

impl FileWriter {
    pub fn new(target: &Component, files_dir: &Path) -> Result<Self> {
        target.allow_only(&["Directory", "FileName", "RolloverPolicy"])?;
        let series = Series::new(files_dir, target.get("Directory").unwrap_or_default(), target.require("FileName")?)?;
        let rollover = target.parse("RolloverPolicy", Rollover::parse)?.unwrap_or(Rollover::DEFAULT);
        Ok(Self { series, rollover, current: Mutex::default() })
    }

    /// Returns the last file that it wrote to, which is yet to be synced.
    fn append(&self, current: &mut Option<OpenFile>, batch: &Batch<'_>) -> Result<Option<Arc<File>>> {
        let (mut renderer, mut lines) = (Renderer::new(batch.collection), String::new());
        let mut events = batch.events.iter().peekable();
        while events.peek().is_some() {
            if let Some(full) = current.take_if(|open| self.rollover.is_due(open)) {
                full.file.sync_data().map_err(failed)?;
            }
            let open = match current {
                Some(open) => open,
                None => {
                    let file = Arc::new(self.series.create_next().map_err(failed)?);
                    current.insert(OpenFile { file, bytes: 0, events: 0, opened: Instant::now() })
                }
            };
            lines.clear();
            for event in events.by_ref() {
                renderer.write(event, &mut lines)?;
                lines.push('\n');
                open.events += 1;
                if lines.len() >= PIECE_BYTES || self.rollover.is_full(open, lines.len()) {
                    break;
                }
            }
            if let Err(cause) = (&*open.file).write_all(lines.as_bytes()) {
                // If this fails too, the torn line is cut off before the next file is begun.
                let _ = open.file.set_len(open.bytes);
                current.take_if(|open| open.file.metadata().is_ok_and(|file| file.len() != open.bytes));
                return Err(failed(cause));
            }
            open.bytes += lines.len() as u64;
        }
        Ok(current.as_ref().map(|open| open.file.clone()))
    }
}

#[async_trait]
impl Target for FileWriter {
    fn is_keyed(&self) -> bool {
        false
    }

    async fn write(&self, batch: &Batch<'_>, fence: &dyn Fence) -> Result<Vec<Ignored>> {
        fence.confirm().await?;
        let mut current = self.current.lock().await;
        block_in_place(|| {
            let written = self.append(&mut current, batch)?;
            drop(current);
            // A sync that failed is never tried again: the kernel may have dropped the pages.
            let unsynced = |cause| Error::new(ErrorKind::Storage, format!("cannot sync a file: {cause}"));
            written.map_or(Ok(()), |file| file.sync_data().map_err(unsynced)).map(|()| Vec::new())
        })
    }
}

fn failed(cause: io::Error) -> Error {
    let is_full = matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    let kind = if is_full { ErrorKind::SourceUnreachable } else { ErrorKind::Storage };
    Error::new(kind, format!("cannot write under --files-dir: {cause}"))
}

impl Rollover {
    const DEFAULT: Self = Self { bytes: 128 << 20, events: u64::MAX, age: Duration::MAX };

    fn parse(text: &str) -> Result<Self> {
        let wrong = || {
            Error::new(ErrorKind::Invalid, "it is not a list of limits")
                .with_hint("Write one or more of 'FileSize:128M, EventCount:10000, Interval:30s'")
        };
        let mut rollover = Self::DEFAULT;
        for part in text.to_ascii_lowercase().split(',') {
            let (limit, value) = part.split_once([':', '=']).ok_or_else(wrong)?;
            let value = value.trim();
            let (number, unit) = value.split_at(value.find(|c: char| !c.is_ascii_digit()).unwrap_or(value.len()));
            let number = u64::from(number.parse::<u32>().ok().filter(|number| *number > 0).ok_or_else(wrong)?);
            match (limit.trim(), unit) {
                ("eventcount", "") => rollover.events = number,
                ("filesize", "k") => rollover.bytes = number << 10,
                ("filesize", "m") => rollover.bytes = number << 20,
                ("filesize", "g") => rollover.bytes = number << 30,
                ("interval", "s") => rollover.age = Duration::from_secs(number),
                ("interval", "m") => rollover.age = Duration::from_secs(number * 60),
                ("interval", "h") => rollover.age = Duration::from_secs(number * 3600),
                _ => return Err(wrong()),
            }
        }
        Ok(rollover)
    }

    fn is_full(&self, open: &OpenFile, unwritten_bytes: usize) -> bool {
        open.bytes + unwritten_bytes as u64 >= self.bytes || open.events >= self.events
    }

    fn is_due(&self, open: &OpenFile) -> bool {
        self.is_full(open, 0) || open.opened.elapsed() >= self.age
    }
}
