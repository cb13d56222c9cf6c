//! How a leader moves its group towards the members and the leader that it should have.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode, Instant, LogIdOptionExt, RaftMetrics};
use tailwater_model::{NodeId, Result, failpoint};

use crate::Group;
use crate::types::RaftTypes;

type Metrics = RaftMetrics<RaftTypes>;

/// A replica this few entries behind can vote or lead without holding up commits for long.
const CAUGHT_UP_ENTRIES: u64 = 64;
const ANSWERS_WITHIN: Duration = Duration::from_millis(600);
const STEP_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn answers(metrics: &Metrics, node: u64) -> bool {
    let answered = metrics.heartbeat.as_ref().and_then(|all| *all.get(&node)?);
    answered.is_some_and(|answered| answered.elapsed() < ANSWERS_WITHIN)
}

pub(crate) fn matched(metrics: &Metrics, node: u64) -> Option<u64> {
    metrics.replication.as_ref().and_then(|all| all.get(&node)?.index())
}

fn is_caught_up(metrics: &Metrics, node: u64) -> bool {
    let near_end = |index| Some(index + CAUGHT_UP_ENTRIES) >= metrics.last_log_index;
    node == metrics.id || answers(metrics, node) && matched(metrics, node).is_some_and(near_end)
}

fn numbers(nodes: &BTreeSet<NodeId>) -> BTreeSet<u64> {
    nodes.iter().map(|node| node.0).collect()
}

impl Group {
    /// Takes one step, and returns whether none was needed. A new voter is a learner until it has caught up.
    pub async fn steer(
        &self,
        voters: &BTreeSet<NodeId>,
        learners: &BTreeSet<NodeId>,
        leaders: &BTreeSet<NodeId>,
    ) -> Result<bool> {
        if !leaders.contains(&self.node) && self.hand_over(leaders).await {
            return Ok(false);
        }
        let metrics = self.raft.metrics().borrow_watched().clone();
        let membership = metrics.membership_config.membership();
        let voters = numbers(voters);
        let wanted = &voters | &numbers(learners);
        let members: BTreeSet<_> = membership.nodes().map(|(node, _)| *node).collect();
        let present_voters: BTreeSet<_> = membership.voter_ids().collect();
        let surplus = &(&members - &wanted) - &present_voters;
        let can_vote = voters.difference(&present_voters).all(|node| is_caught_up(&metrics, *node))
            && 2 * voters.iter().filter(|node| is_caught_up(&metrics, **node)).count() > voters.len();

        let change = if metrics.membership_config != metrics.committed_membership_config {
            return Ok(false);
        } else if !wanted.is_subset(&members) {
            ChangeMembers::AddNodes(wanted.difference(&members).map(|node| (*node, EmptyNode {})).collect())
        } else if !surplus.is_empty() && !surplus.contains(&metrics.id) {
            ChangeMembers::RemoveNodes(surplus)
        } else if membership.get_joint_config() == std::slice::from_ref(&voters) {
            return Ok(surplus.is_empty() && leaders.contains(&self.node));
        } else if can_vote {
            ChangeMembers::ReplaceAllVoters(voters)
        } else {
            return Ok(false);
        };
        tracing::info!(group = %self.id, ?change, "changing members");
        let changed = tokio::time::timeout(STEP_TIMEOUT, self.raft.change_membership(change, true)).await;
        changed.map_err(|cause| self.unavailable(cause))?.map_err(|cause| self.unavailable(cause))?;
        if self.id != crate::GroupId::Catalog {
            failpoint::pass("shard.mid_move");
        }
        Ok(false)
    }

    /// Passes leadership to the candidate that is furthest along, and returns whether one was fit to be asked.
    pub async fn hand_over(&self, candidates: &BTreeSet<NodeId>) -> bool {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let fit = metrics
            .membership_config
            .voter_ids()
            .filter(|node| *node != metrics.id && candidates.contains(&NodeId(*node)) && is_caught_up(&metrics, *node));
        let Some(successor) = fit.max_by_key(|node| matched(&metrics, *node)) else { return false };
        let mut leader = self.watch_leader();
        if self.raft.trigger().transfer_leader(successor).await.is_ok() {
            let taken_over = leader.wait_for(|leader| leader.is_some_and(|leader| leader != self.node));
            let _ = tokio::time::timeout(STEP_TIMEOUT, taken_over).await;
        }
        true
    }
}
