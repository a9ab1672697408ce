//! One ZooKeeper session, and the election that is held in it.

use std::time::Duration;

use protobuf::Message;
use spinnery_conf::recovery::{Election, ZooKeeperAcl, ZooKeeperSettings};
use spinnery_protocol::wire;
use zookeeper_client::{
    Acl, Acls, AuthId, Client, Connector, CreateMode, CreateOptions, Error, Permission,
};

/// Hadoop's `ActiveStandbyElector` competes for the same node.
const LOCK: &str = "ActiveStandbyElectorLock";

/// A node that exists since ZooKeeper 3.5, and that anyone may read.
const CONFIG_NODE: &str = "/zookeeper/config";
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A server is given up after this fraction of the session's timeout. The client then picks any
/// server, perhaps the frozen one again, and both waits must fit within the lease of two thirds.
const CONNECTION_TIMEOUT_DIVISOR: u32 = 4;

/// A ZooKeeper session. To drop it closes the session, and frees the election's lock at once.
pub struct Session {
    pub client: Client,
    /// The path of the store.
    pub root: String,
    pub acl: Vec<Acl>,
    /// False for ZooKeeper 3.4, which lacks the operation that our client uses for that.
    pub can_create_in_transactions: bool,
}

impl Session {
    pub async fn open(settings: &ZooKeeperSettings) -> Result<Self, Error> {
        let mut client = connect(settings, settings.session_timeout).await?;
        // The servers may grant less than was asked for, and the connection's timeout must follow.
        if client.session_timeout() < settings.session_timeout {
            client = connect(settings, client.session_timeout()).await?;
        }
        let without_chroot = client.clone().chroot("/").unwrap_or_else(|client| client);
        let config = retrying(|| without_chroot.check_stat(CONFIG_NODE)).await;
        let can_create_in_transactions = match config {
            Err(Error::NoAuth) => true,
            config => config?.is_some(),
        };
        let acl = settings.acl.iter().map(acl).collect();
        Ok(Session { client, root: settings.root.clone(), acl, can_create_in_transactions })
    }

    /// The path of the node whose version every write to the store checks.
    pub fn fence(&self) -> String {
        format!("{}/fence", self.root)
    }

    /// Creates a node whose name is this session's own, and which goes with it.
    pub async fn create_ephemeral(&self, path: &str) -> Result<(), Error> {
        let options = CreateMode::Ephemeral.with_acls(Acls::new(&self.acl));
        match retrying(|| self.client.create(path, &[], &options)).await {
            Err(Error::NodeExists) => Ok(()),
            created => created.map(drop),
        }
    }

    /// The options for a persistent node with the configured ACL.
    pub fn persistent(&self) -> CreateOptions<'_> {
        CreateMode::Persistent.with_acls(Acls::new(&self.acl))
    }

    pub async fn create_path(&self, path: &str) -> Result<(), Error> {
        let options = self.persistent();
        retrying(|| self.client.mkdir(path, &options)).await
    }

    /// Waits until this session holds the lock, and returns that node's path.
    pub async fn win_election(&self, election: &Election, own_id: &str) -> Result<String, Error> {
        let lock = format!("{}/{LOCK}", election.path);
        let holder = wire::ActiveRMInfo {
            cluster_id: Some(election.cluster_id.clone()),
            rm_id: Some(own_id.to_owned()),
            ..Default::default()
        };
        let holder =
            holder.write_to_bytes().map_err(|error| Error::UnexpectedError(error.to_string()))?;
        while !retrying(|| self.try_lock(election, &lock, &holder)).await? {}
        Ok(lock)
    }

    /// Tries once to take the lock. It returns false when another try may succeed.
    async fn try_lock(
        &self,
        election: &Election,
        lock: &str,
        holder: &[u8],
    ) -> Result<bool, Error> {
        self.create_path(&election.path).await?;
        let ephemeral = CreateMode::Ephemeral.with_acls(Acls::new(&self.acl));
        match self.client.create(lock, holder, &ephemeral).await {
            Err(Error::NodeExists) => {}
            created => return created.map(|_| true),
        }
        match self.client.check_and_watch_stat(lock).await? {
            // An earlier try went through, though its answer was lost.
            (Some(stat), _) if stat.ephemeral_owner == self.client.session_id().0 => {
                return Ok(true);
            }
            (Some(_), watcher) => drop(watcher.changed().await),
            (None, _) => {}
        }
        Ok(false)
    }
}

async fn connect(settings: &ZooKeeperSettings, timeout: Duration) -> Result<Client, Error> {
    let configure = |connector: Connector| {
        connector
            .with_session_timeout(timeout)
            .with_connection_timeout(timeout / CONNECTION_TIMEOUT_DIVISOR)
            // Every later server understands the requests of this one.
            .with_server_version(3, 4, 0)
    };
    spinnery_zookeeper::connect(settings, configure).await
}

/// Whether a request may succeed if it is repeated in the same session. The client reports a silent
/// server and a reset connection as `Custom`.
pub fn is_transient(error: &Error) -> bool {
    matches!(
        error,
        Error::ConnectionLoss | Error::Custom(_) | Error::SessionMoved | Error::Throttled
    )
}

/// Repeats a request until a server answers it, or the session ends.
pub async fn retrying<T, F>(request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match request().await {
            Err(error) if is_transient(&error) => tokio::time::sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
}

fn acl(entry: &ZooKeeperAcl) -> Acl {
    let rights = [
        ('r', Permission::READ),
        ('w', Permission::WRITE),
        ('c', Permission::CREATE),
        ('d', Permission::DELETE),
        ('a', Permission::ADMIN),
    ];
    let granted = rights.into_iter().filter(|&(letter, _)| entry.rights.contains(letter));
    let permission = granted.fold(Permission::NONE, |all, (_, right)| all | right);
    Acl::new(permission, AuthId::new(&entry.scheme, &entry.id))
}
