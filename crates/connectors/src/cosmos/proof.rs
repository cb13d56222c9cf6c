//! Learning that a partition has delivered all that was written before some moment.
//!
//! A throttled change stream returns an empty page, so an empty page proves nothing. A survey reads the clock and
//! then asks for fresh tokens, from which only later writes are read. Any of three things ends the proof, at a page
//! that was asked for after the survey and [looks like the end](super::partition):
//!
//! 1. The partition's token is one of the fresh ones. It is then at the very place that the survey found.
//! 2. The partition has delivered a write that a stream from a fresh token has too. A partition keeps its writes in
//!    order and only the latest of each document, so all earlier ones have come. This serves while writes go on.
//! 3. [`QUIET_PAGES`] pages in a row were empty, over more than the second after which request units are renewed,
//!    and beside each the service answered a read that could not be empty. Tokens are opaque and a delete moves them
//!    without an event, so on an idle partition this may be all that there is to go on. It is evidence, not proof.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bson::RawDocumentBuf;
use tailwater_model::{Result, SourceTime};

use super::collection::Collection;
use super::errors::THROTTLED;
use super::page::ChangePage;
use super::position::Place;

const QUIET_PAGES: u32 = 16;
/// A query is weaker evidence than a page of the same partition.
const QUIET_WITHOUT_WITNESS: Duration = Duration::from_secs(4);
/// Between the empty pages of a proof.
pub(super) const QUIET_PAUSE: Duration = Duration::from_millis(100);
/// So that some of the quiet pages are a cursor's first, as the read beside them is.
const QUIET_PAGES_PER_CURSOR: u32 = 4;

pub(super) struct Survey {
    pub time: SourceTime,
    pub tokens: Vec<RawDocumentBuf>,
}

pub(super) struct Proof {
    survey: Arc<Survey>,
    /// Fresh tokens from when the partition came near its end.
    marks: Vec<RawDocumentBuf>,
    /// The keys of documents that were written after the marks.
    later_keys: HashSet<Vec<u8>>,
    has_passed: bool,
    quiet_pages: u32,
    began: Instant,
}

impl Proof {
    pub fn new(survey: Arc<Survey>) -> Self {
        Self {
            survey,
            marks: Vec::new(),
            later_keys: HashSet::new(),
            has_passed: false,
            quiet_pages: 0,
            began: Instant::now(),
        }
    }

    pub fn wants_new_cursor(&self) -> bool {
        self.quiet_pages % QUIET_PAGES_PER_CURSOR == QUIET_PAGES_PER_CURSOR - 1
    }

    /// Takes in the page that brought the partition to `place`. Returns the survey's time if that ends the proof.
    pub fn weigh(&mut self, page: &ChangePage, place: &Place, looks_like_end: bool) -> Option<SourceTime> {
        let Place { token, witness } = place;
        self.quiet_pages = if page.is_empty() { self.quiet_pages + u32::from(looks_like_end) } else { 0 };
        self.has_passed |= self.survey.tokens.contains(token)
            || self.marks.contains(token)
            || !self.later_keys.is_empty() && page.changes().any(|change| self.later_keys.contains(change.key.bytes));
        if !page.is_empty() && !looks_like_end {
            self.marks.clear();
        }
        let is_quiet =
            self.quiet_pages >= QUIET_PAGES && (witness.is_some() || self.began.elapsed() >= QUIET_WITHOUT_WITNESS);
        (looks_like_end && (self.has_passed || is_quiet)).then_some(self.survey.time)
    }

    /// After a short page that did not end the proof, finds writes that are later than the survey.
    pub async fn look_ahead(
        &mut self,
        collection: &Collection,
        page: &ChangePage,
        partition: (usize, usize),
    ) -> Result<()> {
        if self.marks.is_empty() {
            let (index, partitions) = partition;
            self.marks = collection.fresh_tokens().await?;
            // After a split, which of the tokens are this partition's is not known.
            if self.marks.len() == partitions {
                self.marks = vec![self.marks.swap_remove(index)];
            }
            return Ok(());
        }
        self.later_keys.clear();
        let delivered: HashSet<_> = page.changes().filter_map(|change| Some(change.document?.bytes)).collect();
        for mark in &self.marks {
            let later = match collection.watch(mark, page.len() + 1).await {
                Err(error) if error.kind == THROTTLED => continue,
                other => other?.1,
            };
            // The page came first, so its version of a document may be an older one. The content tells.
            self.has_passed |= later.changes().any(|it| it.document.is_some_and(|it| delivered.contains(it.bytes)));
            self.later_keys.extend(later.changes().map(|change| change.key.bytes.to_vec()));
        }
        Ok(())
    }
}
