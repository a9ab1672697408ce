//! The embedded store, through a running ResourceManager and its real ports.

mod backups;
mod damage;
mod location;
mod records;
mod secrets;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use flate2::read::GzDecoder;
use spinnery_conf::recovery::RecoverySettings;
use spinnery_conf::{Addresses, Site};
use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::{Typed, field, known, wire};
use spinnery_records::{ApplicationId, ApplicationState, ResourceTypes, Resources, Timestamp};
use spinnery_resourcemanager::ResourceManager;
use spinnery_resourcemanager::store::{Backend, Change, EmbeddedBackend, Maintenance, Section};
use tempfile::TempDir;

const DIRECTORY: &str = "spinnery.resourcemanager.store.dir";
const QUEUES: &str = "yarn.scheduler.capacity.root.queues";
const FIXTURE_SITE: [(&str, &str); 3] = [
    ("yarn.node-labels.enabled", "true"),
    ("yarn.scheduler.capacity.root.ordering-policy", "flex"),
    ("yarn.scheduler.capacity.root.ordering-policy.flex.half-life", "-1"),
];

/// A ResourceManager with a client connected to it.
struct Running {
    manager: ResourceManager,
    client: Client,
}

async fn start(store: &Path, settings: &[(&str, &str)]) -> Result<Running, String> {
    start_with(&[&[(DIRECTORY, store.to_str().unwrap())], settings].concat()).await
}

async fn start_with(settings: &[(&str, &str)]) -> Result<Running, String> {
    let site = Site::from_pairs(Addresses::any_on_loopback())
        .with([(QUEUES, "default"), ("yarn.scheduler.capacity.root.default.capacity", "100")])
        .with(settings.iter().copied());
    let manager =
        ResourceManager::start(move || site.clone()).await.map_err(|error| error.to_string())?;
    let client = Client::new(&manager.addresses().client, Login::User("alice".into()));
    Ok(Running { manager, client })
}

async fn refusal(store: &Path, settings: &[(&'static str, &'static str)]) -> String {
    start(store, settings).await.err().expect("it must not start")
}

impl Running {
    async fn stop(self) {
        self.manager.run_until(async {}).await.unwrap();
    }

    async fn submit(&mut self, name: &str) -> ApplicationId {
        self.submit_launching(name, wire::ContainerLaunchContext::new()).await
    }

    async fn submit_launching(
        &mut self,
        name: &str,
        launch: wire::ContainerLaunchContext,
    ) -> ApplicationId {
        let id =
            self.client.call(&wire::GetNewApplicationRequest::new()).await.unwrap().application_id;
        let size = wire::Resource::encode(&Resources::new(1024, 1), &ResourceTypes::default());
        let submission = wire::ApplicationSubmissionContext {
            application_id: id.clone(),
            application_name: Some(name.into()),
            am_container_spec: field(launch),
            resource: field(size),
            ..Default::default()
        };
        let request = wire::SubmitApplicationRequest {
            application_submission_context: field(submission),
            ..Default::default()
        };
        self.client.call(&request).await.unwrap();
        id.decode()
    }

    async fn submit_and_kill(&mut self, name: &str) -> ApplicationId {
        let id = self.submit(name).await;
        self.kill(id).await;
        id
    }

    async fn kill(&mut self, id: ApplicationId) {
        let request =
            wire::KillApplicationRequest { application_id: field(id), ..Default::default() };
        self.client.call(&request).await.unwrap();
    }

    async fn add_label(&self, name: &str) {
        let mut admin = Client::new(&self.manager.addresses().admin, Login::User("alice".into()));
        let request = wire::AddToClusterNodeLabelsRequest {
            deprecated_node_labels: vec![name.into()],
            ..Default::default()
        };
        admin.call(&request).await.unwrap();
    }

    async fn report(&mut self, id: ApplicationId) -> Result<wire::ApplicationReport, CallError> {
        let request =
            wire::GetApplicationReportRequest { application_id: field(id), ..Default::default() };
        Ok(self.client.call(&request).await?.application_report.unwrap())
    }

    async fn state(&mut self, id: ApplicationId) -> Option<ApplicationState> {
        self.report(id)
            .await
            .ok()
            .map(|report| known(report.yarn_application_state).unwrap().into())
    }

    async fn listed(&mut self) -> Vec<wire::ApplicationReport> {
        self.client.call(&wire::GetApplicationsRequest::new()).await.unwrap().applications
    }
}

/// Flips a bit in one record.
fn damage(store: &Path, section: Section, name: &str) {
    let mut backend = EmbeddedBackend::open(store).unwrap();
    let mut value = backend.get(section, &[name.into()]).unwrap().remove(0).unwrap();
    value[3] ^= 0x10;
    backend.write(&[Change { section, name: name.into(), value: Some(value) }]).unwrap();
}

/// A directory's regular files, by name.
type Files = BTreeMap<String, Vec<u8>>;

fn files_in(directory: &Path) -> Files {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let file =
        |path: &Path| (path.file_name().unwrap().display().to_string(), fs::read(path).unwrap());
    paths.filter(|path| path.is_file()).map(|path| file(&path)).collect()
}

/// What `kill -9` would leave of a running daemon's store, between two writes.
fn files_at_rest(directory: &Path) -> Files {
    loop {
        let files = files_in(directory);
        if files == files_in(directory) {
            return files;
        }
    }
}

fn directory_with(files: &Files) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o700)).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
    directory
}

/// `tests/fixtures/store-N.*.gz` are the files of a store in format N, and are never changed.
fn fixture(version: u32) -> Files {
    let mut files = Files::from([("VERSION".to_owned(), version.to_string().into_bytes())]);
    let names =
        [("state.redb", "redb", 1), ("secrets.keys", "keys", 2), ("last-commit", "commit", 2)];
    for (name, suffix, _) in names.into_iter().filter(|&(_, _, since)| version >= since) {
        let path =
            format!("{}/tests/fixtures/store-{version}.{suffix}.gz", env!("CARGO_MANIFEST_DIR"));
        let packed = File::open(&path).unwrap_or_else(|_| panic!("gzip its {name} to {path}"));
        GzDecoder::new(packed).read_to_end(files.entry(name.to_owned()).or_default()).unwrap();
    }
    files
}

fn maintenance(store: &Path) -> Maintenance {
    let site = Site::from_pairs([(DIRECTORY, store.to_str().unwrap())]);
    Maintenance::new(&RecoverySettings::load(&site).settings, tokio::runtime::Handle::current())
        .unwrap()
}

fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

#[tokio::test]
async fn ended_applications_stay_readable_up_to_the_retention_limit() {
    let store = tempfile::tempdir().unwrap();
    let limits = [
        ("yarn.resourcemanager.max-completed-applications", "2"),
        ("yarn.resourcemanager.state-store.max-completed-applications", "5"),
    ];
    let mut running = start(store.path(), &limits).await.unwrap();
    let mut ids = Vec::new();
    for _ in 0..8 {
        ids.push(running.submit_and_kill("job").await);
    }
    for _ in 0..2 {
        assert_eq!(running.listed().await.len(), 2);
        for (age, &id) in ids.iter().rev().enumerate() {
            assert_eq!(running.state(id).await, (age < 5).then_some(ApplicationState::Killed));
        }
        running.stop().await;
        running = start(store.path(), &limits).await.unwrap();
    }
    running.stop().await;
    let mut backend = EmbeddedBackend::open(store.path()).unwrap();
    let counts = [Section::Unended, Section::Launches, Section::Ended, Section::History]
        .map(|section| backend.names(section).unwrap().len());
    assert_eq!(counts, [0, 0, 5, 5]);
}

#[tokio::test]
async fn damaged_records_are_set_aside_and_the_rest_starts() {
    let store = tempfile::tempdir().unwrap();
    let mut running = start(store.path(), &[]).await.unwrap();
    let intact = running.submit("sound").await;
    let damaged = running.submit("damaged").await;
    let without_launch = running.submit("x").await;
    let ended = running.submit_and_kill("y").await;
    running.stop().await;
    damage(store.path(), Section::Unended, &damaged.to_string());
    damage(store.path(), Section::Launches, &without_launch.to_string());
    for name in ["run", "keys", "history"] {
        damage(store.path(), Section::Cluster, name);
    }

    let mut running = start(store.path(), &[]).await.unwrap();
    assert_eq!(running.state(intact).await, Some(ApplicationState::Accepted));
    assert_eq!(running.state(ended).await, Some(ApplicationState::Killed));
    assert_eq!(running.state(damaged).await, None);
    let report = running.report(without_launch).await.unwrap();
    assert!(report.diagnostics().contains("launch context is damaged"), "{}", report.diagnostics());
    running.stop().await;
    assert_eq!(
        EmbeddedBackend::open(store.path()).unwrap().names(Section::Damaged).unwrap().len(),
        5
    );
}

#[tokio::test]
async fn a_store_from_a_newer_version_is_refused_and_left_untouched() {
    let store = tempfile::tempdir().unwrap();
    start(store.path(), &[]).await.unwrap().stop().await;
    fs::write(store.path().join("VERSION"), "3\n").unwrap();
    let before = files_in(store.path());
    assert!(refusal(store.path(), &[]).await.contains("a newer Spinnery, in format 3"));
    assert!(before == files_in(store.path()));
}

#[tokio::test]
async fn a_file_that_is_no_database_is_refused_by_name() {
    let store = tempfile::tempdir().unwrap();
    fs::write(store.path().join("state.redb"), "wool".repeat(10_000)).unwrap();
    fs::set_permissions(store.path(), Permissions::from_mode(0o700)).unwrap();
    assert!(refusal(store.path(), &[]).await.contains(store.path().to_str().unwrap()));
}

#[tokio::test]
async fn a_store_is_private_and_has_one_user() {
    let parent = tempfile::tempdir().unwrap();
    let store = parent.path().join("deep/store");
    let running = start(&store, &[]).await.unwrap();
    assert_eq!(fs::metadata(&store).unwrap().mode() & 0o777, 0o700);
    assert!(refusal(&store, &[]).await.contains("another ResourceManager is using it"));
    running.stop().await;

    fs::set_permissions(&store, Permissions::from_mode(0o777)).unwrap();
    assert!(refusal(&store, &[]).await.contains("others may write"));
    fs::set_permissions(&store, Permissions::from_mode(0o755)).unwrap();
    start(&store, &[]).await.unwrap().stop().await;
    assert_eq!(fs::metadata(&store).unwrap().mode() & 0o777, 0o700);

    // Root can give a directory to another user. Anyone else uses `/`, which is root's.
    let foreign =
        std::os::unix::fs::chown(&store, Some(4242), None).map_or("/".as_ref(), |()| &*store);
    assert!(refusal(foreign, &[]).await.contains("belongs to uid"));
}

#[tokio::test]
async fn an_application_whose_queue_is_gone_is_killed_or_stops_the_start() {
    let store = tempfile::tempdir().unwrap();
    let mut running = start(store.path(), &[]).await.unwrap();
    let id = running.submit("job").await;
    running.stop().await;

    let renamed = [(QUEUES, "other"), ("yarn.scheduler.capacity.root.other.capacity", "100")];
    let strict =
        [renamed[0], renamed[1], ("yarn.scheduler.capacity.application.fail-fast", "true")];
    let cause = "it was submitted to queue root.default which no longer exists after restart";
    assert!(refusal(store.path(), &strict).await.contains(cause));
    let mut running = start(store.path(), &renamed).await.unwrap();
    assert!(running.report(id).await.unwrap().diagnostics().contains(cause));
}

/// Fills a store with one record of every kind.
async fn fill(store: &Path) {
    let mut running = start(store, &FIXTURE_SITE).await.unwrap();
    running.add_label("gpu").await;
    running.submit_and_kill("ended").await;
    running.submit("waiting").await;
    running.stop().await;
}

async fn assert_holds_what_was_filled(store: &Path) {
    let mut running = start(store, &FIXTURE_SITE).await.unwrap();
    let describe = |report: &wire::ApplicationReport| {
        let state = ApplicationState::from(known(report.yarn_application_state).unwrap());
        format!("{} {} {} {state}", report.name(), report.user(), report.queue())
    };
    let expected = ["ended alice root.default KILLED", "waiting alice root.default ACCEPTED"];
    assert_eq!(running.listed().await.iter().map(describe).collect::<Vec<_>>(), expected);
    assert_eq!(
        running
            .client
            .call(&wire::GetClusterNodeLabelsRequest::new())
            .await
            .unwrap()
            .deprecated_node_labels,
        ["gpu"]
    );
    running.stop().await;
    let mut backend = EmbeddedBackend::open(store).unwrap();
    assert_eq!(backend.names(Section::Damaged).unwrap(), [""; 0]);
    assert_eq!(backend.names(Section::Launches).unwrap().len(), 1);
    let names = backend.names(Section::Cluster).unwrap();
    for name in ["history", "keys", "labels", "ledgers", "run"] {
        assert!(names.contains(&name.to_owned()), "{names:?}");
    }
}

#[tokio::test]
async fn a_store_of_every_released_format_opens_whole() {
    let fresh = tempfile::tempdir().unwrap();
    fill(fresh.path()).await;
    let current = fs::read_to_string(fresh.path().join("VERSION")).unwrap().trim().parse().unwrap();
    // The directory is kept if a fixture is missing, so that the fixture can be created from it.
    let fresh = fresh.keep();
    println!("a store in the current format is in {}", fresh.display());
    let fixtures = Vec::from_iter((1..=current).map(fixture));
    fs::remove_dir_all(fresh).unwrap();
    for files in fixtures {
        assert_holds_what_was_filled(directory_with(&files).path()).await;
    }
}

#[tokio::test]
async fn a_store_at_the_earlier_default_is_moved() {
    let on_hdfs = ("yarn.resourcemanager.fs.state-store.uri", "hdfs://localhost:1/rmstore");
    for is_on_hdfs in [false, true] {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name: &str| scratch.path().join(name).display().to_string();
        let tmp = path("tmp");
        let state = path("state");
        let store = path("state/resourcemanager");
        let earlier = scratch.path().join("tmp/yarn/system/rmstore/spinnery");
        fs::create_dir_all(earlier.parent().unwrap()).unwrap();
        fs::rename(directory_with(&fixture(1)).keep(), &earlier).unwrap();

        let mut settings = vec![("hadoop.tmp.dir", &*tmp), ("spinnery.state.dir", &*state)];
        settings.extend(FIXTURE_SITE);
        if is_on_hdfs {
            settings.push(on_hdfs);
            assert!(start_with(&settings).await.err().unwrap().contains(DIRECTORY));
            settings.push((DIRECTORY, &store));
        }
        start_with(&settings).await.unwrap().stop().await;
        assert!(!earlier.exists());
        assert_holds_what_was_filled(store.as_ref()).await;
    }
}
