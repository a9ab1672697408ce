//! Cheap looks for the pages, which search and sort at the edge what they get from here.

use std::ops::Bound;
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

impl Core {
    /// The newest first, from `start` on.
    pub fn glances(
        &self,
        caller: &Caller,
        stage: Stage,
        start: Bound<ApplicationId>,
    ) -> Page<ApplicationId, Glance> {
        let newest_first = self.applications.range((Bound::Unbounded, start)).rev();
        let turn: Vec<_> = newest_first.take(GLANCES_PER_TURN).collect();
        let hides = self.settings.access.filters_lists;
        let wanted = (turn.iter().map(|&(_, application)| application))
            .filter(|application| self.is_at(stage, caller, application))
            .filter(|application| !hides || self.may_view(caller, application));
        let glances = wanted.map(|application| Glance {
            facts: Arc::clone(&application.facts),
            queue: Arc::clone(&application.queue),
            held: match application.meter.held() {
                held if held.is_zero() || self.may_view(caller, application) => held,
                _ => Resources::ZERO,
            },
        });
        Page {
            items: glances.collect(),
            continues_after: turn.get(GLANCES_PER_TURN - 1).map(|&(&id, _)| id),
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
