//! Decides when each token is renewed, cancelled or replaced. It has no clock and does no I/O.
//!
//! A token has at most one call that waits or runs, and whether that call renews or cancels is
//! decided only as it starts. So a token that a new application takes over in the meantime is not
//! cancelled, and a renewal never overtakes a cancellation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::file_systems::RenewalSettings;
use spinnery_records::{ApplicationId, Timestamp};

use super::host::RenewalError;
use super::queue::{CallQueue, Priority, Route};
use super::steps::{Call, Effect, Fetch, FetchedTokens, Input, NewApplication, RenewalMetrics};
use super::timers::Timers;
use super::token::{Issuer, JobSettings, Token};

/// The shortest time between two calls about one token, or for one application's new tokens.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_mins(1);
/// A token that cannot be cancelled expires by itself, so this is not tried for long.
const MAX_CANCEL_ATTEMPTS: u32 = 5;

/// What a call is about.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Token(Token),
    Fetch(Fetch),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Call(Subject),
    /// A submission has waited too long.
    Submission(ApplicationId),
    /// A completed application gives up its tokens.
    Release(ApplicationId),
}

/// An application that has tokens, or is getting some.
struct Application {
    user: Arc<str>,
    /// Those that it came with.
    own_tokens: BTreeSet<Token>,
    system_tokens: BTreeSet<Token>,
    cancels: bool,
    /// Until it is accepted, the calls that must succeed first.
    awaited: Option<BTreeSet<Subject>>,
    fetch_failure: Option<Failure>,
    /// The failure in its diagnostics.
    reported_failure: Option<String>,
}

/// What is known of a token that applications have, or that is yet to be cancelled.
struct TokenState {
    applications: BTreeSet<ApplicationId>,
    route: Route,
    settings: JobSettings,
    /// As in Hadoop, the first accepted application decides. Oozie's launcher relies on that.
    cancels: Option<bool>,
    /// Whether its issuer has accepted its password. Otherwise it is never cancelled.
    is_verified: bool,
    expires_at: Option<Timestamp>,
    failure: Option<Failure>,
    is_given_up: bool,
    cancel_attempts: u32,
}

/// A run of failed calls.
struct Failure {
    /// The diagnostics for the latest.
    message: String,
    count: u32,
}

impl Failure {
    /// Adds a failure to the run, and returns the pause before the next attempt.
    fn record(run: &mut Option<Failure>, message: String) -> Duration {
        let count = run.as_ref().map_or(1, |failure| failure.count.saturating_add(1));
        *run = Some(Failure { message, count });
        retry_pause(count)
    }
}

/// The tokens of all applications, and the times of their next calls.
pub struct Schedule {
    always_cancels: bool,
    release_delay: Duration,
    submission_timeout: Duration,
    /// Absent if no system credentials are fetched.
    replacement_margin: Option<Duration>,
    applications: BTreeMap<ApplicationId, Application>,
    tokens: BTreeMap<Token, TokenState>,
    timers: Timers<Timer>,
    queue: CallQueue<Subject>,
    counters: RenewalMetrics,
    now: Timestamp,
    effects: Vec<Effect>,
}

impl Schedule {
    pub fn new(settings: &RenewalSettings) -> Self {
        Schedule {
            always_cancels: settings.always_cancels,
            release_delay: settings.release_delay,
            submission_timeout: settings.submission_timeout,
            replacement_margin: settings.system_credentials.as_ref().map(|system| system.margin),
            applications: BTreeMap::new(),
            tokens: BTreeMap::new(),
            timers: Timers::new(),
            queue: CallQueue::new(settings.max_calls),
            counters: RenewalMetrics::default(),
            now: Timestamp::default(),
            effects: Vec::new(),
        }
    }

    pub fn step(&mut self, now: Timestamp, input: Input) -> Vec<Effect> {
        self.now = now;
        match input {
            Input::Add(application) => self.add(application),
            Input::Complete(id) => self.complete(id),
            Input::KeepAlive(ids) => ids.into_iter().for_each(|id| self.keep_alive(id)),
            Input::Renewed(token, outcome) => self.note_renewal(&token, outcome),
            Input::Cancelled(token, outcome) => self.note_cancellation(&token, outcome),
            Input::Fetched(fetch, outcome) => self.note_fetch(fetch, outcome),
            Input::Tick => {}
        }
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Call(subject) => self.enqueue(subject, Priority::Routine),
                Timer::Submission(id) => self.time_out(id),
                Timer::Release(id) => self.release(id),
            }
        }
        while let Some(subject) = self.queue.start() {
            self.start_call(subject);
        }
        std::mem::take(&mut self.effects)
    }

    /// When [`Input::Tick`] is next needed.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next_deadline()
    }

    pub fn metrics(&self) -> RenewalMetrics {
        let in_use = self.tokens.values().filter(|state| !state.applications.is_empty());
        let failing = in_use.clone().filter(|state| state.failure.is_some() && !state.is_given_up);
        RenewalMetrics {
            tokens: in_use.count() as u64,
            failing_tokens: failing.count() as u64,
            ..self.counters
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.applications.is_empty() && self.tokens.is_empty() && self.next_deadline().is_none()
    }

    fn add(&mut self, new: NewApplication) {
        let NewApplication { id, user, tokens, cancel_when_complete, is_recovered } = new;
        self.release(id);
        let priority = if is_recovered { Priority::Routine } else { Priority::Submission };
        let mut awaited = BTreeSet::new();
        for token in &tokens.managed {
            let now = self.now;
            let state = self.share(token, id, &user, &tokens.settings);
            // Spark's jobs outlive their first tokens, and hand newer ones to their containers.
            let is_spent = is_recovered && token.max_date <= now;
            let is_valid = state.failure.is_none() && state.expires_at.is_some_and(|at| at > now);
            if !is_spent && !is_valid {
                awaited.insert(Subject::Token(Arc::clone(token)));
            }
        }
        let fetch = Subject::Fetch(Fetch { application: id, user: Arc::clone(&user) });
        if self.replacement_margin.is_some() && !tokens.has_hdfs_token {
            awaited.insert(fetch);
        } else if let Some(date) = self.replacement_date(&tokens.managed) {
            self.timers.set(Timer::Call(fetch), date);
        }
        awaited.iter().for_each(|subject| self.enqueue(subject.clone(), priority));
        let is_waiting = !is_recovered && !awaited.is_empty();
        let application = Application {
            user,
            own_tokens: tokens.managed,
            system_tokens: BTreeSet::new(),
            cancels: cancel_when_complete || self.always_cancels,
            awaited: (!is_recovered).then_some(awaited),
            fetch_failure: None,
            reported_failure: None,
        };
        self.applications.insert(id, application);
        if is_waiting {
            self.timers.set(Timer::Submission(id), self.now + self.submission_timeout);
        } else {
            self.accept(id);
        }
    }

    /// Makes the application one of those that have the token.
    fn share(
        &mut self,
        token: &Token,
        id: ApplicationId,
        user: &Arc<str>,
        settings: &JobSettings,
    ) -> &mut TokenState {
        let state = self.tokens.entry(Arc::clone(token)).or_insert_with(|| TokenState {
            applications: BTreeSet::new(),
            route: Route { server: token.service.as_str().into(), user: Arc::clone(user) },
            settings: Arc::clone(settings),
            cancels: None,
            is_verified: false,
            expires_at: None,
            failure: None,
            is_given_up: false,
            cancel_attempts: 0,
        });
        state.applications.insert(id);
        state
    }

    /// When the first of these tokens of file systems needs a successor, if any is fetched.
    fn replacement_date<'a>(
        &self,
        tokens: impl IntoIterator<Item = &'a Token>,
    ) -> Option<Timestamp> {
        let margin = self.replacement_margin?;
        let replaced = tokens.into_iter().filter(|token| token.issuer != Issuer::ResourceManager);
        replaced.map(|token| token.replacement_date(margin)).min()
    }

    fn accept(&mut self, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        for token in &application.own_tokens {
            if let Some(state) = self.tokens.get_mut(token) {
                state.cancels.get_or_insert(application.cancels);
            }
        }
        if application.awaited.take().is_some() {
            self.timers.clear(&Timer::Submission(id));
            self.effects.push(Effect::Checked(id, Ok(())));
        }
        self.report_failure(id);
    }

    fn refuse(&mut self, id: ApplicationId, diagnostics: String) {
        self.effects.push(Effect::Checked(id, Err(diagnostics)));
        self.release(id);
    }

    fn time_out(&mut self, id: ApplicationId) {
        let Some(application) = self.applications.get(&id) else { return };
        let Some(subject) = application.awaited.iter().flatten().next() else { return };
        let failure = match subject {
            Subject::Token(token) => {
                self.tokens.get(token).and_then(|state| state.failure.as_ref())
            }
            Subject::Fetch(_) => application.fetch_failure.as_ref(),
        };
        let message = failure.map(|failure| failure.message.clone());
        let message = message.unwrap_or_else(|| describe_failure(subject, "no answer"));
        let timeout = self.submission_timeout;
        let key = RenewalSettings::SUBMISSION_TIMEOUT_KEY;
        self.refuse(id, format!("{message}. Gave up after {timeout:?} ({key})"));
    }

    fn complete(&mut self, id: ApplicationId) {
        match self.applications.get(&id).map(|application| &application.awaited) {
            Some(Some(_)) => self.release(id),
            Some(None) => self.timers.set(Timer::Release(id), self.now + self.release_delay),
            None => {}
        }
    }

    fn keep_alive(&mut self, id: ApplicationId) {
        if self.timers.is_set(&Timer::Release(id)) {
            self.complete(id);
        }
    }

    /// Forgets an application, and with it each token that no other has.
    fn release(&mut self, id: ApplicationId) {
        let Some(application) = self.applications.remove(&id) else { return };
        let fetch = Fetch { application: id, user: application.user };
        for timer in [Timer::Submission(id), Timer::Release(id), Timer::Call(Subject::Fetch(fetch))]
        {
            self.timers.clear(&timer);
        }
        if !application.system_tokens.is_empty() {
            self.effects.push(Effect::SystemCredentials(id, None));
        }
        for token in application.own_tokens.union(&application.system_tokens) {
            self.unshare(token, id);
        }
    }

    fn unshare(&mut self, token: &Token, id: ApplicationId) {
        if let Some(state) = self.tokens.get_mut(token) {
            state.applications.remove(&id);
        }
        self.retire_if_unused(token);
    }

    /// Cancels or forgets a token that no application has. If it has a call, that does so later.
    fn retire_if_unused(&mut self, token: &Token) {
        let subject = Subject::Token(Arc::clone(token));
        let Some(state) = self.tokens.get(token) else { return };
        if !state.applications.is_empty() || self.queue.contains(&subject) {
            return;
        }
        if self.must_cancel(state) {
            self.enqueue(subject, Priority::Routine);
        } else {
            self.timers.clear(&Timer::Call(subject));
            self.tokens.remove(token);
        }
    }

    fn must_cancel(&self, state: &TokenState) -> bool {
        let has_expired = state.expires_at.is_some_and(|expiry| expiry <= self.now);
        state.cancels == Some(true) && state.is_verified && !has_expired
    }

    fn enqueue(&mut self, subject: Subject, priority: Priority) {
        let route = match &subject {
            Subject::Token(token) => self.tokens.get(token).map(|state| state.route.clone()),
            // These calls go to all the site's file systems, which count as one server.
            Subject::Fetch(fetch) => {
                Some(Route { server: "/".into(), user: Arc::clone(&fetch.user) })
            }
        };
        self.timers.clear(&Timer::Call(subject.clone()));
        if let Some(route) = route {
            self.queue.push(subject, route, priority);
        }
    }

    fn start_call(&mut self, subject: Subject) {
        let call = match &subject {
            Subject::Token(token) => self.call_about(token),
            Subject::Fetch(fetch) => self.fetcher(fetch).map(|_| Call::Fetch(fetch.clone())),
        };
        match call {
            Some(call) => self.effects.push(Effect::Call(call)),
            None => self.queue.finish(&subject),
        }
    }

    /// The call that a token needs now. One that needs none is forgotten.
    fn call_about(&mut self, token: &Token) -> Option<Call> {
        let must_cancel = self.must_cancel(self.tokens.get(token)?);
        let state = self.tokens.get_mut(token)?;
        let settings = Arc::clone(&state.settings);
        if !state.applications.is_empty() {
            return Some(Call::Renew(Arc::clone(token), settings));
        }
        if !must_cancel {
            self.tokens.remove(token);
            return None;
        }
        // An application that brings it from now on must wait for a renewal.
        state.expires_at = None;
        state.cancel_attempts += 1;
        Some(Call::Cancel(Arc::clone(token), settings))
    }

    /// The application that a fetch is for. Its id may have gone to another user's since.
    fn fetcher(&mut self, fetch: &Fetch) -> Option<&mut Application> {
        let application = self.applications.get_mut(&fetch.application);
        application.filter(|application| application.user == fetch.user)
    }

    fn note_renewal(&mut self, token: &Token, outcome: Result<Timestamp, RenewalError>) {
        let subject = Subject::Token(Arc::clone(token));
        self.queue.finish(&subject);
        let Some(state) = self.tokens.get_mut(token) else { return };
        let applications = state.applications.clone();
        match outcome {
            Ok(expiry) => {
                self.counters.renewals += 1;
                state.is_verified = true;
                state.expires_at = Some(expiry);
                state.failure = None;
                state.is_given_up = false;
                let left = expiry.since(self.now);
                if expiry < token.max_date && !left.is_zero() {
                    let pause = (left - left / 10).max(SHORTEST_PAUSE);
                    self.timers.set(Timer::Call(subject.clone()), self.now + pause);
                }
                applications.iter().for_each(|id| self.note_success(*id, &subject));
            }
            Err(error) => self.note_failed_renewal(token, &error),
        }
        applications.into_iter().for_each(|id| self.report_failure(id));
        self.retire_if_unused(token);
    }

    fn note_failed_renewal(&mut self, token: &Token, error: &RenewalError) {
        let subject = Subject::Token(Arc::clone(token));
        let Some(state) = self.tokens.get_mut(token) else { return };
        self.counters.renewal_failures += 1;
        let message = describe_failure(&subject, &error.message);
        let pause = Failure::record(&mut state.failure, message.clone());
        // Even a refusal is retried while the token is known to be valid, because a NameNode that
        // is misconfigured for a while also refuses.
        let left = match state.expires_at {
            Some(expiry) => expiry.since(self.now),
            None if error.is_permanent => Duration::ZERO,
            None => token.max_date.since(self.now),
        };
        let is_newly_given_up = left.is_zero() && !state.is_given_up;
        state.is_given_up = left.is_zero();
        if !left.is_zero() {
            let pause = pause.min(left / 2).max(SHORTEST_PAUSE);
            self.timers.set(Timer::Call(subject.clone()), self.now + pause);
        }
        // A fetched token that was never renewed would have a successor that fares no better.
        let is_worth_replacing = state.expires_at.is_some() || !state.is_verified;
        if is_newly_given_up && state.cancels.is_some() {
            self.counters.expired_tokens += 1;
        }
        for id in state.applications.clone() {
            if self.awaits(id, &subject) {
                if error.is_permanent || left.is_zero() {
                    self.refuse(id, message.clone());
                }
            } else if is_newly_given_up && is_worth_replacing {
                self.replace_now(id, token);
            }
        }
    }

    fn replace_now(&mut self, id: ApplicationId, token: &Token) {
        if self.replacement_date([token]).is_some()
            && let Some(application) = self.applications.get(&id)
        {
            let fetch = Fetch { application: id, user: Arc::clone(&application.user) };
            self.enqueue(Subject::Fetch(fetch), Priority::Routine);
        }
    }

    fn awaits(&self, id: ApplicationId, subject: &Subject) -> bool {
        let awaited =
            self.applications.get(&id).and_then(|application| application.awaited.as_ref());
        awaited.is_some_and(|awaited| awaited.contains(subject))
    }

    /// Accepts the application if this was the last call that it has waited for.
    fn note_success(&mut self, id: ApplicationId, subject: &Subject) {
        if let Some(Application { awaited: Some(awaited), .. }) = self.applications.get_mut(&id)
            && awaited.remove(subject)
            && awaited.is_empty()
        {
            self.accept(id);
        }
    }

    fn note_cancellation(&mut self, token: &Token, outcome: Result<(), RenewalError>) {
        let subject = Subject::Token(Arc::clone(token));
        self.queue.finish(&subject);
        match outcome {
            Ok(()) => self.counters.cancellations += 1,
            Err(_) => self.counters.cancellation_failures += 1,
        }
        let Some(state) = self.tokens.get_mut(token) else { return };
        let is_retried = outcome.is_err_and(|error| !error.is_permanent)
            && state.cancel_attempts < MAX_CANCEL_ATTEMPTS;
        state.is_verified = is_retried;
        if !state.applications.is_empty() {
            self.enqueue(subject, Priority::Submission);
        } else if is_retried {
            self.timers.set(Timer::Call(subject), self.now + retry_pause(state.cancel_attempts));
        } else {
            self.tokens.remove(token);
        }
    }

    fn note_fetch(&mut self, fetch: Fetch, outcome: Result<FetchedTokens, RenewalError>) {
        let id = fetch.application;
        let subject = Subject::Fetch(fetch.clone());
        self.queue.finish(&subject);
        match outcome {
            Ok(fetched) => {
                self.counters.fetches += 1;
                self.adopt(&fetch, fetched);
                if self.fetcher(&fetch).is_some() {
                    self.note_success(id, &subject);
                }
            }
            Err(error) => {
                self.counters.fetch_failures += 1;
                let message = describe_failure(&subject, &error.message);
                if error.is_permanent && self.awaits(id, &subject) {
                    self.refuse(id, message);
                } else if let Some(application) = self.fetcher(&fetch) {
                    let pause = Failure::record(&mut application.fetch_failure, message);
                    self.timers.set(Timer::Call(subject), self.now + pause);
                }
            }
        }
        self.report_failure(id);
    }

    /// Makes fetched tokens the application's system credentials. Earlier ones are still renewed,
    /// because an upload may be using them.
    fn adopt(&mut self, fetch: &Fetch, fetched: FetchedTokens) {
        let id = fetch.application;
        for token in &fetched.tokens {
            let state = self.share(token, id, &fetch.user, &JobSettings::default());
            // No container gets these tokens, so nothing else can need them afterwards.
            state.cancels = Some(true);
            state.is_verified = true;
            self.enqueue(Subject::Token(Arc::clone(token)), Priority::Routine);
        }
        let now = self.now;
        let Some(application) = self.fetcher(fetch) else {
            return fetched.tokens.iter().for_each(|token| self.unshare(token, id));
        };
        application.fetch_failure = None;
        if fetched.tokens.is_empty() {
            return;
        }
        let spent =
            Vec::from_iter(application.system_tokens.extract_if(.., |token| token.max_date <= now));
        application.system_tokens.extend(fetched.tokens.iter().cloned());
        spent
            .iter()
            .filter(|token| !fetched.tokens.contains(token))
            .for_each(|token| self.unshare(token, id));
        self.effects.push(Effect::SystemCredentials(id, Some(fetched.file)));

        // The issuer's clock may be behind ours, which must not cause a fetch after each fetch.
        let shortest_lifetime = fetched.tokens.iter().map(|token| token.lifetime()).min();
        let earliest = now + (shortest_lifetime.unwrap_or_default() / 4).max(SHORTEST_PAUSE);
        if let Some(date) = self.replacement_date(&fetched.tokens) {
            self.timers.set(Timer::Call(Subject::Fetch(fetch.clone())), date.max(earliest));
        }
    }

    /// Tells the host of an accepted application's failure, if that has changed.
    fn report_failure(&mut self, id: ApplicationId) {
        let Some(application @ Application { awaited: None, .. }) = self.applications.get_mut(&id)
        else {
            return;
        };
        let tokens = application.own_tokens.iter().chain(&application.system_tokens);
        let mut failures = tokens.filter_map(|token| self.tokens.get(token)?.failure.as_ref());
        let failure = failures.next().or(application.fetch_failure.as_ref());
        let message = failure.map(|failure| failure.message.clone());
        if message != application.reported_failure {
            application.reported_failure.clone_from(&message);
            self.effects.push(Effect::Failure(id, message));
        }
    }
}

/// The pause after this many failures in a row.
fn retry_pause(failures: u32) -> Duration {
    let factor = 2u32.saturating_pow(failures.saturating_sub(1));
    FIRST_RETRY_PAUSE.saturating_mul(factor).min(LONGEST_RETRY_PAUSE)
}

fn describe_failure(subject: &Subject, cause: &str) -> String {
    match subject {
        Subject::Token(token) => format!("Failed to renew token: {token}: {cause}"),
        Subject::Fetch(Fetch { user, .. }) => {
            format!("Failed to fetch tokens as a proxy user for {user}: {cause}")
        }
    }
}
