//! Shared cursors. Every change stream scans the whole oplog, so the feeds of one database take their events from one.
//!
//! A feed is a subscription, which remembers what it has been given and passes over anything that it is given again.
//! A lane is a cursor and the subscriptions that it serves, opened at the earliest of their positions. So lanes can be
//! stopped, split and merged at any moment, and how that is done decides only speed and the load on the source. A
//! subscription that is behind gets a lane of its own, which is merged into the others once it has caught up.

mod event;
mod filter;
mod hub;
mod lane;
mod subscription;

use std::sync::Arc;

use async_trait::async_trait;
use tailwater_model::{Result, SourcePosition, SourceTime};

pub use self::filter::check_query;
pub(super) use self::hub::{Hub, Hubs};
use self::subscription::Subscription;
use super::Collection;
use crate::{Feed, FeedPage};

pub(super) struct SharedFeed {
    hub: Arc<Hub>,
    subscription: Arc<Subscription>,
}

impl SharedFeed {
    pub fn of(collection: &Collection, from: &SourcePosition) -> Self {
        Self::start(collection.hub.clone(), Subscription::new(vec![(collection.clone(), from.clone())], false))
    }

    /// The collections are of the hub's database.
    pub fn together(hub: Arc<Hub>, members: Vec<(Collection, SourcePosition)>) -> Self {
        Self::start(hub, Subscription::new(members, true))
    }

    fn start(hub: Arc<Hub>, subscription: Arc<Subscription>) -> Self {
        hub.admit(subscription.clone());
        Self { hub, subscription }
    }
}

#[async_trait]
impl Feed for SharedFeed {
    async fn next_page(&mut self) -> Result<FeedPage> {
        if self.subscription.unpark() {
            self.hub.admit(self.subscription.clone());
        }
        self.subscription.next_page().await
    }

    fn must_reach(&mut self, time: SourceTime) {
        self.hub.want(time);
    }

    fn failed_members(&self) -> Vec<usize> {
        self.subscription.failed_members()
    }
}

impl Drop for SharedFeed {
    fn drop(&mut self) {
        self.subscription.close();
    }
}
