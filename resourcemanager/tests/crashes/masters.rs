//! Application masters, which each see three tasks through, as `AMRMClient` would.

use std::collections::BTreeSet;
use std::sync::Arc;

use spinnery_records::*;
use spinnery_resourcemanager::core::{Verdict as LastWord, *};

use crate::nodes::WORKER_EXIT;
use crate::world::{Pending, Verdict, World};

pub const CONTAINER: Resources = Resources::new(1024, 1);
const TASKS: u32 = 3;

#[derive(Default)]
pub struct Master {
    reached: usize,
    /// `None` until it has registered.
    response_id: Option<i32>,
    /// A registration or a last word that the ResourceManager holds until it is stored.
    registering: Option<Pending<MasterWelcome>>,
    finishing: Option<Pending<()>>,
    workers: BTreeSet<ContainerId>,
    to_release: BTreeSet<ContainerId>,
    tasks_done: u32,
}

impl World {
    pub fn launch_master(&mut self) -> Verdict {
        let run = self.random.choice(self.managers.keys().copied()).unwrap();
        let Some(grant) = self.managers.get_mut(&run).unwrap().launches.pop() else {
            return Ok(());
        };
        let attempt = grant.id.attempt;
        // It was launched just as its application was killed or its node lost.
        if self.managers[&run].core.scheduler().container(grant.id).is_none() {
            self.given_up.insert(grant.id);
            self.doomed_attempts.insert(attempt);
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
                .masters
                .keys()
                .find(|id| id.application() == attempt.application && !self.may_be_stopped(**id));
            // A launch that was under way when its attempt ended starts a master that is refused.
            let is_alone = rival.is_none() || self.may_be_stopped(grant.id);
            self.check(is_alone, || format!("{} has two masters", attempt.application))?;
            self.masters.insert(grant.id, Master { reached: run, ..Master::default() });
        } else {
            self.job_of(attempt.application).has_had_bad_luck = true;
        }
        self.managers.get_mut(&run).unwrap().tell(Input::MasterLaunch(attempt, outcome));
        Ok(())
    }

    pub fn crash_a_master(&mut self) {
        if let Some(id) = self.random.choice(self.masters.keys().copied()) {
            self.job_of(id.application()).has_had_bad_luck = true;
            self.end_container(id, ExitStatus(1));
        }
    }

    pub fn master_acts(&mut self) -> Verdict {
        let Some(id) = self.random.choice(self.masters.keys().copied()) else { return Ok(()) };
        let mut master = self.masters.remove(&id).unwrap();
        master.reached = self.reach(master.reached);
        let exit_status = match master.response_id {
            None => self.register(id.attempt, &mut master),
            Some(_) if master.tasks_done >= TASKS => self.finish(id.attempt, &mut master),
            Some(response_id) => self.allocate(id.attempt, &mut master, response_id)?,
        };
        self.masters.insert(id, master);
        if let Some(exit_status) = exit_status {
            let has_cause = exit_status == ExitStatus::SUCCESS || self.may_be_stopped(id);
            self.check(has_cause, || format!("the master in {id} was turned away for no reason"))?;
            self.end_container(id, exit_status);
        }
        Ok(())
    }

    fn register(&mut self, attempt: AttemptId, master: &mut Master) -> Option<ExitStatus> {
        let call = MasterCall { attempt, node_key_id: 0 };
        let pending = master.registering.take().unwrap_or_else(|| {
            self.send(master.reached, |reply| {
                Input::RegisterMaster(call, MasterAddress::default(), reply)
            })
        });
        match pending.poll() {
            Err(is_held) => master.registering = is_held.then_some(pending),
            Ok(Ok(_) | Err(Refusal::AlreadyRegistered(_))) => master.response_id = Some(0),
            Ok(Err(Refusal::Unsaved(_))) => {}
            Ok(Err(_)) => return Some(ExitStatus(1)),
        }
        None
    }

    fn finish(&mut self, attempt: AttemptId, master: &mut Master) -> Option<ExitStatus> {
        let word = || LastWord {
            status: FinalStatus::Succeeded,
            diagnostics: String::new(),
            tracking_url: None,
        };
        let pending = (master.finishing.take()).unwrap_or_else(|| {
            self.send(master.reached, |reply| Input::FinishMaster(attempt, word(), reply))
        });
        match pending.poll() {
            Err(is_held) => master.finishing = is_held.then_some(pending),
            Ok(Ok(())) => {
                self.job_of(attempt.application).end_was_acknowledged = true;
                return Some(ExitStatus::SUCCESS);
            }
            Ok(Err(Refusal::FinishBeforeRegister(_))) => master.response_id = None,
            Ok(Err(Refusal::Unsaved(_))) => {}
            Ok(Err(_)) => return Some(ExitStatus(1)),
        }
        None
    }

    fn allocate(
        &mut self,
        attempt: AttemptId,
        master: &mut Master,
        response_id: i32,
    ) -> Verdict<Option<ExitStatus>> {
        // A master notices by itself that a worker has gone with its node.
        master.to_release.extend(master.workers.extract_if(.., |id| self.given_up.contains(id)));
        let wanted = TASKS.saturating_sub(master.tasks_done + master.workers.len() as u32);
        let request = || AllocateCall {
            response_id,
            asks: vec![Ask::anywhere(RequestKey::default(), CONTAINER, wanted)],
            releases: master.to_release.iter().copied().collect(),
            ..AllocateCall::default()
        };
        let (run, call) = (master.reached, MasterCall { attempt, node_key_id: 0 });
        let pending: Pending<Arc<Allocation>> =
            self.send(run, |reply| Input::Allocate(call, Box::new(request()), reply));
        let news = match pending.poll() {
            Ok(Ok(news)) => news,
            Err(_) => return Ok(None),
            Ok(Err(Refusal::NotRegistered(_))) => {
                master.response_id = None;
                return Ok(None);
            }
            Ok(Err(_)) => return Ok(Some(ExitStatus(1))),
        };
        master.response_id = Some(news.response_id);
        for ended in &news.completed {
            master.to_release.remove(&ended.id);
            if master.workers.remove(&ended.id) {
                let is_true = ended.exit_status == WORKER_EXIT;
                self.check(is_true || self.may_be_stopped(ended.id), || {
                    format!("{ended:?} for no reason")
                })?;
                master.tasks_done += u32::from(is_true);
            }
        }
        for Placed { grant, .. } in &news.granted {
            self.note_grant(grant.id, run)?;
            // A repeated reply may hold a grant that has been taken back with its node since.
            if self.managers[&run].core.scheduler().container(grant.id).is_none() {
                self.given_up.insert(grant.id);
            }
            if self.start_container(grant, run)? {
                master.workers.insert(grant.id);
            } else {
                master.to_release.insert(grant.id);
            }
        }
        if master.tasks_done >= TASKS {
            self.given_up.extend(&master.workers);
        }
        Ok(None)
    }
}
