//! Localization: fetches a container's resources onto the node, once for all containers that want
//! the same file.

mod cache;
mod copy;
pub mod fetch;
mod logins;
mod saved;
mod source;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::try_join_all;
use spinnery_conf::file_systems::FileUrl;
use spinnery_conf::node::{LocalizerSettings, NodeManagerSettings};
use spinnery_filesystems::FileSystemSettings;
use spinnery_records::{LocalResource, ResourceKind, Timing, Visibility};
use tokio::process::Command;
use tokio::sync::Semaphore;

pub use self::cache::Lease;
use self::cache::{Cache, CachedCopy, Key, PendingFetch, Scope};
use self::copy::{Limits, free_bytes};
use self::fetch::{Fetch, Fetched, Treatment};
use self::logins::Logins;
use crate::application::Application;
use crate::disks::{Directories, Disks};
use crate::executor::{Executor, Placement, UserSwitch};
use crate::helper::{Helper, Role};
use crate::login::{HelperLogin, NodeLogin};
use crate::store::{Kind, Store};
use crate::tasks::TaskGroup;
use crate::{layout, lock};

/// What localization has done since the NodeManager started, for the metrics.
#[derive(Clone, Copy, Default)]
pub struct LocalizerCounters {
    /// The time that containers have waited for their resources, if they had any.
    pub localizations: Timing,
    pub cache_hits: FileCount,
    pub cache_misses: FileCount,
}

/// A number of files, and their size as their submitters gave it.
#[derive(Clone, Copy, Default)]
pub struct FileCount {
    pub count: u64,
    pub bytes: u64,
}

/// Fetches local resources into the node's cache, and trims that cache.
pub struct Localizer {
    settings: LocalizerSettings,
    file_systems: FileSystemSettings,
    login: Arc<NodeLogin>,
    disks: Arc<Disks>,
    executor: Arc<Executor>,
    store: Store,
    /// The NodeManager's tasks, among which fetches run.
    tasks: TaskGroup,
    counters: Mutex<LocalizerCounters>,
    cache: Cache,
    /// Limits the fetches of public resources. Each application has its own limit for the rest.
    public_fetches: Semaphore,
}

/// A resource under one of a container's names. The copy stays while the lease is held.
pub struct Localized {
    pub name: String,
    pub path: PathBuf,
    pub lease: Lease,
}

impl Localizer {
    pub fn new(
        settings: &NodeManagerSettings,
        login: Arc<NodeLogin>,
        disks: Arc<Disks>,
        executor: Arc<Executor>,
        store: Store,
        tasks: TaskGroup,
    ) -> Self {
        Localizer {
            settings: settings.localizer.clone(),
            file_systems: settings.file_systems.clone(),
            login,
            disks,
            executor,
            store,
            tasks,
            counters: Mutex::default(),
            cache: Cache::default(),
            public_fetches: Semaphore::new(settings.localizer.parallel_fetches),
        }
    }

    /// How many fetches one application may have at a time.
    pub fn parallel_fetches(&self) -> usize {
        self.settings.parallel_fetches
    }

    pub fn counters(&self) -> LocalizerCounters {
        *lock(&self.counters)
    }

    fn count_resource(&self, was_cached: bool, size: i64) {
        let mut counters = lock(&self.counters);
        let files = if was_cached { &mut counters.cache_hits } else { &mut counters.cache_misses };
        files.count += 1;
        files.bytes = files.bytes.saturating_add(size.try_into().unwrap_or(0));
    }

    /// Forgets an ended application's resources, which go with its directories.
    pub fn forget(&self, application: &Application) {
        for number in self.cache.forget(&Scope::Application(application.id())) {
            self.store.remove(Kind::Resource, number);
        }
    }

    /// The resource's identity in the cache.
    fn key_of(&self, application: &Application, resource: &LocalResource) -> Key {
        let scope = match resource.visibility {
            Visibility::Public => Scope::Public,
            Visibility::Private => Scope::User(Arc::clone(application.user())),
            Visibility::Application => Scope::Application(application.id()),
        };
        let url = self.file_systems.qualify(&(&resource.url).into());
        Key { scope, url, kind: resource.kind.clone(), timestamp: resource.timestamp }
    }

    /// Returns a container's resources once all are on the node. Dropping the future cancels the
    /// fetches that no other container waits for.
    pub async fn localize(
        self: &Arc<Self>,
        application: &Arc<Application>,
        resources: BTreeMap<String, LocalResource>,
    ) -> Result<Vec<Localized>, String> {
        let began = Instant::now();
        let is_timed = !resources.is_empty();
        let localized = try_join_all(resources.into_iter().map(async |(name, resource)| {
            let key = self.key_of(application, &resource);
            let size = resource.size;
            let (mut lease, pending) = self.cache.lease(&key);
            self.count_resource(pending.is_none(), size);
            if let Some(pending) = pending {
                let application = Arc::clone(application);
                self.tasks.spawn(Arc::clone(self).fetch_entry(application, key, pending, size));
            }
            Ok::<_, String>(Localized { name, path: lease.ready().await?, lease })
        }))
        .await?;
        if is_timed {
            lock(&self.counters).localizations.record(began.elapsed());
        }
        Ok(localized)
    }

    /// Removes unused copies now and then, until the cache is down to its target size.
    pub async fn trim_cache(&self) {
        let settings = &self.settings;
        while self.tasks.sleep(settings.cleanup_interval).await {
            let unused = self.cache.trim(settings.cache_target_bytes);
            // After a crash the store must not list a copy that is half removed.
            unused.iter().for_each(|stored| self.store.remove(Kind::Resource, stored.number));
            let _ = self.store.confirm_writes().await;
            for CachedCopy { entry, owner, .. } in unused {
                self.executor.remove(owner.as_ref(), vec![entry]).await;
            }
        }
    }

    /// The task that fetches one new entry of the cache.
    fn fetch_entry(
        self: Arc<Self>,
        application: Arc<Application>,
        key: Key,
        pending: PendingFetch,
        size: i64,
    ) -> impl Future<Output = ()> {
        // The application's directories must not be removed while its own resources are being
        // written.
        let task_guard =
            matches!(key.scope, Scope::Application(_)).then(|| application.tasks().begin());
        async move {
            let cache = &self.cache;
            let (permits, owner) = match key.scope {
                // It may have to wait for the KDC, which must not hold up other applications.
                Scope::Public if self.needs_own_login(&application) => {
                    (application.fetch_permits(), None)
                }
                Scope::Public => (&self.public_fetches, None),
                _ => (application.fetch_permits(), application.owner()),
            };
            let _permit = tokio::select! {
                permit = permits.acquire() => permit,
                () = cache.abandoned(&key, &pending) => return,
            };
            let (command, fetch) = match self.plan(&application, &key, pending.number, size, owner)
            {
                Ok(planned) => planned,
                Err(reason) => return cache.complete(&key, &pending, Err(reason)),
            };
            let outcome = run_helper(command, &fetch, cache.abandoned(&key, &pending)).await;
            let entry = fetch.entry;
            let partial_copies = vec![fetch::draft_of(&entry), entry.clone()];
            if let Some(Ok(bytes)) = outcome {
                let path = entry.join(fetch.url.name());
                let stored = CachedCopy {
                    number: pending.number,
                    entry,
                    path,
                    bytes,
                    owner: owner.cloned(),
                };
                saved::put(&self.store, &key, application.user(), &stored);
                return cache.complete(&key, &pending, Ok(stored));
            }
            self.executor.remove(owner, partial_copies).await;
            if let Some(Err(reason)) = outcome {
                cache.complete(&key, &pending, Err(reason));
            }
            drop(task_guard);
        }
    }

    /// Whether the application has no token with which its public resources could be fetched.
    fn needs_own_login(&self, application: &Application) -> bool {
        matches!(self.job_login(application), HelperLogin::Tokens(tokens) if tokens.is_empty())
    }

    fn job_login(&self, application: &Application) -> HelperLogin {
        self.login.for_job(application.id(), &application.tokens())
    }

    fn logins(&self, application: &Application, url: &FileUrl, is_public: bool) -> Logins {
        let job = self.job_login(application);
        if !is_public {
            return Logins { first: job, fallback: None };
        }
        Logins::for_public(job, self.login.for_own_helper(), url, &self.file_systems)
    }

    /// Chooses the disk for a fetch, and returns the helper's command and its instructions.
    fn plan(
        &self,
        application: &Application,
        key: &Key,
        number: u64,
        size: i64,
        owner: Option<&UserSwitch>,
    ) -> Result<(Command, Fetch), String> {
        let settings = &self.settings;
        let url = key.url.clone();
        let file_systems = self.file_systems.clone();
        file_systems
            .locate(&url)
            .map_err(|why| format!("Failed to download resource {url}: {why}"))?;
        let is_public = key.scope == Scope::Public;
        let directories = self.disks.usable()?;
        let size = u64::try_from(size).unwrap_or(0);
        let has_room = |directory: &&PathBuf| free_bytes(directory).is_none_or(|free| free > size);
        // The client may have given a wrong size. If no disk has room, the fetch says what is
        // lacking.
        let local = directories.local.iter().find(has_room).unwrap_or(&directories.local[0]);
        let parent = match key.scope {
            Scope::Public => local.clone(),
            Scope::User(_) => layout::user_directory(local, application.user()),
            Scope::Application(id) => layout::application_directory(local, application.user(), id),
        };
        let Logins { first: login, fallback: fallback_login } =
            self.logins(application, &url, is_public);
        let fetch = Fetch {
            url,
            file_systems,
            // What is fetched for everyone must not depend on who happened to ask first.
            user: if is_public {
                self.login.user().to_owned()
            } else {
                application.user().to_string()
            },
            login,
            fallback_login,
            timestamp: key.timestamp,
            treatment: match &key.kind {
                ResourceKind::File => Treatment::Copy,
                ResourceKind::Archive => Treatment::Unpack,
                ResourceKind::Pattern(pattern) => Treatment::UnpackMatching(pattern.clone()),
            },
            is_public,
            entry: parent.join(layout::FILE_CACHE).join(number.to_string()),
            limits: Limits {
                bytes: settings.max_resource_bytes,
                entries: settings.max_resource_entries,
            },
            time_zone: settings.time_zone.clone(),
        };
        let Some(owner) = owner else {
            return Ok((self.executor.own_helper(Role::Localize), fetch));
        };
        let mut command = Command::new(&owner.executor);

        // An application that has ended must not get a log directory again.
        let directories = Directories { local: vec![local.clone()], logs: Vec::new() };
        command.args(self.executor.helper_arguments(
            owner,
            application.user(),
            application.id(),
            &directories,
            &Placement::default(),
            Role::Localize,
        ));
        Ok((command, fetch))
    }
}

/// Runs the helper to its end, or until the fetch is abandoned, which gives no outcome.
async fn run_helper(
    mut command: Command,
    fetch: &Fetch,
    abandoned: impl Future<Output = ()>,
) -> Option<Fetched> {
    let failed = |why| Some(Err(format!("Failed to download resource {}: {why}", fetch.url)));
    command.stderr(std::process::Stdio::piped());
    let variables = fetch.fallback_login.as_ref().unwrap_or(&fetch.login).variables();
    let mut helper = match Helper::spawn_with(command, variables) {
        Ok(helper) => helper,
        Err(error) => return failed(format!("cannot start the localizer: {error}")),
    };
    let exchange = async {
        helper.channel.send(fetch).await.ok()?;
        helper.channel.receive::<Fetched>().await
    };
    let answer = tokio::select! {
        answer = exchange => Some(answer),
        () = abandoned => None,
    };
    let exit_report = helper.close().await;
    answer?.or_else(|| failed(exit_report))
}
