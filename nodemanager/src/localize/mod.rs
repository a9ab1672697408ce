//! Getting a container's resources onto the node, once for all who want the same file.

mod cache;
mod copy;
pub mod fetch;
mod saved;
mod source;
#[cfg(test)]
mod tests;
mod unpack;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join_all;
use spinnery_conf::node::LocalizerSettings;
use spinnery_records::{LocalResource, ResourceKind, Visibility};
use tokio::process::Command;
use tokio::sync::Semaphore;

pub use self::cache::Lease;
use self::cache::{Cache, PendingFetch, Key, Scope, CachedCopy};
use self::copy::{Limits, free_bytes};
use self::fetch::{Fetch, Fetched, Treatment};
use crate::application::Application;
use crate::executor::UserSwitch;
use crate::helper::{Helper, Role};
use crate::layout;
use crate::node::Node;
use crate::store::{Kind, Store};

pub struct Localizer {
    cache: Cache,
    /// Turns to fetch public resources. Each application has its own for the rest.
    public_fetches: Semaphore,
}

/// A resource under one of a container's names. The copy stays while the lease is held.
pub struct Localized {
    pub name: String,
    pub path: PathBuf,
    pub lease: Lease,
}

impl Localizer {
    pub fn new(settings: &LocalizerSettings) -> Self {
        let public_fetches = Semaphore::new(settings.parallel_fetches);
        Localizer { cache: Cache::default(), public_fetches }
    }

    /// Forgets an ended application's resources, which go with its directories.
    pub fn forget(&self, store: &Store, application: &Application) {
        for number in self.cache.forget(&Scope::Application(application.id)) {
            store.remove(Kind::Resource, number);
        }
    }
}

fn key_of(node: &Node, application: &Application, resource: &LocalResource) -> Key {
    let scope = match resource.visibility {
        Visibility::Public => Scope::Public,
        Visibility::Private => Scope::User(Arc::clone(&application.user)),
        Visibility::Application => Scope::Application(application.id),
    };
    let url = node.settings.file_systems.qualify(&(&resource.url).into());
    Key { scope, url, kind: resource.kind.clone(), timestamp: resource.timestamp }
}

/// Dropping the future gives up the fetches that no other container waits for.
pub async fn localize(
    node: &Arc<Node>,
    application: &Arc<Application>,
    resources: BTreeMap<String, LocalResource>,
) -> Result<Vec<Localized>, String> {
    let began = Instant::now();
    let is_timed = !resources.is_empty();
    let localized = try_join_all(resources.into_iter().map(async |(name, resource)| {
        let key = key_of(node, application, &resource);
        let size = resource.size;
        let (mut lease, pending) = node.localizer.cache.lease(&key);
        node.ledger().counters.count_resource(pending.is_none(), size);
        if let Some(pending) = pending {
            node.tasks.spawn(fill(Arc::clone(node), Arc::clone(application), key, pending, size));
        }
        Ok::<_, String>(Localized { name, path: lease.ready().await?, lease })
    }))
    .await?;
    if is_timed {
        node.ledger().counters.localizations.record(began.elapsed());
    }
    Ok(localized)
}

/// Removes unused copies now and then, until the cache is down to its target size.
pub async fn trim_cache(node: &Node) {
    let settings = &node.settings.localizer;
    while node.tasks.sleep(settings.cleanup_interval).await {
        let unused = node.localizer.cache.trim(settings.cache_target_bytes);
        // After a crash the store must not vouch for half of a copy.
        unused.iter().for_each(|stored| node.store.remove(Kind::Resource, stored.number));
        let _ = node.store.confirm_writes().await;
        for CachedCopy { entry, owner, .. } in unused {
            node.executor.remove(owner.as_ref(), vec![entry]).await;
        }
    }
}

fn fill(
    node: Arc<Node>,
    application: Arc<Application>,
    key: Key,
    pending: PendingFetch,
    size: i64,
) -> impl Future<Output = ()> {
    // The application's directories must not be removed while its own resources are being written.
    let unfinished = matches!(key.scope, Scope::Application(_)).then(|| application.tasks.begin());
    async move {
        let cache = &node.localizer.cache;
        let (permits, owner) = match key.scope {
            Scope::Public => (&node.localizer.public_fetches, None),
            _ => (&application.fetches, application.switch.as_ref()),
        };
        let _permit = tokio::select! {
            permit = permits.acquire() => permit,
            () = cache.abandoned(&key, &pending) => return,
        };
        let (command, fetch) = match plan(&node, &application, &key, pending.number, size, owner) {
            Ok(planned) => planned,
            Err(reason) => return cache.complete(&key, &pending, Err(reason)),
        };
        let outcome = supervise(command, &fetch, cache.abandoned(&key, &pending)).await;
        let entry = fetch.entry;
        let partial_copies = vec![fetch::draft_of(&entry), entry.clone()];
        if let Some(Ok(bytes)) = outcome {
            let path = entry.join(fetch.url.name());
            let stored = CachedCopy { number: pending.number, entry, path, bytes, owner: owner.cloned() };
            saved::put(&node.store, &key, &application.user, &stored);
            return cache.complete(&key, &pending, Ok(stored));
        }
        node.executor.remove(owner, partial_copies).await;
        if let Some(Err(reason)) = outcome {
            cache.complete(&key, &pending, Err(reason));
        }
        drop(unfinished);
    }
}

fn plan(
    node: &Node,
    application: &Application,
    key: &Key,
    number: u64,
    size: i64,
    owner: Option<&UserSwitch>,
) -> Result<(Command, Fetch), String> {
    let settings = &node.settings.localizer;
    let url = key.url.clone();
    let file_systems = node.settings.file_systems.clone();
    file_systems.locate(&url).map_err(|why| format!("Failed to download resource {url}: {why}"))?;
    let is_public = key.scope == Scope::Public;
    let directories = node.disks.usable()?;
    let size = u64::try_from(size).unwrap_or(0);
    let has_room = |directory: &&PathBuf| free_bytes(directory).is_none_or(|free| free > size);
    // The size is only the client's word. Where none has room, the fetch says what is lacking.
    let local = directories.local.iter().find(has_room).unwrap_or(&directories.local[0]);
    let parent = match key.scope {
        Scope::Public => local.clone(),
        Scope::User(_) => layout::user_directory(local, &application.user),
        Scope::Application(id) => layout::application_directory(local, &application.user, id),
    };
    let fetch = Fetch {
        url,
        file_systems,
        // What is fetched for everyone must not depend on who happened to ask first.
        user: if is_public { node.settings.user.clone() } else { application.user.to_string() },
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
    let Some(owner) = owner else { return Ok((node.executor.own_helper(Role::Localize), fetch)) };
    let mut command = Command::new(&owner.executor);
    let job = (&*application.user, application.id);
    // An application that has ended must not get a log directory again.
    let directories = crate::disks::Directories { local: vec![local.clone()], logs: Vec::new() };
    command.args(node.executor.helper_arguments(owner, job, &directories, &[], Role::Localize));
    Ok((command, fetch))
}

/// Runs the helper to its end, or until the fetch is abandoned, which gives no outcome.
async fn supervise(
    mut command: Command,
    fetch: &Fetch,
    abandoned: impl Future<Output = ()>,
) -> Option<Fetched> {
    let failed = |why| Some(Err(format!("Failed to download resource {}: {why}", fetch.url)));
    command.stderr(std::process::Stdio::piped());
    let mut helper = match Helper::spawn(command) {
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
