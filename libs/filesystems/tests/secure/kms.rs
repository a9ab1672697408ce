//! Hadoop's KMS over HTTPS, in a JVM of its own.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use compat_tests::hadoop_home;
use compat_tests::java::CHEAP_JVM;
use compat_tests::process::{Process, wait_for};
use compat_tests::realm::{Realm, Settings};
use compat_tests::tools::Tool;

const STORE_PASSWORD: &str = "store-password";
const LOGGING: &str = "log4j.rootLogger=INFO, out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
";

/// The keys of ssl-client.xml, for the realm's certificate.
pub fn trust(realm: &Realm) -> Settings {
    let store = realm.path("truststore.jks").display().to_string();
    let keys = [("location", store.as_str()), ("password", STORE_PASSWORD)];
    keys.map(|(key, value)| (format!("ssl.client.truststore.{key}"), value.to_owned())).into()
}

/// Starts a KMS on a port of loopback. Everyone but `eve` may have keys decrypted.
pub fn start(realm: &Realm, root: &Path, port: u16) -> Process {
    let directory = root.join("kms");
    fs::create_dir(&directory).unwrap();
    let core = realm.core_settings().unwrap();
    let in_realm = |name| realm.path(name).display().to_string();
    let site = [
        ("hadoop.kms.http.host", "localhost"),
        ("hadoop.kms.http.port", &port.to_string()),
        ("hadoop.kms.ssl.enabled", "true"),
        ("hadoop.kms.key.provider.uri", &format!("jceks://file{}/keys", directory.display())),
        ("hadoop.kms.authentication.type", "kerberos"),
        ("hadoop.kms.authentication.kerberos.keytab", &in_realm("HTTP.keytab")),
        ("hadoop.kms.authentication.kerberos.name.rules", &core["hadoop.security.auth_to_local"]),
        ("hadoop.kms.proxyuser.yarn.hosts", "*"),
        ("hadoop.kms.proxyuser.yarn.users", "alice"),
        ("hadoop.tmp.dir", &directory.display().to_string()),
    ];
    write_keys(&directory.join("kms-site.xml"), site);
    let keystore = [
        ("ssl.server.keystore.location", &*in_realm("keystore.jks")),
        ("ssl.server.keystore.password", STORE_PASSWORD),
    ];
    write_keys(&directory.join("ssl-server.xml"), keystore);
    let acls = [
        ("hadoop.kms.blacklist.DECRYPT_EEK", "eve"),
        ("default.key.acl.MANAGEMENT", "*"),
        ("default.key.acl.GENERATE_EEK", "*"),
        ("default.key.acl.DECRYPT_EEK", "*"),
        ("default.key.acl.READ", "*"),
    ];
    write_keys(&directory.join("kms-acls.xml"), acls);
    let pairs = core.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    write_keys(&directory.join("core-site.xml"), pairs);

    fs::write(directory.join("log4j.properties"), LOGGING).unwrap();

    let jars = hadoop_home::fetch("kms").unwrap().join("lib/*");
    let mut java = Tool::JAVA.command().unwrap();
    java.args(CHEAP_JVM)
        .envs(realm.daemon_environment())
        .arg("--add-opens=java.base/java.lang=ALL-UNNAMED")
        .arg(format!("-Dkms.config.dir={}", directory.display()))
        .arg(format!("-Dkms.log.dir={}", directory.display()))
        .arg("-Dlog4j.configuration=log4j.properties")
        .arg("-cp")
        .arg(format!("{}:{}", directory.display(), jars.display()))
        .arg("org.apache.hadoop.crypto.key.kms.server.KMSWebServer");
    let mut process = Process::start("kms", &mut java, root).unwrap();
    let listens = || {
        process.ensure_running()?;
        Ok(TcpStream::connect(("127.0.0.1", port)).ok())
    };
    wait_for("the KMS to start", Duration::from_mins(3), listens).unwrap();
    process
}

fn write_keys<'a>(path: &Path, keys: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let property =
        |(key, value)| format!("<property><name>{key}</name><value>{value}</value></property>");
    let properties: String = keys.into_iter().map(property).collect();
    fs::write(path, format!("<configuration>{properties}</configuration>")).unwrap();
}
