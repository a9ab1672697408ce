//! ApplicationMasters (AMs), which each run three tasks, as with `AMRMClient`.

use std::collections::BTreeSet;
use std::sync::Arc;

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::nodes::WORKER_EXIT;
use crate::tiers::JobKind;
use crate::world::{Check, NoReply, Pending, World};

pub const CONTAINER: Resources = Resources::new(1024, 1);
const TASKS: u32 = 3;

/// What a simulated AM remembers.
#[derive(Default)]
pub struct Am {
    reached: usize,
    /// `None` until it has registered.
    response_id: Option<i32>,
    /// A registration or a final status that the ResourceManager holds until it is stored.
    registering: Option<Pending<RegisterAmResponse>>,
    finishing: Option<Pending<()>>,
    workers: BTreeSet<ContainerId>,
    to_release: BTreeSet<ContainerId>,
    tasks_done: u32,
}

impl World {
    pub fn launch_am(&mut self) -> Check {
        let run = self.random.choice(self.managers.keys().copied()).unwrap();
        let Some(grant) = self.managers.get_mut(&run).unwrap().launches.pop() else {
            return Ok(());
        };
        let attempt = grant.id.attempt;
        // It was launched just as its application was killed or its node lost.
        if self.managers[&run].core.scheduler().container(grant.id).is_none() {
            self.stoppable_containers.insert(grant.id);
            self.stoppable_attempts.insert(attempt);
        }
        let outcome = match self.start_container(&grant, run)? {
            true => Ok(()),
            // The launcher tries again for some seconds.
            false if self.random.u8(..50) > 0 => {
                self.managers.get_mut(&run).unwrap().launches.push(grant);
                return Ok(());
            }
            false => Err(LaunchFailure::Refused("the node refused it".to_owned())),
        };
        self.note_grant(grant.id, run)?;
        if outcome.is_ok() {
            let rival = self
                .ams
                .keys()
                .find(|id| id.application() == attempt.application && !self.may_be_stopped(**id));
            // A launch that was under way when its attempt ended starts an AM that is refused.
            let is_alone = rival.is_none() || self.may_be_stopped(grant.id);
            self.check(is_alone, || format!("{} has two AMs", attempt.application))?;
            self.ams.insert(grant.id, Am { reached: run, ..Am::default() });
        } else {
            self.job_of(attempt.application).may_need_retry = true;
        }
        self.managers.get_mut(&run).unwrap().deliver(Input::AmLaunch(attempt, outcome));
        Ok(())
    }

    pub fn crash_an_am(&mut self) {
        if let Some(id) = self.random.choice(self.ams.keys().copied()) {
            self.job_of(id.application()).may_need_retry = true;
            self.end_container(id, ExitStatus(1));
        }
    }

    pub fn am_acts(&mut self) -> Check {
        let Some(id) = self.random.choice(self.ams.keys().copied()) else { return Ok(()) };
        let mut am = self.ams.remove(&id).unwrap();
        am.reached = self.reach(am.reached);
        let exit_status = match am.response_id {
            None => self.register(id.attempt, &mut am),
            Some(_) if am.tasks_done >= TASKS => self.finish(id.attempt, &mut am),
            Some(response_id) => self.allocate(id.attempt, &mut am, response_id)?,
        };
        self.ams.insert(id, am);
        if let Some(exit_status) = exit_status {
            let has_cause = exit_status == ExitStatus::SUCCESS || self.may_be_stopped(id);
            self.check(has_cause, || format!("the AM in {id} was refused for no reason"))?;
            self.end_container(id, exit_status);
        }
        Ok(())
    }

    fn register(&mut self, attempt: AttemptId, am: &mut Am) -> Option<ExitStatus> {
        let call = AmCaller { attempt, node_key_id: 0 };
        let pending = am.registering.take().unwrap_or_else(|| {
            self.send(am.reached, |reply| Input::RegisterAm(call, AmAddress::default(), reply))
        });
        match pending.poll() {
            Err(reason) => am.registering = (reason == NoReply::Held).then_some(pending),
            Ok(Ok(_) | Err(Refusal::AlreadyRegistered(_))) => am.response_id = Some(0),
            Ok(Err(Refusal::Unsaved(_))) => {}
            Ok(Err(_)) => return Some(ExitStatus(1)),
        }
        None
    }

    fn finish(&mut self, attempt: AttemptId, am: &mut Am) -> Option<ExitStatus> {
        let final_status = || AmFinalStatus {
            status: FinalStatus::Succeeded,
            diagnostics: String::new(),
            tracking_url: None,
        };
        let pending = (am.finishing.take()).unwrap_or_else(|| {
            self.send(am.reached, |reply| Input::FinishAm(attempt, final_status(), reply))
        });
        match pending.poll() {
            Err(reason) => am.finishing = (reason == NoReply::Held).then_some(pending),
            Ok(Ok(())) => {
                self.job_of(attempt.application).end_was_acknowledged = true;
                return Some(ExitStatus::SUCCESS);
            }
            Ok(Err(Refusal::FinishBeforeRegister(_))) => am.response_id = None,
            Ok(Err(Refusal::Unsaved(_))) => {}
            Ok(Err(_)) => return Some(ExitStatus(1)),
        }
        None
    }

    fn allocate(
        &mut self,
        attempt: AttemptId,
        am: &mut Am,
        response_id: i32,
    ) -> Check<Option<ExitStatus>> {
        // An AM notices by itself that a worker has gone with its node.
        am.to_release
            .extend(am.workers.extract_if(.., |id| self.stoppable_containers.contains(id)));
        let wanted = TASKS.saturating_sub(am.tasks_done + am.workers.len() as u32);
        let kind = self.job_of(attempt.application).kind;
        let execution_type = kind.execution_type();
        let ask = Ask { execution_type, ..Ask::anywhere(RequestKey::default(), CONTAINER, wanted) };
        let update =
            if kind == JobKind::Opportunistic { self.pick_update(&am.workers) } else { None };
        let request = || AllocateCall {
            response_id,
            asks: vec![ask.clone()],
            updates: update.into_iter().collect(),
            releases: am.to_release.iter().copied().collect(),
            ..AllocateCall::default()
        };
        let run = am.reached;
        let call = AmCaller { attempt, node_key_id: 0 };
        let pending: Pending<Arc<Allocation>> =
            self.send(run, |reply| Input::Allocate(call, Box::new(request()), reply));
        let allocation = match pending.poll() {
            Ok(Ok(allocation)) => allocation,
            Err(_) => return Ok(None),
            Ok(Err(Refusal::NotRegistered(_))) => {
                am.response_id = None;
                return Ok(None);
            }
            Ok(Err(_)) => return Ok(Some(ExitStatus(1))),
        };
        am.response_id = Some(allocation.response_id);
        for ended in &allocation.completed {
            am.to_release.remove(&ended.id);
            if am.workers.remove(&ended.id) {
                let is_true = ended.exit_status == WORKER_EXIT;
                let has_cause =
                    self.may_be_stopped(ended.id) || self.is_rightly_evicted(ended, kind);
                self.check(is_true || has_cause, || format!("{ended:?} for no reason"))?;
                am.tasks_done += u32::from(is_true);
            }
        }
        for (_, PlacedContainer { grant, .. }) in &allocation.updated {
            self.check(kind == JobKind::Opportunistic, || {
                format!("{} was updated unasked", grant.id)
            })?;
            if self.nodes[usize::from(grant.node.port)].takes_tokens_of(run) {
                self.update_container(grant)?;
            }
        }
        for PlacedContainer { grant, .. } in &allocation.granted {
            self.check(kind.may_get(grant.class), || format!("a {kind:?} job got {grant:?}"))?;
            self.note_grant(grant.id, run)?;
            // A repeated reply may hold a grant that has been taken back with its node since.
            if self.managers[&run].core.scheduler().container(grant.id).is_none() {
                self.stoppable_containers.insert(grant.id);
            }
            if self.start_container(grant, run)? {
                am.workers.insert(grant.id);
            } else {
                am.to_release.insert(grant.id);
            }
        }
        if am.tasks_done >= TASKS {
            self.stoppable_containers.extend(&am.workers);
        }
        Ok(None)
    }
}
