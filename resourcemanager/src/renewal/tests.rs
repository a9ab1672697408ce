//! Tests of the schedule against servers that are simulated on a virtual clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::file_systems::{RenewalSettings, SystemCredentialSettings};
use spinnery_filesystems::tokens::HDFS_KIND;
use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire;
use spinnery_records::{ApplicationId, Timestamp};

use super::schedule::Schedule;
use super::steps::{Call, Effect, FetchedTokens, Input, NewApplication};
use super::token::{Issuer, JobTokens, ManagedToken, Token};
use super::{ApplicationTokens, RenewalError, RenewalHost};

const RENEW_INTERVAL: Duration = Duration::from_secs(20);
const LIFETIME: Duration = Duration::from_secs(50);
const LATENCY: Duration = Duration::from_millis(10);
/// How long a call to a server in [`World::hung`] takes to fail.
const CALL_TIMEOUT: Duration = Duration::from_mins(2);
const SERVER: &str = "name-node:8020";

/// A schedule, the servers that it calls, and all that it has reported.
struct World {
    schedule: Schedule,
    now: Timestamp,
    /// The servers' record of each token's expiry. A cancelled token has none.
    expiries: BTreeMap<Token, Timestamp>,
    issued: i64,
    down: BTreeSet<&'static str>,
    hung: BTreeSet<String>,
    /// The calls in progress, each after the time at which it ends.
    running: Vec<(Timestamp, Call)>,
    renewed_at: Vec<u64>,
    cancelled: Vec<Token>,
    answers: BTreeMap<u32, Result<(), String>>,
    failures: BTreeMap<u32, String>,
    /// The latest fetched token of each application.
    system_tokens: BTreeMap<u32, Token>,
}

fn settings() -> RenewalSettings {
    RenewalSettings {
        max_calls: 10,
        submission_timeout: Duration::from_secs(10),
        ..RenewalSettings::default()
    }
}

fn as_proxy_user(settings: RenewalSettings) -> RenewalSettings {
    let system = SystemCredentialSettings { urls: Vec::new(), margin: Duration::from_hours(3) };
    RenewalSettings { system_credentials: Some(system), ..settings }
}

fn id(number: u32) -> ApplicationId {
    ApplicationId { cluster_timestamp: 1, number }
}

fn application(number: u32, tokens: &[&Token]) -> NewApplication {
    NewApplication {
        id: id(number),
        user: "alice".into(),
        tokens: JobTokens {
            managed: tokens.iter().copied().cloned().collect(),
            has_hdfs_token: !tokens.is_empty(),
            ..JobTokens::default()
        },
        cancel_when_complete: true,
        is_recovered: false,
    }
}

impl World {
    fn new(settings: RenewalSettings) -> Self {
        World {
            schedule: Schedule::new(&settings),
            now: Timestamp(0),
            expiries: BTreeMap::new(),
            issued: 0,
            down: BTreeSet::new(),
            hung: BTreeSet::new(),
            running: Vec::new(),
            renewed_at: Vec::new(),
            cancelled: Vec::new(),
            answers: BTreeMap::new(),
            failures: BTreeMap::new(),
            system_tokens: BTreeMap::new(),
        }
    }

    fn issue(&mut self, service: &str) -> Token {
        self.issued += 1;
        let token = Arc::new(ManagedToken {
            issuer: Issuer::Hdfs,
            service: service.to_owned(),
            identifier: self.issued.to_be_bytes().into(),
            password: b"secret".into(),
            owner: "alice".into(),
            sequence_number: self.issued,
            issued_at: self.now,
            max_date: self.now + LIFETIME,
        });
        self.expiries.insert(Arc::clone(&token), self.now + RENEW_INTERVAL);
        token
    }

    fn is_valid(&self, token: &Token) -> bool {
        self.expiries.get(token).is_some_and(|expiry| *expiry > self.now)
    }

    fn add(&mut self, application: NewApplication) {
        self.step(Input::Add(application));
    }

    fn complete(&mut self, number: u32) {
        self.step(Input::Complete(id(number)));
    }

    fn step(&mut self, input: Input) {
        for effect in self.schedule.step(self.now, input) {
            match effect {
                Effect::Call(call) => self.start(call),
                Effect::Checked(id, answer) => {
                    assert!(self.answers.insert(id.number, answer).is_none())
                }
                Effect::Failure(id, Some(failure)) => {
                    drop(self.failures.insert(id.number, failure))
                }
                Effect::Failure(id, None) => drop(self.failures.remove(&id.number).unwrap()),
                Effect::SystemCredentials(id, Some(file)) => {
                    let token = self.expiries.keys().find(|token| *token.identifier == *file);
                    self.system_tokens.insert(id.number, Arc::clone(token.unwrap()));
                }
                Effect::SystemCredentials(id, None) => {
                    drop(self.system_tokens.remove(&id.number).unwrap())
                }
            }
        }
    }

    fn start(&mut self, call: Call) {
        if let Some(token) = token_of(&call) {
            assert!(self.running.iter().all(|(_, other)| token_of(other) != Some(token)));
        }
        let duration = if self.hung.contains(server_of(&call)) { CALL_TIMEOUT } else { LATENCY };
        self.running.push((self.now + duration, call));
        assert!(self.running.len() <= settings().max_calls);
    }

    fn run_for(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        loop {
            let ends = self.running.iter().map(|(end, _)| *end);
            match ends.chain(self.schedule.next_deadline()).min() {
                Some(next) if next <= end => self.now = self.now.max(next),
                _ => return self.now = end,
            }
            let input = match self.running.iter().position(|(end, _)| *end <= self.now) {
                Some(position) => {
                    let (_, call) = self.running.remove(position);
                    self.answer(call)
                }
                None => Input::Tick,
            };
            self.step(input);
        }
    }

    fn answer(&mut self, call: Call) -> Input {
        if self.down.contains(server_of(&call)) || self.hung.contains(server_of(&call)) {
            return call.failed(RenewalError { message: "it is down".into(), is_permanent: false });
        }
        if token_of(&call).is_some_and(|token| !self.is_valid(token)) {
            return call
                .failed(RenewalError { message: "InvalidToken".into(), is_permanent: true });
        }
        match call {
            Call::Renew(token, _) => {
                let expiry = token.max_date.min(self.now + RENEW_INTERVAL);
                self.expiries.insert(Arc::clone(&token), expiry);
                self.renewed_at.push(self.now.0);
                Input::Renewed(token, Ok(expiry))
            }
            Call::Cancel(token, _) => {
                self.expiries.remove(&token);
                self.cancelled.push(Arc::clone(&token));
                Input::Cancelled(token, Ok(()))
            }
            Call::Fetch(fetch) => {
                let token = self.issue(SERVER);
                let file = token.identifier.as_slice().into();
                Input::Fetched(fetch, Ok(FetchedTokens { tokens: vec![token], file }))
            }
        }
    }

    #[track_caller]
    fn assert_refused(&self, number: u32, phrase: &str) {
        let refusal = self.answers[&number].as_ref().unwrap_err();
        assert!(refusal.contains(phrase) && !refusal.contains("secret"), "{refusal}");
    }
}

fn token_of(call: &Call) -> Option<&Token> {
    match call {
        Call::Renew(token, _) | Call::Cancel(token, _) => Some(token),
        Call::Fetch(_) => None,
    }
}

fn server_of(call: &Call) -> &str {
    token_of(call).map_or(SERVER, |token| &token.service)
}

#[test]
fn a_token_is_renewed_before_acceptance_and_then_at_nine_tenths_until_its_maximum_date() {
    let mut world = World::new(settings());
    let token = world.issue(SERVER);
    world.add(application(1, &[&token]));
    assert!(world.answers.is_empty());
    world.run_for(100_000);
    assert_eq!(world.answers[&1], Ok(()));
    assert_eq!(world.renewed_at, [10, 18_020, 36_030]);
    assert!(world.failures.is_empty());
    world.complete(1);
    assert!(world.schedule.is_empty());
}

#[test]
fn a_refused_token_fails_the_submission_and_its_other_tokens_are_not_cancelled() {
    let mut world = World::new(settings());
    let [sound, cancelled] = [SERVER; 2].map(|server| world.issue(server));
    world.expiries.remove(&cancelled);
    world.add(application(1, &[&sound, &cancelled]));
    world.run_for(100);
    world.assert_refused(
        1,
        "Failed to renew token: Kind: HDFS_DELEGATION_TOKEN, Service: name-node",
    );
    assert!(world.is_valid(&sound) && world.schedule.is_empty());
}

#[test]
fn a_submission_waits_for_a_server_but_not_for_ever() {
    let mut world = World::new(settings());
    let tokens = ["returns", "stays-down", "hangs"].map(|server| world.issue(server));
    world.down.extend(["returns", "stays-down"]);
    world.hung.insert("hangs".into());
    (1..).zip(&tokens).for_each(|(number, token)| world.add(application(number, &[token])));
    world.run_for(5_000);
    world.down.remove("returns");
    world.run_for(5_000);
    assert_eq!(world.answers[&1], Ok(()));
    world.assert_refused(2, "it is down. Gave up after 10s");
    world.assert_refused(3, "no answer. Gave up after 10s");
}

#[test]
fn a_failed_renewal_is_reported_and_retried_until_the_token_expires() {
    let mut world = World::new(settings());
    let token = world.issue(SERVER);
    world.add(application(1, &[&token]));
    world.run_for(17_000);
    world.down.insert(SERVER);
    world.run_for(2_400);
    assert!(world.failures[&1].ends_with("it is down"));
    assert_eq!(world.schedule.metrics().failing_tokens, 1);
    world.down.clear();
    world.run_for(1_000);
    assert!(world.failures.is_empty() && world.is_valid(&token));

    world.down.insert(SERVER);
    world.run_for(25_000);
    let metrics = world.schedule.metrics();
    assert_eq!((metrics.failing_tokens, metrics.expired_tokens), (0, 1));
    assert!(world.failures.contains_key(&1));
    assert_eq!(world.schedule.next_deadline(), None);
}

#[test]
fn a_shared_token_is_cancelled_after_the_last_application_and_its_logs() {
    let mut world =
        World::new(RenewalSettings { release_delay: Duration::from_secs(5), ..settings() });
    let token = world.issue(SERVER);
    world.add(application(1, &[&token]));
    world.run_for(100);
    world.add(NewApplication { cancel_when_complete: false, ..application(2, &[&token]) });
    assert_eq!(world.answers[&2], Ok(()));
    world.complete(1);
    world.step(Input::KeepAlive(vec![id(2)]));
    world.run_for(15_000);
    world.complete(2);
    world.run_for(4_000);
    world.step(Input::KeepAlive(vec![id(2)]));
    world.run_for(4_900);
    assert!(world.is_valid(&token));
    world.run_for(200);
    assert!(world.cancelled == [token] && world.schedule.is_empty());
}

#[test]
fn the_first_application_can_keep_a_token_unless_the_site_always_cancels() {
    for always_cancels in [false, true] {
        let mut world = World::new(RenewalSettings { always_cancels, ..settings() });
        let token = world.issue(SERVER);
        world.add(NewApplication { cancel_when_complete: false, ..application(1, &[&token]) });
        world.add(application(2, &[&token]));
        world.run_for(100);
        world.complete(1);
        world.complete(2);
        world.run_for(100);
        assert_eq!(world.is_valid(&token), !always_cancels);
    }
}

#[test]
fn a_token_that_is_being_cancelled_admits_no_application() {
    let mut world = World::new(settings());
    let token = world.issue(SERVER);
    world.add(application(1, &[&token]));
    world.run_for(100);
    world.complete(1);
    world.add(application(2, &[&token]));
    world.run_for(100);
    world.assert_refused(2, "InvalidToken");
}

#[test]
fn a_recovered_token_that_was_never_renewed_is_reported_and_never_cancelled() {
    let mut world = World::new(settings());
    let token = world.issue(SERVER);
    world.down.insert(SERVER);
    world.add(NewApplication { is_recovered: true, ..application(1, &[&token]) });
    world.run_for(100);
    assert!(world.answers.is_empty() && world.failures.contains_key(&1));
    world.down.clear();
    world.complete(1);
    assert!(world.schedule.is_empty() && world.running.is_empty());
}

#[test]
fn neither_a_dead_server_nor_a_user_with_many_delays_another_application() {
    let mut world = World::new(settings());
    for number in 1..100 {
        let (server, user) = match number % 2 {
            0 => ("dead".to_owned(), format!("user-{number}")),
            _ => (format!("dead-{number}"), "eve".to_owned()),
        };
        let token = world.issue(&server);
        world.hung.insert(server);
        world.add(NewApplication { user: user.into(), ..application(number, &[&token]) });
    }
    let token = world.issue(SERVER);
    world.add(application(100, &[&token]));
    world.run_for(10);
    assert_eq!(world.answers[&100], Ok(()));
}

#[test]
fn system_credentials_are_always_valid_even_if_tokens_live_under_a_minute() {
    let mut world = World::new(as_proxy_user(settings()));
    let token = world.issue(SERVER);
    world.add(application(1, &[&token]));
    world.run_for(24_900);
    assert!(world.system_tokens.is_empty());
    for _ in 0..1000 {
        world.run_for(500);
        assert!(world.is_valid(&world.system_tokens[&1]));
    }
    let metrics = world.schedule.metrics();
    assert_eq!((metrics.fetches, metrics.renewal_failures), (20, 0));
    assert!(metrics.tokens <= 4, "{metrics:?}");
    let last = Arc::clone(&world.system_tokens[&1]);
    world.complete(1);
    world.run_for(100);
    assert!(!world.is_valid(&last) && world.system_tokens.is_empty() && world.schedule.is_empty());
}

#[test]
fn system_credentials_come_at_once_for_a_job_without_a_valid_token() {
    let mut world = World::new(as_proxy_user(settings()));
    let spent = world.issue(SERVER);
    world.run_for(40_000);
    let expired = world.issue(SERVER);
    world.run_for(21_000);
    world.add(application(1, &[]));
    assert!(world.answers.is_empty());
    world.add(NewApplication { is_recovered: true, ..application(2, &[&spent]) });
    world.add(NewApplication { is_recovered: true, ..application(3, &[&expired]) });
    world.run_for(100);
    assert_eq!(world.answers[&1], Ok(()));
    assert_eq!(world.system_tokens.len(), 3);
    assert_eq!(Vec::from_iter(world.failures.keys()), [&3]);
}

/// Whatever happens, each submission is answered once, a token at a sound server is valid for as
/// long as a running application has it, and nothing is left behind.
#[test]
fn seeded_histories_keep_every_token_in_use_valid() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let release_delay = Duration::from_secs(random.u64(..3));
        let settings = RenewalSettings { release_delay, ..settings() };
        let mut world = World::new(if random.bool() { as_proxy_user(settings) } else { settings });
        let mut tokens = vec![world.issue(SERVER)];
        let mut unfinished = BTreeMap::new();
        for number in 0..200 {
            match random.u8(..6) {
                0 => tokens.push(world.issue(random.choice([SERVER, "flaky"]).unwrap())),
                1 | 2 => {
                    let recent = tokens.iter().rev().take(3);
                    let chosen = Vec::from_iter(recent.filter(|_| random.bool()).cloned());
                    let mut new = application(number, &Vec::from_iter(&chosen));
                    new.user = random.choice(["alice", "bob"]).unwrap().into();
                    new.cancel_when_complete = random.bool();
                    world.add(new);
                    unfinished.insert(number, (world.now, chosen));
                }
                3 => {
                    if let Some(number) = random.choice(Vec::from_iter(unfinished.keys().copied()))
                    {
                        unfinished.remove(&number);
                        world.complete(number);
                    }
                }
                4 if world.down.is_empty() => drop(world.down.insert("flaky")),
                _ => world.down.clear(),
            }
            let longest = random.choice([1, 20, 3_000]).unwrap();
            world.run_for(random.u64(..longest));
            for (number, (submitted, tokens)) in &unfinished {
                let Some(answer) = world.answers.get(number) else {
                    assert!(world.now.since(*submitted) < Duration::from_secs(10), "seed {seed}");
                    continue;
                };
                for token in tokens.iter().filter(|_| answer.is_ok()) {
                    let must_be_valid = token.service == SERVER && world.now < token.max_date;
                    assert!(!must_be_valid || world.is_valid(token), "seed {seed}: {token}");
                    assert!(!world.cancelled.contains(token), "seed {seed}: {token}");
                }
            }
        }
        unfinished.into_keys().for_each(|number| world.complete(number));
        world.run_for(60_000);
        assert!(world.schedule.is_empty() && world.system_tokens.is_empty(), "seed {seed}");
    }
}

/// A ResourceManager that has issued no token.
struct NoTokens;

impl RenewalHost for NoTokens {
    fn submission_checked(&self, _: ApplicationId, _: Result<(), String>) {}

    fn failure_changed(&self, _: ApplicationId, _: Option<String>) {}

    fn is_own_token(&self, _: &wire::Token) -> bool {
        false
    }

    fn renew_own_token(&self, _: &wire::Token) -> Result<i64, RenewalError> {
        unreachable!()
    }

    fn cancel_own_token(&self, _: &wire::Token) -> Result<(), RenewalError> {
        unreachable!()
    }
}

fn read(tokens: &[(&str, &[u8])], tokens_conf: &[u8]) -> Result<JobTokens, String> {
    let tokens = tokens.iter().enumerate().map(|(index, (kind, identifier))| {
        let token = wire::Token {
            identifier: Some(identifier.to_vec()),
            kind: Some((*kind).to_owned()),
            ..Default::default()
        };
        (index.to_string(), token)
    });
    let application = ApplicationTokens {
        id: id(1),
        user: "alice".into(),
        credentials: Credentials { tokens: tokens.collect(), ..Default::default() }.to_bytes(),
        tokens_conf: tokens_conf.to_vec(),
        cancel_when_complete: true,
    };
    JobTokens::read(&application, 10, &NoTokens)
}

#[test]
fn only_known_tokens_with_a_renewer_are_managed() {
    let renewable = b"\0\x01a\x02rm\0\x01\x02\x03\x04".as_slice();
    let without_renewer = b"\0\x01a\0\0\x01\x02\x03\x04".as_slice();
    let tokens = [
        (HDFS_KIND, without_renewer),
        ("kms-dt", renewable),
        ("HIVE_DELEGATION_TOKEN", renewable),
        ("RM_DELEGATION_TOKEN", b"another cluster's"),
    ];
    let job = read(&tokens, b"\x01\x01k\x01v\xff\xff\xff\xff").unwrap();
    assert_eq!(Vec::from_iter(job.managed.iter().map(|token| token.issuer)), [Issuer::Kms]);
    assert!(job.has_hdfs_token);
    assert_eq!(job.settings["k"], "v");

    let refusal = |tokens, tokens_conf| read(tokens, tokens_conf).err().unwrap();
    assert!(refusal(&[(HDFS_KIND, b"\0")], b"").ends_with("is damaged"));
    assert!(refusal(&[], b"\x01").ends_with("cut short"));
    assert!(refusal(&[], &[0; 11]).contains("max-conf-size-bytes = 10"));
}
