//! Turns a batch into bulk writes that leave what its events, one by one, would have left.

use std::collections::HashSet;

use tailwater_model::Result;

use super::bulk::{Bulk, DUPLICATE_KEY, Kind, Refusal};
use crate::targets::Operation;

/// Not the server's: it counts an update or delete of nothing as done.
pub(super) const KEY_NOT_FOUND: i64 = -1;
/// A replacement may not have a field whose name begins with `$`, though an inserted document may.
const DOLLAR_PREFIXED_FIELD: i64 = 52;

/// The events that were refused for a duplicate key. The other refusals are added to `others`.
fn clashes(refusals: Vec<Refusal>, others: &mut Vec<Refusal>) -> Vec<usize> {
    others.extend(refusals.iter().filter(|refusal| refusal.code != DUPLICATE_KEY));
    refusals.iter().filter(|refusal| refusal.code == DUPLICATE_KEY).map(|refusal| refusal.event).collect()
}

impl Bulk<'_> {
    /// Writes only the last version of each document, whatever the collection holds.
    pub async fn converge(&self, report_missing: bool) -> Result<Vec<Refusal>> {
        let last = self.last_of_each_key();
        let (deletes, others) = self.split(&last, |operation| operation == Operation::Delete);
        // What is loaded or inserted is mostly new, and an insert costs MongoDB far less than an upsert.
        let is_metered = self.server.0.is_metered();
        let (mut upserts, inserts) = self.split(&others, |operation| is_metered || operation == Operation::Update);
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
        upserts.extend(clashes(self.write(Kind::Insert, &inserts).await?, &mut refusals));
        upserts.sort_unstable();
        // A value of a unique index may be given up by a later write.
        let clashing = clashes(self.replace(Kind::Upsert, &upserts).await?, &mut refusals);
        let refused = self.replace(Kind::Upsert, &clashing).await?;
        if clashing.len() < 2 {
            refusals.extend(refused);
            return Ok(refusals);
        }
        // Documents that have swapped such values can be written only once their old versions are gone.
        let clashing = clashes(refused, &mut refusals);
        if clashing.len() > 1 {
            self.write(Kind::Delete, &clashing).await?;
        }
        refusals.extend(self.replace(Kind::Upsert, &clashing).await?);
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
