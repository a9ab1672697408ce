//! The core's side of the ApplicationMaster (AM) protocol: register, allocate and finish.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use spinnery_conf::queues::{Calculator, SchedulerKind};
use spinnery_records::{
    ApplicationState, Ask, AttemptId, AttemptState, ContainerGrant, ContainerId, ExecutionType,
    Location, NodeId, Priority, RequestKey, Resources,
};
use tracing::info;

use super::application::{AmSession, CurrentAttempt, current};
use super::attempt_state::{Attempt, Transition};
use super::nodes::{ApplicationNodes, Nodes};
use super::{
    AllocateCall, Allocation, AmAddress, AmCaller, AmFinalStatus, Core, Effect, PlacedContainer,
    PreemptionWarning, Refusal, RegisterAmResponse, ReplyTo, SubmissionContext, next_response_id,
};

/// The most changed nodes in one reply; the rest follow in later ones. Each reply is kept until its
/// AM's next call, so without a limit, thousands of nodes that join would cost memory for each pair
/// of node and AM.
const MAX_NODE_CHANGES_PER_REPLY: usize = 100;
/// The most grants in one reply, and the most ends. The rest follow in later replies, since to
/// gather and sign a hundred thousand would hold up every heartbeat meanwhile.
const MAX_CONTAINERS_PER_REPLY: usize = 4000;

impl Core {
    pub(super) fn register_am(
        &mut self,
        call: AmCaller,
        address: AmAddress,
    ) -> Result<RegisterAmResponse, Refusal> {
        let id = call.attempt;
        self.confirm_by_am(id);
        let too_late = || Refusal::AmTooLate(id);
        let CurrentAttempt { context, attempt, live } =
            current(&mut self.applications, id).ok_or_else(too_late)?;
        let keeps_containers = context.keep_containers;
        match attempt.state() {
            AttemptState::Allocated => self.await_am(id),
            AttemptState::Launched => {}
            // It registered with an earlier run.
            AttemptState::Running if live.am_session.response_id.is_none() => {}
            // An unmanaged AM that keeps its containers may be restarted by its user.
            AttemptState::Running if context.is_unmanaged && context.keep_containers => {}
            _ => return Err(Refusal::AlreadyRegistered(id.application)),
        }

        let held: Vec<ContainerGrant> = if keeps_containers {
            self.held_containers(id.application).collect()
        } else {
            Vec::new()
        };
        let CurrentAttempt { context, attempt, live } =
            current(&mut self.applications, id).ok_or_else(too_late)?;
        if attempt.state() == AttemptState::Launched {
            self.counters.ams.registration.record(self.now.since(live.am_session.last_contact));
        }
        attempt.apply(Transition::Register, &mut self.events);
        attempt.address = Some(Arc::new(address));
        live.completed.extend(live.unconfirmed.drain(..));
        let am_session = &mut live.am_session;
        am_session.last_contact = self.now;
        am_session.response_id = Some(0);
        am_session.last_reply = None;
        live.nodes.forget_tokens();
        am_session.inherited.clear();
        let mut new_nodes = Vec::new();
        let kept = (held.into_iter())
            .filter(|grant| !grant.is_am && !am_session.granted.contains_key(&grant.id))
            .filter_map(|grant| {
                let grant = self.wall_clock.outgoing(grant);
                prepare_for_am(&self.nodes, context, &mut live.nodes, call, grant, &mut new_nodes)
            })
            .collect();

        info!("the ApplicationMaster of {id} registered");
        let application = self.applications.get_mut(&id.application).ok_or_else(too_late)?;
        if application.state != ApplicationState::Running {
            application.state = ApplicationState::Running;
            self.journal.note_change(id.application);
        }
        Ok(RegisterAmResponse {
            user: application.context.user.clone(),
            queue: application.queue.clone(),
            maximum_allocation: self.scheduler.maximum_allocation_for(id.application),
            schedules_vcores: self.scheduler.plan().calculator == Calculator::Dominant,
            acls: application.context.acls.clone(),
            kept,
            new_nodes,
        })
    }

    /// Applies an `allocate` call, and returns its reply only if that is a refusal. Any other reply
    /// waits for the round's placement, so that it can carry the call's own grants.
    pub(super) fn allocate(
        &mut self,
        call: AmCaller,
        request: AllocateCall,
        reply: ReplyTo<Arc<Allocation>>,
    ) -> Option<Effect> {
        match self.apply_allocate_call(call.attempt, request) {
            Ok(()) => {
                self.allocating.push((call, reply));
                None
            }
            Err(refusal) => Some(reply.answer(Err(refusal))),
        }
    }

    fn apply_allocate_call(
        &mut self,
        id: AttemptId,
        mut request: AllocateCall,
    ) -> Result<(), Refusal> {
        // After a restart the AM must first be told to register, whatever else is wrong.
        let remote_grants_check = self.check_remote_grants(id, &request.remote_grants);
        let CurrentAttempt { context, attempt, live } =
            current(&mut self.applications, id).ok_or(Refusal::AttemptOver(id))?;
        let expected = live.am_session.response_id.ok_or(Refusal::NotRegistered(id))?;
        let received = request.response_id;
        let is_finishing = attempt.state() == AttemptState::Finishing;
        if !is_finishing {
            live.am_session.last_contact = self.now;
        }
        // The AM lost the reply, and gets it again.
        if next_response_id(received) == expected {
            return Ok(());
        }
        if received != expected {
            return Err(Refusal::OutOfStep { attempt: id, expected, received });
        }
        let is_foreign = |container: &&ContainerId| match context.keep_containers {
            true => container.application() != id.application,
            false => container.attempt != id,
        };
        if let Some(&foreign) = request.releases.iter().find(is_foreign) {
            return Err(Refusal::ForeignRelease(foreign, id));
        }
        self.releases.check_room_for(&request.releases)?;
        remote_grants_check?;
        // Hadoop's schedulers do not read the type, so they grant guaranteed containers then.
        if !self.settings.grants_opportunistic {
            request.asks.iter_mut().for_each(|ask| ask.execution_type = ExecutionType::Guaranteed);
        }
        if !is_finishing {
            self.scheduler.update_blacklist(
                id.application,
                &request.blacklist_additions,
                &request.blacklist_removals,
            )?;
            self.scheduler
                .set_asks(id.application, subtract_undelivered(request.asks, &live.am_session))?;
            attempt.progress =
                if request.progress.is_nan() { 0.0 } else { request.progress.clamp(0.0, 1.0) };
            attempt.track_at(request.tracking_url);
        }
        live.am_session.response_id = Some(next_response_id(expected));
        live.am_session.last_reply = None;
        self.nodes.forget(take(&mut live.unconfirmed));

        self.release_requested(request.releases);
        for update in request.updates {
            self.request_update(id.application, update);
        }
        for grant in request.remote_grants {
            self.adopt_remote_grant(grant);
        }
        Ok(())
    }

    pub(super) fn answer_allocate_calls(&mut self) {
        for (call, reply) in take(&mut self.allocating) {
            let allocation = self.allocation(call).ok_or(Refusal::AttemptOver(call.attempt));
            self.effects.push(reply.answer(allocation));
        }
    }

    /// Builds the reply to `allocate`. That is done once for each response id, and a repeated call
    /// gets the same reply.
    fn allocation(&mut self, call: AmCaller) -> Option<Arc<Allocation>> {
        let application = call.attempt.application;
        let priority = self.applications.get(&application)?.priority;
        let CurrentAttempt { context, live, .. } = current(&mut self.applications, call.attempt)?;
        if let Some(repeated) = &live.am_session.last_reply {
            return Some(Arc::clone(repeated));
        }
        let response_id = live.am_session.response_id?;
        let victims = Vec::from_iter(live.preemption_warnings.iter().copied());
        let changed = self.nodes.changed_since(live.am_session.seen_node_changes);
        let changed: Vec<_> = changed.take(MAX_NODE_CHANGES_PER_REPLY).collect();
        if let Some(&(last, _)) = changed.last() {
            live.am_session.seen_node_changes = last;
        }
        let changed: Vec<NodeId> = changed.into_iter().map(|(_, node)| node.id.clone()).collect();
        let reported = live.completed.len().min(MAX_CONTAINERS_PER_REPLY);
        let completed = live.completed.range(..reported).map(|end| end.status.clone()).collect();
        live.unconfirmed.extend(live.completed.drain(..reported));

        let am_session = &mut live.am_session;
        let granted = match am_session.granted.keys().nth(MAX_CONTAINERS_PER_REPLY) {
            Some(&first_left) => {
                let left = am_session.granted.split_off(&first_left);
                std::mem::replace(&mut am_session.granted, left)
            }
            None => take(&mut am_session.granted),
        };
        am_session.has_undelivered_grants = !am_session.granted.is_empty();
        if am_session.has_undelivered_grants || !live.completed.is_empty() {
            self.effects.push(Effect::ApplicationUpdated(application));
        }
        let updated = take(&mut am_session.updated);
        let inherited = take(&mut am_session.inherited);
        let refused_updates = take(&mut am_session.refused_updates);
        let mut new_nodes = Vec::new();
        let mut place = |id| {
            prepare_for_am(
                &self.nodes,
                context,
                &mut live.nodes,
                call,
                self.wall_clock.outgoing(self.scheduler.container(id)?),
                &mut new_nodes,
            )
        };
        // The reply is kept until the next call, so this list gets no spare capacity.
        let mut placed = Vec::with_capacity(granted.len());
        placed.extend(granted.into_keys().filter_map(&mut place));
        let inherited = inherited.into_iter().filter_map(&mut place).collect();
        let updated =
            updated.into_iter().filter_map(|(change, id)| Some((change, place(id)?))).collect();
        for placed in &placed {
            self.await_launch(&placed.grant);
        }

        let allocation = Arc::new(Allocation {
            response_id,
            at: self.wall_now(),
            user: self.applications.get(&application)?.context.user.clone(),
            granted: placed,
            inherited,
            new_nodes,
            completed,
            changed_nodes: changed.iter().filter_map(|id| self.find_node_report(id)).collect(),
            headroom: self.scheduler.headroom(application),
            cluster_nodes: self.scheduler.cluster_usage().nodes,
            priority,
            updated,
            refused_updates,
            preemption: (!victims.is_empty()).then(|| self.preemption_warning(victims).into()),
        });
        current(&mut self.applications, call.attempt)?.live.am_session.last_reply =
            Some(Arc::clone(&allocation));
        Some(allocation)
    }

    /// Capacity lets an AM choose what to give up, counted in containers of the smallest size.
    /// Fair leaves it no choice.
    fn preemption_warning(&self, victims: Vec<ContainerId>) -> PreemptionWarning {
        let plan = self.scheduler.plan();
        let alternative = (plan.kind != SchedulerKind::Fair).then(|| {
            let sizes = victims.iter().filter_map(|&id| self.scheduler.container(id));
            let total: Resources = sizes.map(|grant| grant.resources).sum();
            let unit = plan.allocation.minimum;
            let count = total.memory_mb().div_ceil(unit.memory_mb().max(1));
            let key = RequestKey { priority: Priority(-1), request_id: -1 };
            Ask::anywhere(key, unit, u32::try_from(count).unwrap_or(u32::MAX))
        });
        PreemptionWarning { victims, alternative }
    }

    pub(super) fn finish_am(
        &mut self,
        id: AttemptId,
        final_status: AmFinalStatus,
    ) -> Result<(), Refusal> {
        // The AM repeats the call until it succeeds, and may have been killed meanwhile.
        if self
            .applications
            .get(&id.application)
            .is_some_and(|application| application.state.has_ended())
        {
            return Ok(());
        }
        self.confirm_by_am(id);
        let diagnostics = self.truncate_diagnostics(&final_status.diagnostics);
        let wall_now = self.wall_now();
        let CurrentAttempt { context, attempt, live } =
            current(&mut self.applications, id).ok_or(Refusal::AmTooLate(id))?;
        if attempt.state() != AttemptState::Running {
            return Err(Refusal::FinishBeforeRegister(id.application));
        }
        // The AM goes on running: Spark deletes its staging directory after this call.
        attempt.apply(Transition::Unregister, &mut self.events);
        attempt.finished_at = Some(wall_now);
        attempt.progress = 1.0;
        attempt.diagnostics = diagnostics.as_str().into();
        attempt.track_at(Some(final_status.tracking_url.unwrap_or_default()));
        live.am_session.last_contact = self.now;
        let is_unmanaged = context.is_unmanaged;

        self.scheduler.end_attempt(id.application);
        self.finish_application(
            id.application,
            ApplicationState::Finished,
            final_status.status,
            &diagnostics,
        );
        if is_unmanaged {
            self.complete_attempt(id);
        }
        Ok(())
    }
}

impl Attempt {
    /// Changes the tracking URL of a registered AM, if a URL is given.
    fn track_at(&mut self, url: Option<String>) {
        if let (Some(address), Some(_)) = (&mut self.address, &url)
            && address.tracking_url != url
        {
            Arc::make_mut(address).tracking_url = url;
        }
    }
}

/// Lowers each ask by the grants that its AM has not received yet. An ask's count is what the AM
/// still lacks, so while grants wait for room in a reply, each call would ask for them anew, and
/// get them twice.
fn subtract_undelivered(mut asks: Vec<Ask>, am_session: &AmSession) -> Vec<Ask> {
    let is_behind =
        am_session.has_undelivered_grants || am_session.granted.len() > MAX_CONTAINERS_PER_REPLY;
    if !is_behind || asks.is_empty() {
        return asks;
    }
    let mut unseen = BTreeMap::<(RequestKey, ExecutionType), u32>::new();
    for &request in am_session.granted.values() {
        *unseen.entry(request).or_default() += 1;
    }
    for ask in asks.iter_mut().filter(|ask| ask.location == Location::Anywhere) {
        let granted = unseen.get(&(ask.key, ask.execution_type));
        ask.count = ask.count.saturating_sub(granted.copied().unwrap_or(0));
    }
    asks
}

/// Adds to a grant what its AM needs, and adds its node to `new_nodes` if the AM lacks a token for
/// it.
fn prepare_for_am(
    nodes: &Nodes,
    context: &SubmissionContext,
    application_nodes: &mut ApplicationNodes,
    call: AmCaller,
    grant: ContainerGrant,
    new_nodes: &mut Vec<NodeId>,
) -> Option<PlacedContainer> {
    let node = nodes.get(&grant.node)?;
    if application_nodes.note_token(node.registration, call.node_key_id) {
        new_nodes.push(grant.node.clone());
    }
    Some(PlacedContainer {
        grant,
        node_web_port: node.web_port,
        log_aggregation_context: context.log_aggregation_context.clone(),
    })
}
