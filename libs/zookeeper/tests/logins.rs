//! SASL and TLS against real ZooKeeper servers and a real KDC.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use compat_tests::hadoop_home;
use compat_tests::java::CHEAP_JVM;
use compat_tests::kdc::Kdc;
use compat_tests::process::Process;
use compat_tests::tools::Tool;
use spinnery_conf::recovery::ZooKeeperSettings;
use spinnery_conf::{Daemon, Loaded, ResourceManagerSettings, Site};
use tempfile::TempDir;
use zookeeper_client::{Acl, Acls, AuthId, Client, Connector, CreateMode, Error, Permission};

const DIGEST_MODULE: &str = "org.apache.zookeeper.server.auth.DigestLoginModule required";
const KERBEROS_MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule required";
const LOGGING: &str = "log4j.rootLogger=WARN,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n\
                       log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n";

/// A standalone server on loopback.
struct Server {
    process: Option<Process>,
    directory: TempDir,
    port: u16,
    properties: Vec<String>,
}

impl Server {
    /// `port_kind` is `clientPort` or `secureClientPort`.
    fn start(port_kind: &str, login: &str, properties: &[String]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().display();
        let port = compat_tests::free_addresses(1).unwrap()[0].port();
        let configuration = format!(
            "dataDir={path}\n{port_kind}={port}\n{port_kind}Address=127.0.0.1\n\
             maxSessionTimeout=120000\nadmin.enableServer=false\n\
             authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider\n\
             kerberos.removeHostFromPrincipal=true\nkerberos.removeRealmFromPrincipal=true\n"
        );
        fs::write(format!("{path}/zoo.cfg"), configuration).unwrap();
        fs::write(format!("{path}/jaas.conf"), format!("Server {{ {login}; }};")).unwrap();
        let jaas = format!("java.security.auth.login.config={path}/jaas.conf");
        fs::write(format!("{path}/log4j.properties"), LOGGING).unwrap();
        let logging = format!("log4j.configuration=file:{path}/log4j.properties");
        let properties = [properties, &[jaas, logging]].concat();
        let mut server = Server { process: None, directory, port, properties };
        server.restart();
        server
    }

    fn restart(&mut self) {
        self.process = None;
        let mut java = Tool::JAVA.command().unwrap();
        java.args(CHEAP_JVM).args(self.properties.iter().map(|property| format!("-D{property}")));
        java.env("CLASSPATH", hadoop_home::fetch("daemons").unwrap().join("lib/*"));
        java.arg("org.apache.zookeeper.server.ZooKeeperServerMain");
        java.arg(self.directory.path().join("zoo.cfg"));
        let process = Process::start("zookeeper", &mut java, self.directory.path()).unwrap();
        let process = self.process.insert(process);
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            process.ensure_running().unwrap();
            assert!(started.elapsed() < Duration::from_secs(120), "ZooKeeper did not start");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Connects as a ResourceManager with these keys, and with this `Client` section.
    async fn connect(&self, keys: &[(&str, &str)], login: Option<&str>) -> Result<Client, Error> {
        let address = format!("localhost:{}", self.port);
        let settings = load(&[keys, &[("hadoop.zk.address", &address)]].concat(), login);
        let settings = settings.accept().unwrap().unwrap();
        let configure =
            |connector: Connector| connector.with_session_timeout(settings.session_timeout);
        spinnery_zookeeper::connect(&settings, configure).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = fs::read_to_string(self.directory.path().join("zookeeper.log"));
            eprintln!("{}", log.unwrap_or_default());
        }
    }
}

fn load(keys: &[(&str, &str)], login: Option<&str>) -> Loaded<Option<ZooKeeperSettings>> {
    let directory = tempfile::tempdir().unwrap();
    let mut variables = BTreeMap::new();
    if let Some(login) = login {
        let file = directory.path().join("jaas.conf");
        fs::write(&file, format!("Client {{\n{login};\n}};\n")).unwrap();
        let option = format!("-Djava.security.auth.login.config={}", file.display());
        variables.insert("YARN_RESOURCEMANAGER_OPTS".to_owned(), option);
    }
    let store = "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";
    let site = Site::load_in(directory.path(), variables).for_daemon(Daemon::ResourceManager);
    let common =
        [("yarn.resourcemanager.store.class", store), ("hadoop.zk.address", "localhost:1")];
    let loaded = ResourceManagerSettings::load(&site.with(common).with(keys.iter().copied()));
    Loaded { settings: loaded.settings.recovery.zookeeper, problems: loaded.problems }
}

/// Creates `/store`, which only the SASL user `rm` may use.
async fn create_store(client: &Client) {
    let acl = [Acl::new(Permission::ALL, AuthId::new("sasl", "rm"))];
    let options = CreateMode::Persistent.with_acls(Acls::new(&acl));
    client.create("/store", b"keys", &options).await.unwrap();
    assert_eq!(client.get_data("/store").await.unwrap().0, b"keys");
}

async fn read_store(client: Result<Client, Error>) -> Result<Vec<u8>, Error> {
    Ok(client?.get_data("/store").await?.0)
}

/// The parts share one test, because Kerberos is configured by the process's environment.
#[test]
#[allow(unsafe_code)]
fn logins() {
    let mut kdc = Kdc::start().unwrap();
    for (name, value) in kdc.environment() {
        // SAFETY: this is the program's only test, and it has started no thread yet.
        unsafe { env::set_var(name, value) };
    }
    tracing_subscriber::fmt().with_test_writer().init();
    unsafe_settings_are_reported();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        digest_md5().await;
        kerberos(&mut kdc).await;
        #[cfg(feature = "tls")]
        tls().await;
    });
    #[cfg(not(feature = "tls"))]
    eprintln!("SKIPPED: TLS to ZooKeeper needs the feature `tls`");
}

fn unsafe_settings_are_reported() {
    let messages =
        |keys: &[(&str, &str)], login: Option<&str>| format!("{:?}", load(keys, login).problems);
    let kerberos = ("hadoop.security.authentication", "kerberos");
    let private = ("hadoop.zk.acl", "sasl:rm:rwcda");
    assert!(messages(&[kerberos], None).contains("is open to all"));
    assert!(!messages(&[kerberos, private], None).contains("is open to all"));
    assert!(!messages(&[], None).contains("is open to all"));

    let refusal = |keys: &[(&str, &str)], login: Option<&str>| {
        load(keys, login).accept().unwrap_err().to_string()
    };
    assert!(refusal(&[("hadoop.zk.kerberos.principal", "rm")], None).contains("kerberos.keytab"));
    assert!(refusal(&[private], Some("com.example.Login required")).contains("is unknown"));
    let message = refusal(&[private], Some(&format!("{DIGEST_MODULE} password=\"wool")));
    assert!(message.contains("quotation") && !message.contains("wool"), "{message}");
    assert!(
        refusal(&[("yarn.resourcemanager.zk-client-ssl.enabled", "true")], None).contains("TLS")
    );
}

async fn digest_md5() {
    let server = Server::start("clientPort", &format!("{DIGEST_MODULE} user_rm=\"wool\""), &[]);
    let login = |password| format!("{DIGEST_MODULE} username=\"rm\" password=\"{password}\"");
    create_store(&server.connect(&[], Some(&login("wool"))).await.unwrap()).await;
    assert_eq!(
        read_store(server.connect(&[], Some(&login("silk"))).await).await,
        Err(Error::AuthFailed)
    );
    assert_eq!(read_store(server.connect(&[], None).await).await, Err(Error::NoAuth));
}

async fn kerberos(kdc: &mut Kdc) {
    let keytab_of = |name| kdc.add_principal(name).unwrap().display().to_string();
    let login = |name: &str, keytab: &str| {
        format!(
            "{KERBEROS_MODULE} useKeyTab=true storeKey=true keyTab=\"{keytab}\" principal=\"{name}\""
        )
    };
    let server_login = login("zookeeper/localhost", &keytab_of("zookeeper/localhost"));
    // The server then starts without the KDC.
    let server_login = format!("{server_login} isInitiator=false");
    let krb5_conf = format!("java.security.krb5.conf={}", kdc.krb5_conf().display());
    let mut server = Server::start("clientPort", &server_login, &[krb5_conf]);
    let rm_keytab = keytab_of("rm/localhost");
    let keys = [
        ("hadoop.zk.kerberos.principal", "rm/localhost"),
        ("hadoop.zk.kerberos.keytab", &rm_keytab),
        ("hadoop.zk.timeout-ms", "120000"),
    ];

    let stranger = server.connect(&[], Some(&login("eve", &keytab_of("eve")))).await;
    create_store(&server.connect(&[], Some(&login("rm/localhost", &rm_keytab))).await.unwrap())
        .await;
    assert_eq!(read_store(stranger).await, Err(Error::NoAuth));
    let wrong_keytab = server.connect(&[], Some(&login("eve", &rm_keytab))).await;
    assert!(wrong_keytab.unwrap_err().to_string().contains("eve"));
    let unknown_server = [keys[0], keys[1], ("hadoop.zk.server.principal", "other")];
    let message =
        read_store(server.connect(&unknown_server, None).await).await.unwrap_err().to_string();
    assert!(message.contains("other/localhost"), "{message}");

    // A session logs in again at each connection, with the ticket that it has.
    let client = server.connect(&keys, None).await.unwrap();
    assert_eq!(read_store(Ok(client.clone())).await.unwrap(), b"keys");
    kdc.stop();
    server.restart();
    let mut outcome = read_store(Ok(client.clone())).await;
    while matches!(outcome, Err(Error::ConnectionLoss | Error::Custom(_))) {
        outcome = read_store(Ok(client.clone())).await;
    }
    assert_eq!(outcome.unwrap(), b"keys");
}

#[cfg(feature = "tls")]
async fn tls() {
    use spinnery_tls::testing::{PASSWORD, TestStores};

    let directories = [tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap()];
    let [ours, foreign] =
        directories.each_ref().map(|each| TestStores::write(each.path()).unwrap());
    let keystore = ours.keystore.store.path.to_str().unwrap();
    let truststore = ours.truststore.path.to_str().unwrap();
    let properties = [
        "zookeeper.serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory".into(),
        format!("zookeeper.ssl.keyStore.location={keystore}"),
        format!("zookeeper.ssl.keyStore.password={PASSWORD}"),
        format!("zookeeper.ssl.trustStore.location={truststore}"),
        format!("zookeeper.ssl.trustStore.password={PASSWORD}"),
    ];
    let users = format!("{DIGEST_MODULE} user_rm=\"wool\"");
    let server = Server::start("secureClientPort", &users, &properties);
    let login = format!("{DIGEST_MODULE} username=\"rm\" password=\"wool\"");
    let connect = async |keystore: &str, truststore: &str| {
        let keys = [
            ("yarn.resourcemanager.zk-client-ssl.enabled", "true"),
            ("hadoop.zk.ssl.keystore.location", keystore),
            ("hadoop.zk.ssl.keystore.password", PASSWORD),
            ("hadoop.zk.ssl.truststore.location", truststore),
        ];
        server.connect(&keys, Some(&login)).await
    };
    create_store(&connect(keystore, truststore).await.unwrap()).await;
    assert!(connect(keystore, foreign.truststore.path.to_str().unwrap()).await.is_err());
    assert!(connect("", truststore).await.is_err());
}
