//! Finding and creating files without leaving `--files-dir`.
//!
//! Each step is opened relative to the one before it and never through a symbolic link, so no name and no change to
//! the directories meanwhile can lead outside.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, Mode, OFlags, mkdirat, openat};
use rustix::io::Errno;
use tailwater_model::Result;
use tailwater_model::application::bad_property;

const MAX_NAME_BYTES: usize = 200;
const INSIDE: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// `events.json` stands for `events.000000.json`, `events.000001.json` and so on.
pub(super) struct Series {
    root: PathBuf,
    steps: Vec<String>,
    /// With its period, as is the suffix if there is one.
    prefix: String,
    suffix: String,
}

fn is_plain(name: &str) -> bool {
    !matches!(name, "." | "..") && name.len() <= MAX_NAME_BYTES && !name.contains(|c: char| c == '/' || c.is_control())
}

impl Series {
    pub fn new(root: &Path, directory: &str, name: &str) -> Result<Self> {
        let steps: Vec<_> = directory.split('/').filter(|step| !matches!(*step, "" | ".")).map(str::to_owned).collect();
        if directory.starts_with('/') || !steps.iter().all(|step| is_plain(step)) {
            return Err(bad_property("Directory", "must be a relative path that stays under --files-dir"));
        }
        if !is_plain(name) {
            let why = format!("must be a name of at most {MAX_NAME_BYTES} bytes with no directory, under --files-dir");
            return Err(bad_property("FileName", why));
        }
        let (stem, suffix) = name.split_at(name.rfind('.').filter(|period| *period > 0).unwrap_or(name.len()));
        Ok(Self { root: root.to_owned(), steps, prefix: format!("{stem}."), suffix: suffix.to_owned() })
    }

    /// The file is locked for as long as it is open, which tells others that its last line may still be written.
    pub fn create_next(&self) -> io::Result<File> {
        let directory = self.open_directory()?;
        let mut last = None;
        for entry in Dir::read_from(&directory)? {
            last = last.max(entry?.file_name().to_str().ok().and_then(|name| self.number_of(name)));
        }
        if let Some(last) = last {
            cut_torn_line(&directory, &self.name_of(last))?;
        }
        let mut number = last.map_or(0, |last| last + 1);
        loop {
            let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL | INSIDE;
            match openat(&directory, self.name_of(number), flags, Mode::from_raw_mode(0o640)) {
                Err(Errno::EXIST) => number += 1,
                created => {
                    let file = File::from(created?);
                    file.lock()?;
                    return directory.sync_all().map(|()| file);
                }
            }
        }
    }

    fn name_of(&self, number: u64) -> String {
        format!("{}{number:06}{}", self.prefix, self.suffix)
    }

    fn number_of(&self, name: &str) -> Option<u64> {
        let number = name.strip_prefix(&self.prefix)?.strip_suffix(&self.suffix)?.parse::<u32>().ok()?.into();
        (self.name_of(number) == name).then_some(number)
    }

    fn open_directory(&self) -> io::Result<File> {
        if !self.root.exists() {
            std::fs::create_dir_all(&self.root)?;
            File::open(self.root.join(".."))?.sync_all()?;
        }
        let mut directory = File::open(&self.root)?;
        for step in &self.steps {
            match mkdirat(&directory, step.as_str(), Mode::from_raw_mode(0o750)) {
                Err(Errno::EXIST) => {}
                made => made.map_err(io::Error::from).and_then(|()| directory.sync_all())?,
            }
            directory = match openat(&directory, step.as_str(), OFlags::DIRECTORY | INSIDE, Mode::empty()) {
                Err(Errno::NOTDIR | Errno::LOOP) => {
                    return Err(io::Error::other(format!("{step} is a symbolic link or a file, not a directory")));
                }
                opened => opened?.into(),
            };
        }
        Ok(directory)
    }
}

/// A crash can leave half a line. No checkpoint covers it, so its event comes again.
fn cut_torn_line(directory: &File, name: &str) -> io::Result<()> {
    let Ok(file) = openat(directory, name, OFlags::RDWR | OFlags::NONBLOCK | INSIDE, Mode::empty()) else {
        return Ok(());
    };
    let file = File::from(file);
    if file.try_lock().is_err() {
        return Ok(());
    }
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.nlink() != 1 {
        return Ok(());
    }
    let (mut end, mut buffer) = (metadata.len(), vec![0; 64 << 10]);
    while end > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        let line_end = block.iter().rposition(|byte| *byte == b'\n');
        end = start + line_end.map_or(0, |at| at as u64 + 1);
        if line_end.is_some() {
            break;
        }
    }
    if end < metadata.len() { file.set_len(end).and_then(|()| file.sync_data()) } else { Ok(()) }
}
