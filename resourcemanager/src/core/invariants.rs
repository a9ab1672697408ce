//! The core's audit of its own books.

use spinnery_records::{ContainerId, Resources};
use spinnery_schedulers::LaunchStage;

use super::Core;
use super::backlog::Backlog;

impl Core {
    /// Holds the lifecycles and the scheduler's books against each other. It looks at everything.
    pub fn check_invariants(&self) -> Result<(), String> {
        self.scheduler.check_invariants()?;
        let mut granted = 0;
        let mut backlog = Backlog::default();
        for (&id, application) in &self.applications {
            let mut grants: Vec<_> = self.scheduler.containers(id).collect();
            grants.retain(|grant| !self.releases.is_abandoned(grant.id));
            granted += grants.len();
            if grants.iter().map(|grant| grant.resources).sum::<Resources>()
                != application.meter.held()
            {
                return Err(format!("{id} is charged for other resources than it holds"));
            }
            if application.live.is_none() && !(grants.is_empty() && application.state.has_ended()) {
                return Err(format!("{id} was retired too early"));
            }
            if let Some(live) = &application.live {
                backlog.add(&application.context.user, live.am.as_ref());
            }
        }
        let unretired = self.applications.iter().filter(|(_, it)| it.live.is_some());
        if !unretired.map(|(id, _)| id).eq(&self.unretired) {
            return Err(format!("the unretired applications are not {:?}", self.unretired));
        }
        if backlog != self.backlog {
            return Err(format!("the backlog is {backlog:?}, but counted as {:?}", self.backlog));
        }

        let mut on_nodes = 0;
        for node in self.nodes.after(None) {
            for (id, launch_stage) in self.scheduler.launch_stages_on(&node.id) {
                if launch_stage == LaunchStage::Ended || !node.state.is_active() {
                    return Err(format!(
                        "{id} is {launch_stage:?} on {}, and still granted",
                        node.id
                    ));
                }
                on_nodes += usize::from(!self.releases.is_abandoned(id));
            }
            if let Some(id) = node.ended.iter().find(|&&id| !self.awaits_am(id)) {
                return Err(format!("{} remembers {id}, which nothing accounts for", node.id));
            }
        }
        if on_nodes != granted {
            return Err(format!("{granted} containers are granted, but {on_nodes} are on nodes"));
        }
        Ok(())
    }

    fn awaits_am(&self, id: ContainerId) -> bool {
        let live = self.applications.get(&id.application()).and_then(|it| it.live.as_ref());
        live.is_some_and(|live| {
            live.completed.iter().chain(&live.unconfirmed).any(|ended| ended.status.id == id)
        })
    }
}
