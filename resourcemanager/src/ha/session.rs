//! One ZooKeeper session, and the election that is held in it.

use std::time::Duration;

use protobuf::Message;
use spinnery_conf::recovery::{Election, ZooKeeperAcl, ZooKeeperSettings};
use spinnery_protocol::wire;
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, CreateOptions, Error, Permission};

/// Hadoop's `ActiveStandbyElector` competes for the same node.
const LOCK: &str = "ActiveStandbyElectorLock";

/// Dropping the last holder closes the session, and frees the lock at once.
pub struct Session {
    pub client: Client,
    /// Of the store.
    pub root: String,
    acl: Vec<Acl>,
}

impl Session {
    pub const RETRY_PAUSE: Duration = Duration::from_millis(100);

    pub async fn open(settings: &ZooKeeperSettings) -> Result<Self, Error> {
        let connector = Client::connector().with_session_timeout(settings.session_timeout);
        let connector = (settings.logins.iter()).fold(connector, |connector, (scheme, secret)| {
            connector.with_auth(scheme, secret.as_bytes())
        });
        Ok(Session {
            client: connector.connect(&settings.quorum).await?,
            root: settings.root.clone(),
            acl: settings.acl.iter().map(acl).collect(),
        })
    }

    pub fn lasting(&self) -> CreateOptions<'_> {
        CreateMode::Persistent.with_acls(Acls::new(&self.acl))
    }

    pub async fn make_path(&self, path: &str) -> Result<(), Error> {
        self.client.mkdir(path, &self.lasting()).await
    }

    /// Waits until this session holds the lock, and returns that node's path.
    pub async fn win(&self, election: &Election, own_id: &str) -> Result<String, Error> {
        let lock = format!("{}/{LOCK}", election.path);
        let holder = wire::LockHolder {
            cluster: Some(election.cluster_id.clone()),
            resource_manager: Some(own_id.to_owned()),
            ..Default::default()
        };
        let holder =
            holder.write_to_bytes().map_err(|it| Error::UnexpectedError(it.to_string()))?;
        loop {
            match self.try_for(election, &lock, &holder).await {
                Ok(true) => return Ok(lock),
                Ok(false) => {}
                Err(Error::ConnectionLoss) => tokio::time::sleep(Self::RETRY_PAUSE).await,
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns false when it is worth trying again.
    async fn try_for(&self, election: &Election, lock: &str, holder: &[u8]) -> Result<bool, Error> {
        self.make_path(&election.path).await?;
        let while_we_live = CreateMode::Ephemeral.with_acls(Acls::new(&self.acl));
        match self.client.create(lock, holder, &while_we_live).await {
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
