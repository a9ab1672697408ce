//! Hadoop's KMS over HTTPS, in a JVM of its own.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::java::CHEAP_JVM;
use crate::process::{Process, wait_for};
use crate::realm::{Realm, Settings};
use crate::site::to_xml;
use crate::tools::Tool;
use crate::{free_addresses, hadoop_home, keystores};

const LOGGING: &str = "log4j.rootLogger=INFO, out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
";

/// Starts a KMS on loopback, and makes it the key provider in the realm's core settings. The realm
/// needs `https`. Everyone but `eve` may have keys decrypted.
pub fn start(realm: &mut Realm, root: &Path) -> Result<Process> {
    let port = free_addresses(1)?[0].port();
    let trust = keystores::settings("client", &realm.path(""));
    let provider = format!("kms://https@localhost:{port}/kms");
    realm.security.core_settings.extend(trust);
    realm.security.core_settings.insert("hadoop.security.key.provider.path".into(), provider);

    let directory = root.join("kms");
    fs::create_dir(&directory)?;
    let core = realm.core_settings()?;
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
    write_keys(&directory.join("kms-site.xml"), site)?;
    let keystore = keystores::settings("server", &realm.path(""));
    write_keys(&directory.join("ssl-server.xml"), keystore)?;
    let acls = [
        ("hadoop.kms.blacklist.DECRYPT_EEK", "eve"),
        ("default.key.acl.MANAGEMENT", "*"),
        ("default.key.acl.GENERATE_EEK", "*"),
        ("default.key.acl.DECRYPT_EEK", "*"),
        ("default.key.acl.READ", "*"),
    ];
    write_keys(&directory.join("kms-acls.xml"), acls)?;
    write_keys(&directory.join("core-site.xml"), core)?;
    fs::write(directory.join("log4j.properties"), LOGGING)?;

    let jars = hadoop_home::fetch("kms")?.join("lib/*");
    let mut java = Tool::JAVA.command()?;
    java.args(CHEAP_JVM)
        .envs(realm.daemon_environment())
        .arg("--add-opens=java.base/java.lang=ALL-UNNAMED")
        .arg(format!("-Dkms.config.dir={}", directory.display()))
        .arg(format!("-Dkms.log.dir={}", directory.display()))
        .arg("-Dlog4j.configuration=log4j.properties")
        .arg("-cp")
        .arg(format!("{}:{}", directory.display(), jars.display()))
        .arg("org.apache.hadoop.crypto.key.kms.server.KMSWebServer");
    let mut process = Process::start("kms", &mut java, root)?;
    let listens = || {
        process.ensure_running()?;
        Ok(TcpStream::connect(("127.0.0.1", port)).ok())
    };
    wait_for("the KMS to start", Duration::from_mins(3), listens)?;
    Ok(process)
}

fn write_keys(
    path: &Path,
    keys: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
) -> Result<()> {
    let keys = Settings::from_iter(keys.into_iter().map(|(key, value)| (key.into(), value.into())));
    Ok(fs::write(path, to_xml(keys.iter()))?)
}
