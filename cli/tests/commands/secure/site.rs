//! A Kerberized configuration directory with its own KDC, and the daemons that run on it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use compat_tests::free_addresses;
use compat_tests::realm::{Realm, Security};
use spinnery_conf::to_xml;
use spinnery_testbed::wait_until;
use spinnery_tls::testing::TestStores;
use tempfile::TempDir;

use crate::cluster::{ANY_DISK, ChildGuard};
use crate::support::{CommandOutput, spinnery};

const RULES: &str = r"RULE:[2:$1@$0]([rn]m@EXAMPLE\.COM)s/.*/yarn/ DEFAULT";

/// A site that requires Kerberos, privacy, SPNEGO and HTTPS. No process is given `KRB5_CONFIG`, so
/// each must find krb5.conf through hadoop-env.sh.
pub struct SecureSite {
    pub realm: Realm,
    pub client_address: SocketAddr,
    web_address: SocketAddr,
    keys: BTreeMap<String, String>,
    directory: TempDir,
}

impl SecureSite {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let addresses: [_; 6] = std::array::from_fn(|_| unused_address());
        let mut site = SecureSite {
            realm: Realm::create(directory.path(), &Security::default(), None).unwrap(),
            client_address: addresses[0],
            web_address: addresses[4],
            keys: BTreeMap::new(),
            directory,
        };
        let address = |index: usize| format!("localhost:{}", addresses[index].port());
        let text = |path: PathBuf| path.display().to_string();
        site.set([
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.security.authorization", "true"),
            ("hadoop.security.auth_to_local", RULES),
            ("hadoop.rpc.protection", "privacy"),
            ("hadoop.proxyuser.oozie.hosts", "127.0.0.1"),
            ("hadoop.proxyuser.oozie.users", "alice"),
            ("hadoop.user.group.static.mapping.overrides", "alice=staff;bob=guests"),
            (
                "hadoop.http.filter.initializers",
                "org.apache.hadoop.security.AuthenticationFilterInitializer",
            ),
            ("hadoop.http.authentication.type", "kerberos"),
            ("hadoop.http.authentication.kerberos.principal", "HTTP/localhost@EXAMPLE.COM"),
            ("hadoop.http.authentication.kerberos.keytab", &text(site.realm.path("HTTP.keytab"))),
            ("yarn.http.policy", "HTTPS_ONLY"),
            ("yarn.acl.enable", "true"),
            ("yarn.admin.acl", "boss"),
            ("yarn.resourcemanager.principal", "rm/_HOST@EXAMPLE.COM"),
            ("yarn.resourcemanager.keytab", &text(site.realm.path("rm.keytab"))),
            ("yarn.resourcemanager.hostname", "localhost"),
            ("yarn.resourcemanager.address", &address(0)),
            ("yarn.resourcemanager.scheduler.address", &address(1)),
            ("yarn.resourcemanager.resource-tracker.address", &address(2)),
            ("yarn.resourcemanager.admin.address", &address(3)),
            ("yarn.resourcemanager.webapp.https.address", &address(4)),
            ("yarn.resourcemanager.recovery.enabled", "false"),
            ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "100"),
            ("yarn.nodemanager.principal", "nm/localhost@EXAMPLE.COM"),
            ("yarn.nodemanager.keytab", &text(site.realm.path("nm.keytab"))),
            ("yarn.nodemanager.hostname", "localhost"),
            ("yarn.nodemanager.address", "localhost:0"),
            ("yarn.nodemanager.webapp.https.address", &address(5)),
            ("yarn.nodemanager.recovery.enabled", "false"),
            ("yarn.nodemanager.local-dirs", &text(site.path("local"))),
            ("yarn.nodemanager.log-dirs", &text(site.path("logs"))),
            ("spinnery.nodemanager.allow-default-executor-with-kerberos", "true"),
            ANY_DISK,
        ]);
        let queues = [
            ("yarn.scheduler.capacity.root.queues", "default"),
            ("yarn.scheduler.capacity.root.default.capacity", "100"),
            ("yarn.scheduler.capacity.root.acl_administer_queue", " "),
        ];
        site.write("capacity-scheduler.xml", to_xml(queues));
        site.write("hadoop-policy.xml", "<configuration/>");
        let krb5_conf = text(site.realm.kdc.krb5_conf());
        let replay_cache = text(site.path(""));
        let script = format!(
            "export HADOOP_OPTS=-Djava.security.krb5.conf={krb5_conf}\n\
             export KRB5RCACHEDIR={replay_cache}\n"
        );
        site.write("hadoop-env.sh", script);
        TestStores::write(site.directory.path()).unwrap();
        site
    }

    /// Adds keys to yarn-site.xml.
    pub fn set<const N: usize>(&mut self, pairs: [(&str, &str); N]) {
        self.keys.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let pairs = self.keys.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        self.write("yarn-site.xml", to_xml(pairs));
    }

    pub fn key(&self, name: &str) -> String {
        self.keys[name].clone()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Creates a principal and its ticket cache. The realm has alice, bob and oozie already.
    pub fn add_user(&self, user: &str) {
        let keytab = self.realm.kdc.add_principal(user).unwrap();
        self.realm.kdc.kinit(user, &keytab, &self.ticket_cache(user)).unwrap();
    }

    pub fn ticket_cache(&self, user: &str) -> PathBuf {
        self.realm.path(&format!("{user}.ccache"))
    }

    /// A command with this user's ticket cache, which does not exist unless the user was added.
    pub fn command<const N: usize>(&self, user: &str, arguments: [&str; N]) -> Command {
        let mut command = spinnery(arguments);
        command.env("HADOOP_CONF_DIR", self.directory.path());
        command.env("KRB5CCNAME", self.ticket_cache(user)).env_remove("KRB5_CONFIG");
        command.env_remove("HADOOP_PROXY_USER").env_remove("HADOOP_TOKEN_FILE_LOCATION");
        command.env_remove("HADOOP_TOKEN");
        command
    }

    pub fn start_resource_manager(&self) -> ChildGuard {
        let mut daemon = self.start("resourcemanager");
        wait_until("the ResourceManager listens", || {
            self.assert_running(&mut daemon, "resourcemanager");
            [self.client_address, self.web_address]
                .map(TcpStream::connect)
                .iter()
                .all(Result::is_ok)
        });
        daemon
    }

    /// Starts the NodeManager, and waits until `user` sees it.
    pub fn start_node_manager(&self, user: &str) -> ChildGuard {
        let mut daemon = self.start("nodemanager");
        wait_until("the node has registered", || {
            self.assert_running(&mut daemon, "nodemanager");
            stdout_of(&mut self.command(user, ["node", "-list"])).contains("RUNNING")
        });
        daemon
    }

    fn start(&self, daemon: &str) -> ChildGuard {
        let log = File::create(self.path(&format!("{daemon}.log"))).unwrap();
        ChildGuard::spawn(self.command("nobody", [daemon]).stderr(log))
    }

    fn assert_running(&self, daemon: &mut ChildGuard, name: &str) {
        assert!(daemon.child.try_wait().unwrap().is_none(), "{}", self.log_of(name));
    }

    pub fn log_of(&self, daemon: &str) -> String {
        fs::read_to_string(self.path(&format!("{daemon}.log"))).unwrap()
    }
}

/// A free port that no other test of this program gets.
pub fn unused_address() -> SocketAddr {
    static POOL: LazyLock<Mutex<Vec<SocketAddr>>> =
        LazyLock::new(|| Mutex::new(free_addresses(128).unwrap()));
    POOL.lock().unwrap().pop().expect("the pool is large enough for all the tests")
}

/// Runs a command that must succeed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = CommandOutput::of(command);
    assert_eq!(output.code, Some(0), "{command:?}: {output:?}");
    output.stdout
}

/// Runs a command that must fail with one line on standard error, which must contain `expected`.
#[track_caller]
pub fn assert_refused(command: &mut Command, expected: &str) {
    let output = CommandOutput::of(command);
    let is_one_line = output.stderr.lines().count() == 1 && output.stderr.contains(expected);
    assert!(output.code != Some(0) && is_one_line, "{command:?}: {output:?}");
}
