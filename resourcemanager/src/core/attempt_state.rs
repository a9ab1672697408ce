//! An attempt and its state machine. The state is private to this module, so every change of it
//! goes through [`Attempt::apply`].
//!
//! ```text
//! SCHEDULED ─► ALLOCATED ─► LAUNCHED ─► RUNNING ─► FINISHING ─► FINISHED
//!     │  ▲                   ▲  │
//!     └──┼── unmanaged ──────┘  │         from any of the first five: FAILED, KILLED
//!        └── launch lost ───────┘
//! ```

use std::sync::Arc;

use spinnery_records::{AttemptId, AttemptState, ContainerId, Timestamp};
use tracing::error;

use super::events::{EventBuffer, EventKind};
use super::{AmAddress, NodeWebAddress};

/// What moves an attempt from one state to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    /// The scheduler has granted the container of the ApplicationMaster (AM).
    Allocate,
    /// The AM is expected to register: its node has started it, or its user will.
    Launch,
    /// After a restart, the AM's node turns out never to have started it.
    LoseLaunch,
    /// The AM has registered. It does so again after a restart of the ResourceManager.
    Register,
    /// The AM has given its final status, and may still clean up.
    Unregister,
    /// The AM has exited, or fallen silent, after it gave its final status.
    Finish,
    Fail,
    Kill,
}

/// The state after a transition, or `None` if that cannot happen in this state.
fn next_state(state: AttemptState, transition: Transition) -> Option<AttemptState> {
    use AttemptState::*;
    use Transition::*;
    Some(match (state, transition) {
        (Scheduled, Allocate) => Allocated,
        (Scheduled | Allocated, Launch) => Launched,
        (Launched, LoseLaunch) => Scheduled,
        (Launched | Running, Register) => Running,
        (Running, Unregister) => Finishing,
        (Finishing, Finish) => Finished,
        (_, Fail) if !state.has_ended() => Failed,
        (_, Kill) if !state.has_ended() => Killed,
        _ => return None,
    })
}

/// One attempt at running an application, with one AM.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: AttemptId,
    state: AttemptState,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub am_container: Option<ContainerId>,
    /// Where that container was placed, and so where its logs are.
    pub am_node: Option<NodeWebAddress>,
    /// Set while the AM is registered, and after it has finished in good order.
    pub address: Option<Arc<AmAddress>>,
    pub progress: f32,
    pub diagnostics: Arc<str>,
}

impl Attempt {
    /// A new attempt, which waits for its AM's container.
    pub(super) fn begin(id: AttemptId, started_at: Timestamp, events: &mut EventBuffer) -> Self {
        let state = AttemptState::Scheduled;
        events.push(EventKind::AttemptStateChanged { id, state });
        Attempt::restored(id, started_at, state)
    }

    /// An attempt in the state that the store has for it. The caller fills in the other fields.
    pub(super) fn restored(id: AttemptId, started_at: Timestamp, state: AttemptState) -> Self {
        Attempt {
            id,
            state,
            started_at,
            finished_at: None,
            am_container: None,
            am_node: None,
            address: None,
            progress: 0.0,
            diagnostics: Arc::default(),
        }
    }

    pub fn state(&self) -> AttemptState {
        self.state
    }

    /// Changes the state, and emits the event. An impossible transition is a fault of the core's:
    /// it fails a test, and in a release build it is logged and changes nothing.
    pub(super) fn apply(&mut self, transition: Transition, events: &mut EventBuffer) {
        let Some(state) = next_state(self.state, transition) else {
            debug_assert!(false, "{transition:?} is impossible for an attempt in {}", self.state);
            return error!("{transition:?} is impossible for {}, which is {}", self.id, self.state);
        };
        if state != self.state {
            self.state = state;
            events.push(EventKind::AttemptStateChanged { id: self.id, state });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Transition::*;
    use super::*;

    #[test]
    fn no_transition_leaves_a_final_state() {
        for state in [AttemptState::Finished, AttemptState::Failed, AttemptState::Killed] {
            for transition in
                [Allocate, Launch, LoseLaunch, Register, Unregister, Finish, Fail, Kill]
            {
                assert_eq!(next_state(state, transition), None);
            }
        }
    }
}
