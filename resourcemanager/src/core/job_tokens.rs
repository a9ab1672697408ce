//! The core's side of the renewal of jobs' tokens, which is done outside it.
//!
//! Under Kerberos a submitted application is stored in the state `NEW`, and asks for no container
//! until its tokens have been renewed once. So a job with a bad token fails at once, and says why.

use spinnery_records::{ApplicationId, ApplicationState};
use tracing::info;

use super::application::live;
use super::{Core, Effect, JobTokens, TokenWork};

impl Core {
    /// The state in which a submitted application begins. Its tokens are in its launch context.
    pub(super) fn first_state(&self, has_launch_context: bool) -> ApplicationState {
        if self.settings.renews_tokens && has_launch_context {
            return ApplicationState::New;
        }
        ApplicationState::Accepted
    }

    /// Has the tokens of a submitted or recovered application renewed from now on.
    pub(super) fn start_renewal(&mut self, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        let Some(live) = &application.live else { return };
        let is_new = application.state == ApplicationState::New;
        if !self.settings.renews_tokens {
            // The run that stored it used Kerberos.
            if is_new {
                application.state = ApplicationState::Accepted;
            }
            return;
        }
        let tokens = Box::new(JobTokens {
            id,
            user: application.context.user.clone(),
            launch: live.am.as_ref().map(|am| am.launch.clone()),
            cancel_when_complete: !live.keeps_tokens,
        });
        let work = if is_new { TokenWork::Check(tokens) } else { TokenWork::Resume(tokens) };
        self.effects.push(Effect::Tokens(work));
    }

    /// Ends the renewal of a retired application's tokens. They must not be cancelled while a
    /// restart could still bring the application back.
    pub(super) fn end_renewal(&mut self, id: ApplicationId) {
        if self.settings.renews_tokens {
            self.once_saved(id, Effect::Tokens(TokenWork::Complete(id)));
        }
    }

    /// Accepts or fails an application whose tokens have had their first renewal.
    pub(super) fn note_token_check(&mut self, id: ApplicationId, outcome: Result<(), String>) {
        let application = self.applications.get_mut(&id);
        let Some(application) = application.filter(|found| found.state == ApplicationState::New)
        else {
            return;
        };
        if let Err(cause) = outcome {
            let diagnostics = self.truncate_diagnostics(&cause);
            return self.terminate_application(id, ApplicationState::Failed, &diagnostics);
        }
        info!("the tokens of {id} are renewed");
        application.state = ApplicationState::Accepted;
        let attempt = application.attempts.back().map(|attempt| attempt.id);
        self.journal.note_change(id);
        if let Some(attempt) = attempt {
            self.queue_attempt(attempt);
        }
    }

    pub(super) fn note_renewal_failure(&mut self, id: ApplicationId, failure: Option<String>) {
        let failure = failure.map(|cause| self.truncate_diagnostics(&cause));
        if let Some(live) = live(&mut self.applications, id) {
            live.renewal_failure = failure;
        }
    }
}
