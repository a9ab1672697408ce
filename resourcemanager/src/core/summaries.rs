//! Summaries of applications, which are cheap enough for the pages to search and sort all of them
//! off the core's thread.

use std::cmp::Reverse;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use spinnery_records::{ApplicationId, ApplicationState, FinalStatus, NodeId, Resources};

use super::application::Application;
use super::{Core, Identity, NodeWebAddress, Page, SubmissionContext};

/// How many applications are examined in one read. Each costs far less than a report.
const SUMMARIES_PER_SLICE: usize = 512;

/// What a search needs to know of an application.
pub struct ApplicationSummary {
    pub context: Arc<SubmissionContext>,
    pub queue: Arc<str>,
    /// The resources that it holds. They are zero for a caller who may not view it.
    pub held: Resources,
}

/// Which applications a list is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplicationSelection {
    Any,
    Unended,
    /// Those that wait for their ApplicationMaster, or for other containers.
    Waiting,
    /// Those whose final status is `FAILED`, in any state: a Spark job that fails is `FINISHED`.
    Failed,
    In(ApplicationState),
}

impl ApplicationSelection {
    fn has_only_unfinished(self) -> bool {
        match self {
            ApplicationSelection::Unended | ApplicationSelection::Waiting => true,
            ApplicationSelection::Any | ApplicationSelection::Failed => false,
            ApplicationSelection::In(state) => !state.has_ended(),
        }
    }
}

impl Core {
    /// One page of summaries, newest first, from `start` on, with at most `max_items`.
    pub fn summaries(
        &self,
        caller: &Identity,
        selection: ApplicationSelection,
        start: Bound<ApplicationId>,
        max_items: usize,
    ) -> Page<ApplicationId, ApplicationSummary> {
        let older = (Bound::Unbounded, start);
        if !selection.has_only_unfinished() {
            let all = self.applications.range(older).rev().map(|(_, application)| &**application);
            return self.summarize(all, caller, selection, max_items);
        }
        // To readers, an application has not ended until its end is stored.
        let unsaved = self.journal.unsaved().filter(|id| older.contains(id));
        let unretired = self.unretired.range(older).rev().take(SUMMARIES_PER_SLICE).copied();
        let mut ids: Vec<_> = unretired.chain(unsaved).collect();
        ids.sort_unstable_by_key(|&id| Reverse(id));
        ids.dedup();
        let unfinished = ids.iter().filter_map(|&id| self.application(id).ok());
        self.summarize(unfinished, caller, selection, max_items)
    }

    fn summarize<'a>(
        &self,
        applications: impl Iterator<Item = &'a Application>,
        caller: &Identity,
        selection: ApplicationSelection,
        max_items: usize,
    ) -> Page<ApplicationId, ApplicationSummary> {
        let hides = self.settings.access.filters_lists;
        let mut items = Vec::with_capacity(max_items.min(SUMMARIES_PER_SLICE));
        for (seen, application) in (1..).zip(applications) {
            if self.is_selected(selection, caller, application)
                && (!hides || self.may_view(caller, application))
            {
                items.push(self.summary(caller, application));
            }
            if seen == SUMMARIES_PER_SLICE || items.len() >= max_items {
                return Page { items, continues_after: Some(application.context.id) };
            }
        }
        Page { items, continues_after: None }
    }

    fn summary(&self, caller: &Identity, application: &Application) -> ApplicationSummary {
        ApplicationSummary {
            context: Arc::clone(&application.context),
            queue: Arc::clone(&application.queue),
            held: match application.meter.held() {
                held if held.is_zero() || self.may_view(caller, application) => held,
                _ => Resources::ZERO,
            },
        }
    }

    fn is_selected(
        &self,
        selection: ApplicationSelection,
        caller: &Identity,
        application: &Application,
    ) -> bool {
        let state = self.journal.shown_state(application);
        match selection {
            ApplicationSelection::Any => true,
            ApplicationSelection::Unended => !state.has_ended(),
            ApplicationSelection::Waiting if state == ApplicationState::Running => {
                self.scheduler.has_requests(application.context.id)
                    && self.may_view(caller, application)
            }
            ApplicationSelection::Waiting => !state.has_ended(),
            ApplicationSelection::Failed => {
                state.has_ended() && application.final_status == FinalStatus::Failed
            }
            ApplicationSelection::In(wanted) => state == wanted,
        }
    }

    /// The web address of a node that is registered, or has departed.
    pub fn node_web_address_of(&self, id: &NodeId) -> Option<NodeWebAddress> {
        self.nodes
            .known(id)
            .map(|node| NodeWebAddress { id: node.id.clone(), web_port: node.web_port })
    }

    /// Whether the caller may see what other users have in a queue.
    pub fn shows_users_of(&self, queue: &str, caller: &Identity) -> bool {
        let access = &self.settings.access;
        !(access.is_enforced && access.filters_lists)
            || access.is_admin(caller)
            || self.scheduler.may_administer(queue, &caller.user, &caller.groups)
    }
}
