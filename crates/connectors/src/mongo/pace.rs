//! How long a slice of cluster time should be. A poor guess costs speed only.
//!
//! A cluster time is a second and a count of ticks within it. Taking every second to have as many ticks as the busiest
//! so far makes that one scale. Until a whole second has been read, slices stay inside the current one, and find its end
//! by running past it.

use tailwater_model::SourceTime;

use super::reply::timestamp;

pub(super) const SLICE_BYTES: u64 = 5 << 20;

pub(super) struct Pace {
    ticks_per_second: u64,
    slice_ticks: u64,
    first_second: u32,
    latest_second: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { ticks_per_second: 1, slice_ticks: 1, first_second: u32::MAX, latest_second: 0 }
    }
}

impl Pace {
    /// Takes a time that the source has really had.
    pub fn note(&mut self, time: SourceTime) {
        let time = timestamp(time);
        self.ticks_per_second = self.ticks_per_second.max(u64::from(time.increment) + 1);
        (self.first_second, self.latest_second) = (self.first_second.min(time.time), self.latest_second.max(time.time));
    }

    fn ticks(&self, time: SourceTime) -> u64 {
        let time = timestamp(time);
        u64::from(time.time) * self.ticks_per_second + u64::from(time.increment).min(self.ticks_per_second - 1)
    }

    pub fn adjust(&mut self, from: SourceTime, to: SourceTime, bytes: u64) {
        let ran_past_its_second = u64::from(timestamp(to).increment) >= self.ticks_per_second;
        if !ran_past_its_second {
            let ticks = self.ticks(to).saturating_sub(self.ticks(from)).max(1);
            // A slice may have been small only because its second had few ticks, so the length at most doubles.
            self.slice_ticks = ticks.saturating_mul(SLICE_BYTES).div_ceil(bytes.max(SLICE_BYTES / 2));
        }
    }

    /// Always later than `start`.
    pub fn end_of_slices(&self, start: SourceTime, slices: u64) -> SourceTime {
        let length = self.slice_ticks.saturating_mul(slices);
        if self.latest_second < self.first_second.saturating_add(2) {
            return SourceTime(start.0.max(u64::from(self.latest_second) << 32).saturating_add(length));
        }
        let ticks = self.ticks(start).saturating_add(length);
        let seconds = (ticks / self.ticks_per_second).min(u32::MAX.into());
        SourceTime((seconds << 32) | (ticks % self.ticks_per_second))
    }
}

/// How many events a cursor finds in a tick. What it reads past the end of its slice is wasted.
#[derive(Default)]
pub(super) struct Density {
    /// Where the scan first stood in its present second, and where it stands.
    since: SourceTime,
    at: SourceTime,
    events: usize,
    /// Those of the batches that left it where it stands, as inside a large transaction.
    events_in_place: usize,
}

impl Density {
    /// Takes a batch's size, and where the scan stood after it.
    pub fn note(&mut self, events: usize, at: SourceTime) {
        let events_in_place = if at == self.at { self.events_in_place + events } else { 0 };
        *self = match ticks_between(self.since, at) {
            Some(_) => Self { since: self.since, at, events: self.events + events, events_in_place },
            None => Self { since: at, at, ..Self::default() },
        };
    }

    /// A few more than there seem to be until `end`, if that can be told.
    pub fn events_through(&self, end: SourceTime) -> Option<usize> {
        let per_tick = self.events as f64 / ticks_between(self.since, self.at).filter(|ticks| *ticks > 0.0)?;
        Some(((ticks_between(self.at, end)? + 0.25) * per_tick) as usize + self.events_in_place + 16)
    }
}

fn ticks_between(from: SourceTime, to: SourceTime) -> Option<f64> {
    (timestamp(from).time == timestamp(to).time).then(|| to.0.saturating_sub(from.0) as f64)
}
