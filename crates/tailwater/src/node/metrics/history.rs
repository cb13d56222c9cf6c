//! How much of its history each source has, and how much of that is left before a table falls out of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use parking_lot::Mutex;
use tailwater_model::{Location, LocationId};
use tokio::time::timeout;

use super::PATIENCE;
use super::sheet::{Sheet, labels};
use crate::node::member::Member;

/// A source is asked no more often than this, and gets no longer to answer.
const ASK_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Histories(Mutex<BTreeMap<LocationId, Inquiry>>);

/// A question that runs by itself, so that an answer which is late for one scrape serves the next.
#[derive(Clone)]
struct Inquiry {
    asked: Instant,
    answer: Shared<BoxFuture<'static, Option<Duration>>>,
    previous_answer: Option<Duration>,
}

impl Histories {
    pub async fn read(&self, member: &Arc<Member>, lags: &BTreeMap<LocationId, Duration>, sheet: &mut Sheet) {
        let catalog = member.catalog.current();
        self.0.lock().retain(|location, _| lags.contains_key(location));
        let locations = lags.iter().filter_map(|(id, lag)| Some((catalog.location_by_id(*id)?, *lag)));
        let windows = locations.map(|(location, lag)| {
            let (inquiry, name) = (self.inquiry(member, location), labels([("location", &location.name)]));
            async move {
                let window = timeout(PATIENCE, inquiry.answer).await.unwrap_or(inquiry.previous_answer)?;
                Some((name, window, lag))
            }
        });
        let windows: Vec<_> = join_all(windows.collect::<Vec<_>>()).await.into_iter().flatten().collect();
        let whole = windows.iter().map(|(name, window, _)| (name.clone(), window.as_secs_f64()));
        sheet.series("tailwater_oplog_window_seconds", "The age of the oldest change that the source has.", whole);
        let left = windows.iter().map(|(name, window, lag)| (name.clone(), window.saturating_sub(*lag).as_secs_f64()));
        sheet.series("tailwater_oplog_left_seconds", "The window, less the lag of the table furthest behind.", left);
    }

    fn inquiry(&self, member: &Arc<Member>, location: &Location) -> Inquiry {
        let mut inquiries = self.0.lock();
        let last = inquiries.get(&location.id);
        if let Some(recent) = last.filter(|last| last.asked.elapsed() < ASK_INTERVAL) {
            return recent.clone();
        }
        let previous_answer = last.and_then(|last| last.answer.clone().now_or_never()?);
        let (ingest, source) = (member.ingest.clone(), location.clone());
        let ask = async move { Some(ingest.connector(&source).await.ok()?.history_start().await.ok()??.age()) };
        let answer = tokio::spawn(timeout(ASK_INTERVAL, ask)).map(|answer| answer.ok()?.ok()?).boxed().shared();
        let inquiry = Inquiry { asked: Instant::now(), answer, previous_answer };
        inquiries.insert(location.id, inquiry.clone());
        inquiry
    }
}
