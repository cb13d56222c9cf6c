//! Turns a batch into bulk writes that leave what its events, one by one, would have left.

use std::collections::{HashMap, HashSet};

use tailwater_model::Result;

use super::bulk::{Bulk, DUPLICATE_KEY, Kind, Refusal};
use crate::targets::Operation;

/// Not the server's: it counts an update or delete of nothing as done.
pub(super) const KEY_NOT_FOUND: i64 = -1;
/// A replacement may not have a field whose name begins with `$`, though an inserted document may.
const DOLLAR_PREFIXED_FIELD: i64 = 52;

impl Bulk<'_> {
    /// Writes only the last version of each document, whatever the collection holds.
    pub async fn converge(&self, report_missing: bool) -> Result<Vec<Refusal>> {
        // Documents of a load or of a backlog are mostly new, and an insert costs the server far less than an upsert.
        let last = self.last_of_each_key();
        let (deletes, others) = self.split(&last, |operation| operation == Operation::Delete);
        let (mut upserts, inserts) = self.split(&others, |operation| operation == Operation::Update);
        let mut refusals = Vec::new();
        if report_missing {
            let (_, missing) = self.find(&deletes).await?;
            let written: HashSet<_> = self
                .events
                .iter()
                .filter(|event| event.operation != Operation::Delete)
                .map(|event| event.key)
                .collect();
            refusals.extend(missing.into_iter().filter(|refusal| !written.contains(self.events[refusal.event].key)));
        }
        refusals.extend(self.write(Kind::Delete, &deletes).await?);
        let mut refused = self.write(Kind::Insert, &inserts).await?;
        upserts.extend(refused.extract_if(.., |refusal| refusal.code == DUPLICATE_KEY).map(|refusal| refusal.event));
        upserts.sort_unstable();
        refused.extend(self.replace(Kind::Upsert, &upserts).await?);
        let clashing = refused.extract_if(.., |refusal| refusal.code == DUPLICATE_KEY);
        let clashing: HashMap<_, _> = clashing.map(|refusal| (self.events[refusal.event].key, refusal.event)).collect();
        refusals.extend(refused);
        if clashing.is_empty() {
            return Ok(refusals);
        }

        // Documents that swap values of a unique index need the steps that were left out.
        let steps = self.writable().filter(|index| clashing.contains_key(self.events[*index].key)).collect::<Vec<_>>();
        for wave in self.waves(&steps) {
            let (deletes, upserts) = self.split(wave, |operation| operation == Operation::Delete);
            self.write(Kind::Delete, &deletes).await?;
            let refused = self.replace(Kind::Upsert, &upserts).await?.into_iter();
            refusals.extend(refused.filter(|refusal| clashing[self.events[refusal.event].key] == refusal.event));
        }
        Ok(refusals)
    }

    /// Writes every event as what it is. It stops after the first bulk writes with a refusal that is not `ignorable`.
    pub async fn replay(&self, ignorable: impl Fn(i64) -> bool) -> Result<Vec<Refusal>> {
        let (all, mut refusals) = (self.writable().collect::<Vec<_>>(), Vec::new());
        for wave in self.waves(&all) {
            let (inserts, changes) =
                self.split(wave, |operation| matches!(operation, Operation::Select | Operation::Insert));
            let (changes, mut refused) = self.find(&changes).await?;
            let (deletes, updates) = self.split(&changes, |operation| operation == Operation::Delete);
            // In this order, a value of a unique index is given up before it is taken again.
            refused.extend(self.write(Kind::Delete, &deletes).await?);
            refused.extend(self.replace(Kind::Replace, &updates).await?);
            refused.extend(self.write(Kind::Insert, &inserts).await?);
            let goes_on = refused.iter().all(|refusal| ignorable(refusal.code));
            refusals.extend(refused);
            if !goes_on {
                break;
            }
        }
        Ok(refusals)
    }

    async fn replace(&self, kind: Kind, events: &[usize]) -> Result<Vec<Refusal>> {
        let mut refusals = self.write(kind, events).await?;
        let unusual = refusals.extract_if(.., |refusal| refusal.code == DOLLAR_PREFIXED_FIELD);
        let unusual: Vec<_> = unusual.map(|refusal| refusal.event).collect();
        self.write(Kind::Delete, &unusual).await?;
        refusals.extend(self.write(Kind::Insert, &unusual).await?);
        Ok(refusals)
    }

    /// The events whose documents the collection has, and refusals for the rest.
    async fn find(&self, events: &[usize]) -> Result<(Vec<usize>, Vec<Refusal>)> {
        let ids: Vec<_> = events.iter().map(|index| self.events[*index].id).collect();
        let held = self.server.held(self.collection, &ids).await?;
        let (found, missing): (_, Vec<_>) = events.iter().partition(|index| held.contains(self.events[**index].key));
        Ok((found, missing.into_iter().map(|event| Refusal { event, code: KEY_NOT_FOUND }).collect()))
    }

    /// An update with no document is passed over. The delete that took the document away follows.
    fn writable(&self) -> impl DoubleEndedIterator<Item = usize> {
        let indexed = self.events.iter().enumerate();
        indexed.filter(|(_, event)| event.operation == Operation::Delete || event.document.is_some()).map(|(at, _)| at)
    }

    fn last_of_each_key(&self) -> Vec<usize> {
        let mut seen = HashSet::with_capacity(self.events.len());
        let mut last: Vec<_> = self.writable().rev().filter(|index| seen.insert(self.events[*index].key)).collect();
        last.reverse();
        last
    }

    fn split(&self, events: &[usize], is_first: impl Fn(Operation) -> bool) -> (Vec<usize>, Vec<usize>) {
        events.iter().partition(|index| is_first(self.events[**index].operation))
    }

    /// Cuts events into runs in which no key comes twice.
    fn waves<'a>(&self, events: &'a [usize]) -> Vec<&'a [usize]> {
        let (mut waves, mut start, mut seen) = (Vec::new(), 0, HashSet::new());
        for (position, key) in events.iter().map(|index| self.events[*index].key).enumerate() {
            if !seen.insert(key) {
                waves.push(&events[start..position]);
                (start, seen) = (position, HashSet::from([key]));
            }
        }
        waves.push(&events[start..]);
        waves
    }
}
