//! Cheap looks for the pages, which search and sort at the edge what they get from here.

use std::cmp::Reverse;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use spinnery_records::{ApplicationId, ApplicationState, FinalStatus, NodeId, Resources};

use super::application::Application;
use super::{Caller, Core, Facts, Page, WebNode};

/// How many applications are looked at in one turn. Each costs far less than a report.
const GLANCES_PER_TURN: usize = 512;

pub struct Glance {
    pub facts: Arc<Facts>,
    pub queue: Arc<str>,
    /// Nothing, for a caller who may not view the application.
    pub held: Resources,
}

/// Which applications a list is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Any,
    Unended,
    /// Those that wait for their master, or for other containers.
    Waiting,
    /// By their state, or by their own verdict: a Spark job that fails is `FINISHED`.
    Failed,
    In(ApplicationState),
}

impl Stage {
    fn is_before_the_end(self) -> bool {
        match self {
            Stage::Unended | Stage::Waiting => true,
            Stage::Any | Stage::Failed => false,
            Stage::In(state) => !state.has_ended(),
        }
    }
}

impl Core {
    /// The newest first, from `start` on. It stops when it has found `most`.
    pub fn glances(
        &self,
        caller: &Caller,
        stage: Stage,
        start: Bound<ApplicationId>,
        most: usize,
    ) -> Page<ApplicationId, Glance> {
        let older = (Bound::Unbounded, start);
        if !stage.is_before_the_end() {
            let all = self.applications.range(older).rev().map(|(_, application)| &**application);
            return self.glance_at(all, caller, stage, most);
        }
        // To readers, an application has not ended until its end is stored.
        let unsaved = self.journal.unsaved().filter(|id| older.contains(id));
        let unretired = self.unretired.range(older).rev().take(GLANCES_PER_TURN).copied();
        let mut ids: Vec<_> = unretired.chain(unsaved).collect();
        ids.sort_unstable_by_key(|&id| Reverse(id));
        ids.dedup();
        let unended = ids.iter().filter_map(|&id| self.application(id).ok());
        self.glance_at(unended, caller, stage, most)
    }

    fn glance_at<'a>(
        &self,
        applications: impl Iterator<Item = &'a Application>,
        caller: &Caller,
        stage: Stage,
        most: usize,
    ) -> Page<ApplicationId, Glance> {
        let hides = self.settings.access.filters_lists;
        let mut items = Vec::with_capacity(most.min(GLANCES_PER_TURN));
        for (seen, application) in (1..).zip(applications) {
            if self.is_at(stage, caller, application)
                && (!hides || self.may_view(caller, application))
            {
                items.push(self.glance(caller, application));
            }
            if seen == GLANCES_PER_TURN || items.len() >= most {
                return Page { items, continues_after: Some(application.facts.id) };
            }
        }
        Page { items, continues_after: None }
    }

    fn glance(&self, caller: &Caller, application: &Application) -> Glance {
        Glance {
            facts: Arc::clone(&application.facts),
            queue: Arc::clone(&application.queue),
            held: match application.meter.held() {
                held if held.is_zero() || self.may_view(caller, application) => held,
                _ => Resources::ZERO,
            },
        }
    }

    fn is_at(&self, stage: Stage, caller: &Caller, application: &Application) -> bool {
        let state = self.journal.shown_state(application);
        match stage {
            Stage::Any => true,
            Stage::Unended => !state.has_ended(),
            Stage::Waiting if state == ApplicationState::Running => {
                self.scheduler.has_requests(application.facts.id)
                    && self.may_view(caller, application)
            }
            Stage::Waiting => !state.has_ended(),
            Stage::Failed => state.has_ended() && application.final_status == FinalStatus::Failed,
            Stage::In(wanted) => state == wanted,
        }
    }

    /// A node that is registered, or has departed.
    pub fn web_node(&self, id: &NodeId) -> Option<WebNode> {
        self.nodes.known(id).map(|node| WebNode { id: node.id.clone(), web_port: node.web_port })
    }

    /// Whether the caller may see what other users have in a queue.
    pub fn shows_users_of(&self, queue: &str, caller: &Caller) -> bool {
        let access = &self.settings.access;
        !(access.is_enforced && access.filters_lists)
            || access.is_admin(caller)
            || self.scheduler.may_administer(queue, &caller.user, &caller.groups)
    }
}
