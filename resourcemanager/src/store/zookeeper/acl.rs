//! Applies `hadoop.zk.acl` to the znodes that were created under an earlier value.
//!
//! A znode does not inherit its parent's ACL, so each is changed individually.

use futures_util::{StreamExt, TryStreamExt, stream};
use tracing::{info, warn};
use zookeeper_client::{Acl, Error, Permission};

use crate::ha::{Session, retrying};
use crate::store::Section;

const CONCURRENT_REQUESTS: usize = 256;

/// Why `hadoop.zk.acl` cannot be applied.
#[derive(Debug, thiserror::Error)]
pub enum AclError {
    #[error(
        "hadoop.zk.acl would not let this daemon read and write its own store; give it the rights \
         rwcda, and log in with hadoop.zk.auth or with SASL"
    )]
    LocksUsOut,
    #[error(
        "anyone may use {0}, and this daemon lacks the right `a` to apply hadoop.zk.acl to it; run \
         `setAcl -R` on the store as ZooKeeper's superuser"
    )]
    StaysOpen(String),
    #[error(transparent)]
    ZooKeeper(#[from] Error),
}

/// Gives the store's existing znodes the configured ACL. `wanted` comes from [`effective_acl`], and
/// `election` is the parent of the election's lock.
pub async fn apply_acl(
    session: &Session,
    wanted: &[Acl],
    election: Option<&str>,
) -> Result<(), AclError> {
    // An administrator may have restricted the store by hand, which the default must not undo.
    if is_default(wanted) {
        return Ok(());
    }
    let change = AclChange { session, wanted };
    let mut changed = 0;
    for section in Section::ALL {
        let path = format!("{}/{}", session.root, section.name());
        // These two sections are large and hold no secrets. A parent is changed after its children,
        // so its ACL shows whether they are done.
        let is_archive = matches!(section, Section::Ended | Section::History);
        if !is_archive || !change.is_wanted(&retrying(|| session.client.get_acl(&path)).await?.0) {
            changed += change.apply_beneath(&path).await?;
        }
    }
    changed += change.apply_beneath(&session.fence()).await?;
    for path in [session.root.as_str()].into_iter().chain(election) {
        changed += change.apply(path).await?.count();
    }
    if changed > 0 {
        info!("applied hadoop.zk.acl to {changed} existing nodes in ZooKeeper");
    }
    Ok(())
}

/// The configured ACL as ZooKeeper stores it, with the scheme `auth` replaced by the session's
/// identities. It is tried out on an ephemeral znode first, since a mistake would lock any other
/// znode for good.
pub async fn effective_acl(session: &Session) -> Result<Vec<Acl>, AclError> {
    if is_default(&session.acl) {
        return Ok(session.acl.clone());
    }
    let client = &session.client;
    // The probe goes beneath the store or, if there is none yet, beneath its nearest ancestor.
    let mut parent = session.root.as_str();
    let probe = loop {
        let probe = format!("{parent}/acl-probe-{}", client.session_id());
        match (session.create_ephemeral(&probe).await, parent.rsplit_once('/')) {
            (Ok(()), _) => break probe,
            (Err(Error::NoNode), Some((ancestor, _))) => parent = ancestor,
            (Err(Error::InvalidAcl), _) => return Err(AclError::LocksUsOut),
            (Err(error), _) => return Err(error.into()),
        }
    };
    let outcome = async {
        retrying(|| client.set_data(&probe, &[], None)).await?;
        retrying(|| client.get_data(&probe)).await?;
        retrying(|| client.get_acl(&probe)).await
    }
    .await;
    // If this fails, the znode is deleted when the session ends.
    let _ = client.delete(&probe, None).await;
    match outcome {
        Ok((acl, _)) => Ok(acl),
        Err(Error::NoAuth) => Err(AclError::LocksUsOut),
        Err(error) => Err(error.into()),
    }
}

fn is_default(acl: &[Acl]) -> bool {
    acl.iter().all(|entry| is_for_anyone(entry) && entry.permission() == Permission::ALL)
}

fn is_for_anyone(entry: &Acl) -> bool {
    entry.scheme() == "world"
}

/// What applying the ACL to one znode found.
struct AclOutcome {
    is_changed: bool,
    has_children: bool,
}

impl AclOutcome {
    const MISSING: AclOutcome = AclOutcome { is_changed: false, has_children: false };

    /// The number of znodes that were changed.
    fn count(&self) -> usize {
        self.is_changed.into()
    }
}

/// The change of existing znodes to the wanted ACL.
struct AclChange<'a> {
    session: &'a Session,
    wanted: &'a [Acl],
}

impl AclChange<'_> {
    fn is_wanted(&self, acl: &[Acl]) -> bool {
        acl.len() == self.wanted.len() && acl.iter().all(|entry| self.wanted.contains(entry))
    }

    /// Changes a znode, its children and their parts. Returns how many of them needed it.
    async fn apply_beneath(&self, parent: &str) -> Result<usize, AclError> {
        let record = async |path: String| {
            let applied = self.apply(&path).await?;
            let mut changed = applied.count();
            if applied.has_children {
                for part in self.children(&path).await? {
                    changed += self.apply(&part).await?.count();
                }
            }
            Ok::<_, AclError>(changed)
        };
        let records = stream::iter(self.children(parent).await?).map(record);
        let counts: Vec<usize> =
            records.buffer_unordered(CONCURRENT_REQUESTS).try_collect().await?;
        Ok(counts.iter().sum::<usize>() + self.apply(parent).await?.count())
    }

    async fn children(&self, parent: &str) -> Result<Vec<String>, Error> {
        let names = retrying(|| self.session.client.list_children(parent)).await?;
        Ok(names.iter().map(|name| format!("{parent}/{name}")).collect())
    }

    /// Changes one znode, unless it has the wanted ACL already.
    async fn apply(&self, path: &str) -> Result<AclOutcome, AclError> {
        let Session { client, acl, .. } = self.session;
        let (found, stat) = match retrying(|| client.get_acl(path)).await {
            Err(Error::NoNode) => return Ok(AclOutcome::MISSING),
            found => found?,
        };
        let has_children = stat.num_children > 0;
        if self.is_wanted(&found) {
            return Ok(AclOutcome { is_changed: false, has_children });
        }
        let is_too_open = |entry: &Acl| is_for_anyone(entry) && !self.wanted.contains(entry);
        match retrying(|| client.set_acl(path, acl, None)).await {
            Ok(_) => Ok(AclOutcome { is_changed: true, has_children }),
            Err(Error::NoNode) => Ok(AclOutcome::MISSING),
            Err(Error::NoAuth) if found.iter().any(is_too_open) => {
                Err(AclError::StaysOpen(path.to_owned()))
            }
            Err(Error::NoAuth) => {
                warn!("{path} keeps its earlier ACL, which denies this daemon the right `a`");
                Ok(AclOutcome { is_changed: false, has_children })
            }
            Err(error) => Err(error.into()),
        }
    }
}
