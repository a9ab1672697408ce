//! Clients, which submit, sometimes kill, and remember every reply.

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::ams::CONTAINER;
use crate::tiers::JobKind;
use crate::world::{Check, NoReply, Pending, World};

/// One application, as its client knows it.
#[derive(Default)]
pub struct Job {
    pub kind: JobKind,
    id: Option<ApplicationId>,
    reached: usize,
    pending: Option<Pending<()>>,
    was_acknowledged: bool,
    pub end_was_acknowledged: bool,
    seen_end: Option<(ApplicationState, FinalStatus)>,
    /// Whether something has happened for which it may need another attempt.
    pub may_need_retry: bool,
}

impl Job {
    pub fn new(kind: JobKind) -> Self {
        Job { kind, ..Job::default() }
    }

    pub fn has_ended(&self) -> bool {
        self.seen_end.is_some()
    }
}

fn alice() -> Identity {
    Identity { user: "alice".into(), groups: [].into(), address: [127, 0, 0, 1].into() }
}

fn submission(id: ApplicationId, kind: JobKind) -> Box<Submission> {
    let asks = vec![Ask::anywhere(RequestKey::default(), CONTAINER, 1)];
    Box::new(Submission {
        id,
        submitter: alice(),
        name: "job".into(),
        kind: "YARN".into(),
        tags: kind.tags(),
        tagged_groups: Vec::new(),
        queue: kind.queue().into(),
        priority: None,
        partition: None,
        am: Some(AmSpec { asks, launch: EncodedLaunchContext([1, 2, 3].into()) }),
        max_attempts: Some(1 + id.number % 2),
        failure_window: None,
        keep_containers: id.number.is_multiple_of(3),
        keep_tokens: false,
        lifetime: None,
        acls: ApplicationAcls::default(),
        log_aggregation_context: None,
    })
}

impl World {
    pub fn job_of(&mut self, id: ApplicationId) -> &mut Job {
        let index = self.jobs.iter().position(|job| job.id == Some(id));
        &mut self.jobs[index.expect("only a client's application has an AM")]
    }

    pub fn client_acts(&mut self, index: usize) -> Check {
        let run = self.reach(self.jobs[index].reached);
        self.jobs[index].reached = run;
        let Some(id) = self.jobs[index].id else {
            // Jobs come one by one, so that the faults meet them at every stage.
            if !self.chance(0.85) {
                let issued = self.send(run, Input::NewApplication).poll();
                let id = issued.ok().and_then(Result::ok).map(|(id, _)| id);
                let is_new = id.is_none() || self.jobs.iter().all(|job| job.id != id);
                self.check(is_new, || format!("{id:?} was issued twice"))?;
                self.jobs[index].id = id;
            }
            return Ok(());
        };
        if self.jobs[index].pending.is_none() {
            self.managers.get_mut(&run).unwrap().load_completed(id);
            if !self.jobs[index].was_acknowledged {
                let kind = self.jobs[index].kind;
                self.jobs[index].pending =
                    Some(self.send(run, |reply| Input::Submit(submission(id, kind), reply)));
            } else if self.chance(0.02) || self.stoppable_applications.contains(&id) {
                self.stoppable_applications.insert(id);
                let kill = |reply| Input::Kill {
                    caller: alice(),
                    application: id,
                    note: String::new(),
                    reply,
                };
                self.jobs[index].pending = Some(self.send(run, kill));
            }
        }
        let job = &mut self.jobs[index];
        match job.pending.as_ref().map(Pending::poll) {
            Some(Err(NoReply::Held)) => return Ok(()),
            Some(Ok(Ok(()))) if job.was_acknowledged => job.end_was_acknowledged = true,
            Some(Ok(Ok(()))) => job.was_acknowledged = true,
            Some(_) if !job.was_acknowledged => job.may_need_retry = true,
            _ => {}
        }
        job.pending = None;
        self.check_report(index)
    }

    /// Holds the latest run's report against every reply that the client has had.
    pub fn check_report(&mut self, index: usize) -> Check {
        let Job { id: Some(id), was_acknowledged: true, end_was_acknowledged, seen_end, .. } =
            self.jobs[index]
        else {
            return Ok(());
        };
        self.latest().load_completed(id);
        let report = self.latest().core.application_report(&alice(), id);
        let report = report.map_err(|_| format!("{id} was acknowledged, and is lost"))?;
        let end = report.state.has_ended().then_some((report.state, report.final_status));
        self.check(end.is_some() || !end_was_acknowledged, || {
            format!("the end of {id} was acknowledged, and is lost")
        })?;
        self.check(seen_end.is_none() || seen_end == end, || {
            format!("{id} was {seen_end:?}, and is {end:?}")
        })?;
        self.jobs[index].seen_end = end;
        Ok(())
    }

    /// Checks that a job with no faults of its own needed one attempt, whatever happened to the
    /// ResourceManager.
    pub fn check_ends(&mut self) -> Check {
        let is_undisturbed = |job: &&Job| !job.may_need_retry;
        let undisturbed: Vec<ApplicationId> =
            self.jobs.iter().filter(is_undisturbed).filter_map(|job| job.id).collect();
        for id in undisturbed
            .into_iter()
            .filter(|id| !self.stoppable_applications.contains(id))
            .collect::<Vec<_>>()
        {
            self.latest().load_completed(id);
            let report = self
                .latest()
                .core
                .application_report(&alice(), id)
                .map_err(|refusal| refusal.to_string())?;
            let attempt =
                report.details.and_then(|details| details.attempt).map(|attempt| attempt.id.number);
            let status = report.final_status;
            self.check((status, attempt) == (FinalStatus::Succeeded, Some(1)), || {
                format!("{id} ended as {status} in attempt {attempt:?}")
            })?;
            self.summary.undisturbed += 1;
        }
        Ok(())
    }
}
