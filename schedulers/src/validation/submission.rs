//! Checks a submission against its queue, and applies that queue's defaults.

use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::{Lifetimes, QueueState, SchedulerKind};
use spinnery_records::{ApplicationId, Ask, ExecutionType, Location, Priority, Resources};

use super::{AskError, asks};
use crate::placement_rules::workflow_priority;
use crate::state::{ApplicationMaster, PartitionKey, Queue, QueueKey, State};
use crate::{Refusal, access, limits};

/// A new application, as far as the scheduler needs to know it.
#[derive(Clone, Debug)]
pub struct Submission {
    pub id: ApplicationId,
    pub user: Arc<str>,
    /// The user's groups, the primary one first.
    pub groups: Vec<String>,
    /// The queue that was asked for, which mapping rules may overrule.
    pub queue: String,
    pub name: String,
    pub tags: Vec<String>,
    /// The groups of the user that `Placement::tagged_user` finds in the tags, if it finds one.
    pub tagged_groups: Vec<String>,
    pub priority: Option<Priority>,
    /// The label for asks that name none.
    pub label: Option<Arc<str>>,
    pub lifetime: Option<Duration>,
    /// The asks for the container of the ApplicationMaster (AM). There are none if it is unmanaged.
    pub am: Vec<Ask>,
}

/// An accepted [`Submission`], with the queue's defaults and limits applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accepted {
    /// The queue's full path.
    pub queue: Arc<str>,
    pub priority: Priority,
    pub lifetime: Option<Duration>,
    pub am: Option<Resources>,
    pub am_label: Arc<str>,
}

/// Why a [`Submission`] was not accepted. Hadoop throws the first three from `submitApplication`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    InvalidRequest(#[from] AskError),
    /// An access list does not allow it.
    #[error("{0}")]
    Denied(String),
    /// A mapping rule rejects it.
    #[error("{0}")]
    Unplaced(String),
    /// Hadoop lets the call succeed, and fails the application with this text.
    #[error(transparent)]
    Failed(#[from] Refusal),
}

impl Submission {
    /// A submission with an unmanaged AM, which leaves everything optional to the queue's defaults.
    pub fn new(id: ApplicationId, user: &str, queue: &str) -> Self {
        Submission {
            id,
            user: user.into(),
            groups: Vec::new(),
            queue: queue.to_owned(),
            name: String::new(),
            tags: Vec::new(),
            tagged_groups: Vec::new(),
            priority: None,
            label: None,
            lifetime: None,
            am: Vec::new(),
        }
    }
}

/// Checks everything but the AM, which [`prepare_am`] has checked.
pub(crate) fn accept(
    state: &State,
    submission: &Submission,
    leaf: QueueKey,
    am: &ApplicationMaster,
) -> Result<Accepted, Rejection> {
    let &Submission { id, ref user, ref groups, ref tags, .. } = submission;
    let path = state.queues[leaf].path.clone();
    let wanted =
        workflow_priority(&state.plan.placement.workflows, tags, &path).or(submission.priority);
    let priority = access::grant_priority(state, id, leaf, wanted, user, groups);
    let priority = priority.map_err(Rejection::Denied)?;
    if !access::may_submit_to(state, leaf, user, groups) {
        return Err(Rejection::Denied(format!(
            "User {user} does not have permission to submit {id} to queue {path}"
        )));
    }
    let is_full = state.applications.len() >= state.plan.maximum_applications as usize;
    if is_full && state.plan.kind == SchedulerKind::Capacity {
        return Err(Refusal(format!(
            "Maximum system application limit reached,cannot accept submission of \
             application: {id}"
        ))
        .into());
    }
    check_entry(state, id, user, leaf)?;

    let Lifetimes { default, maximum } = state.queues[leaf].spec.lifetimes;
    let lifetime = submission.lifetime.or(default);
    Ok(Accepted {
        queue: path,
        priority,
        lifetime: lifetime.into_iter().chain(maximum).min(),
        am: (!am.asks.is_empty()).then_some(am.size),
        am_label: state.cluster.partitions[am.partition].label.clone(),
    })
}

/// Checks and rounds the asks for an AM. It also returns the size whose vcores were ignored, as
/// [`asks::prepare_asks`] does.
pub(crate) fn prepare_am(
    state: &State,
    leaf: QueueKey,
    label: Option<&Arc<str>>,
    mut asks: Vec<Ask>,
) -> Result<(ApplicationMaster, Option<Resources>), Rejection> {
    if asks.is_empty() {
        return Ok((am_with(state, asks), None));
    }
    let is_total = |ask: &&Ask| ask.location == Location::Anywhere;
    let [total] =
        asks.iter().filter(is_total).cloned().collect::<Vec<_>>().try_into().map_err(|_| {
            let rule = "Invalid resource request, exactly one resource request with * is required";
            AskError::Resource(rule.to_owned())
        })?;
    for ask in &mut asks {
        ask.key = total.key;
        ask.size = total.size;
        ask.count = 1;
    }
    let ignored =
        asks::prepare_asks(state, leaf, label, &mut asks).map_err(|error| match error {
            AskError::QueueHasNone(message) => Rejection::Failed(Refusal(message)),
            error => error.into(),
        })?;
    Ok((am_with(state, asks), ignored))
}

/// The AM that prepared asks describe. An unmanaged one has none.
pub(super) fn am_with(state: &State, mut asks: Vec<Ask>) -> ApplicationMaster {
    // An AM is guaranteed whatever it was asked for as, since its eviction would end the attempt.
    asks.iter_mut().for_each(|ask| ask.execution_type = ExecutionType::Guaranteed);
    let total = asks.iter().find(|ask| ask.location == Location::Anywhere);
    let size = match total {
        Some(total) => total.size,
        // `FiCaSchedulerApp` counts an unmanaged AM as one of the smallest size.
        None if state.plan.kind == SchedulerKind::Capacity => state.plan.allocation.minimum,
        None => Resources::ZERO,
    };
    let partition = total.map_or(PartitionKey::DEFAULT, |total| state.partition_for(total));
    ApplicationMaster { asks, size, partition, is_awaited: false }
}

/// Checks that a leaf is running, and may take one more application of this user.
pub(super) fn check_entry(
    state: &State,
    id: ApplicationId,
    user: &str,
    leaf: QueueKey,
) -> Result<(), Refusal> {
    let refuse = |reason: String| {
        Err(Refusal(format!(
            "org.apache.hadoop.security.AccessControlException: Queue {reason}: {id}"
        )))
    };
    let is_stopped = |(_, queue): &(_, &Queue)| queue.spec.state == QueueState::Stopped;
    if let Some((_, stopped)) = state.queues.upward(leaf).find(is_stopped) {
        return refuse(format!(
            "{} is STOPPED. Cannot accept submission of application",
            stopped.path
        ));
    }
    let Some((of_queue, of_user)) = limits::maximum_applications(state, leaf) else {
        return Ok(());
    };
    let queue = &state.queues[leaf];
    let path = &queue.path;
    let all = queue.applications;
    if all >= of_queue {
        return refuse(format!(
            "{path} already has {all} applications, cannot accept submission of application"
        ));
    }
    let own = queue.leaf.users.get(user).map_or(0, |&user| state.users[user].applications.len());
    if own >= of_user as usize {
        return refuse(format!(
            "{path} already has {own} applications from user {user} cannot accept submission \
             of application"
        ));
    }
    Ok(())
}

/// The AM of an application that was accepted before a restart. As in Hadoop, one that is
/// yet to be placed gets the largest container now allowed, and runs on any node if labels have
/// been turned off.
pub(crate) fn restore_am(
    state: &State,
    leaf: QueueKey,
    label: Option<&Arc<str>>,
    mut asks: Vec<Ask>,
) -> ApplicationMaster {
    let maximum = state.maximum_allocation_in(leaf);
    for ask in &mut asks {
        ask.size = asks::normalize(state, ask.size, maximum);
        if ask.location == Location::Anywhere && ask.partition.is_none() {
            ask.partition = asks::default_label(state, leaf, label);
        }
    }
    am_with(state, asks)
}
