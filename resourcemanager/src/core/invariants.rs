//! The core's audit of its own books.

use spinnery_records::Resources;

use super::Core;
use super::backlog::Backlog;
use super::nodes::Presence;

impl Core {
    /// Holds the lifecycles and the scheduler's books against each other. It looks at everything.
    pub fn check_invariants(&self) -> Result<(), String> {
        self.scheduler.check_invariants()?;
        let (mut granted, mut backlog) = (0, Backlog::default());
        for (&id, application) in &self.applications {
            let grants: Vec<_> = self.scheduler.containers(id).collect();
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
                backlog.add(&application.facts.user, live.master.as_ref());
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
            for (id, presence) in node.containers.iter() {
                let is_here =
                    self.scheduler.container(id).is_some_and(|grant| grant.node == node.id);
                let awaits_master = self
                    .applications
                    .get(&id.application())
                    .and_then(|application| application.live.as_ref())
                    .is_some_and(|live| {
                        live.completed
                            .iter()
                            .chain(&live.unconfirmed)
                            .any(|ended| ended.status.id == id)
                    });
                if !(if presence == Presence::Ended { awaits_master && !is_here } else { is_here })
                {
                    return Err(format!(
                        "{id} is {presence:?} on {}, which nothing accounts for",
                        node.id
                    ));
                }
                on_nodes += usize::from(is_here);
            }
        }
        if on_nodes != granted {
            return Err(format!("{granted} containers are granted, but {on_nodes} are on nodes"));
        }
        Ok(())
    }
}
