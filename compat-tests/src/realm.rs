//! The Kerberos realm of a secure suite: its KDC, the files in `ROOT/security`, and the settings
//! that make Hadoop use them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use spinnery_testbed::{Testbed, set_mode};

use crate::kdc::Kdc;
use crate::keystores;

/// Keys and their values.
pub type Settings = BTreeMap<String, String>;

/// The principals of the services, each after the name of its keytab.
const SERVICES: [(&str, &str); 5] = [
    ("rm", "rm/localhost"),
    ("nm", "nm/localhost"),
    ("hdfs", "hdfs/localhost"),
    ("HTTP", "HTTP/localhost"),
    ("HTTP", "HTTP/127.0.0.1"),
];
/// Each has a keytab and a ticket cache.
const USERS: [&str; 4] = ["alice", "bob", "eve", "oozie"];
/// The secrets that a NodeManager reads, and must own if it is not root.
const NODE_MANAGERS_SECRETS: [&str; 4] =
    ["nm.keytab", "HTTP.keytab", "http-secret", keystores::KEYSTORE];

/// The value of `secure` in `suite.json`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Security {
    /// Whether the web ports require SPNEGO.
    pub spnego: bool,
    /// Whether the web ports use TLS.
    pub https: bool,
    /// Whether HDFS has a KMS. It needs `https`.
    pub kms: bool,
    /// Whether groups come from an LDAP server with the entries of the suite's directory.ldif.
    pub ldap: bool,
    /// Added to core-site.xml, and to the settings of HDFS's daemons.
    pub core_settings: Settings,
    /// Added to hdfs-site.xml, and to the settings of HDFS's daemons.
    pub hdfs_settings: Settings,
}

/// A running KDC with the principals of a cluster and its users. Dropping it stops the KDC.
pub struct Realm {
    pub kdc: Kdc,
    pub security: Security,
    directory: PathBuf,
    /// The users to whom the principals `alice` and `bob` map.
    users: [&'static str; 2],
}

impl Realm {
    /// With a `testbed`, `alice` and `bob` map to its accounts, so that the setuid executor can run
    /// their containers.
    pub fn create(root: &Path, security: &Security, testbed: Option<&Testbed>) -> Result<Self> {
        let realm = Realm {
            kdc: Kdc::start()?,
            security: security.clone(),
            directory: root.join("security"),
            users: testbed.map_or(["alice", "bob"], |bed| [bed.job_user.name, bed.other_user.name]),
        };
        fs::create_dir_all(realm.path("replay"))?;
        set_mode(&realm.directory, 0o755);
        set_mode(&realm.path("replay"), 0o1777);
        realm.write("krb5.conf", &fs::read_to_string(realm.kdc.krb5_conf())?, 0o644)?;
        realm.write("http-secret", "secret\n", 0o600)?;
        realm.add_principals()?;
        realm.expose_kdc()?;
        if security.https {
            keystores::create(&realm.directory)?;
        }
        if let Some(testbed) = testbed {
            let secrets = NODE_MANAGERS_SECRETS.map(|name| realm.path(name));
            for secret in secrets.iter().filter(|secret| secret.exists()) {
                testbed.nodemanager.own(secret);
            }
        }
        Ok(realm)
    }

    /// A file in `ROOT/security`, such as `rm.keytab` or `alice.ccache`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// The environment of a daemon, whether Java or not. It has no ticket cache.
    pub fn daemon_environment(&self) -> Vec<(&'static str, OsString)> {
        self.environment("none.ccache")
    }

    /// The environment of a client that has run `kinit` as `alice`.
    pub fn client_environment(&self) -> Vec<(&'static str, OsString)> {
        self.environment("alice.ccache")
    }

    /// What `@NAME@` stands for in the settings of a secure suite.
    pub fn placeholders(&self) -> Vec<(&'static str, String)> {
        let [alice, bob] = self.users;
        vec![
            ("@SECURITY@", self.directory.display().to_string()),
            ("@ALICE@", alice.to_owned()),
            ("@BOB@", bob.to_owned()),
        ]
    }

    pub fn core_settings(&self) -> Result<Settings> {
        self.settings(include_str!("../secure/core-site.json"), &self.security.core_settings)
    }

    pub fn hdfs_settings(&self) -> Result<Settings> {
        self.settings(include_str!("../secure/hdfs-site.json"), &self.security.hdfs_settings)
    }

    /// The keys for core-site.xml that only YARN's web ports get.
    pub(crate) fn web_settings(&self) -> Result<Settings> {
        let json = if self.security.spnego { include_str!("../secure/spnego.json") } else { "{}" };
        self.settings(json, &Settings::new())
    }

    pub(crate) fn yarn_settings(&self) -> Result<Settings> {
        let mut added = Settings::new();
        if self.security.https {
            added.insert("yarn.http.policy".to_owned(), "HTTPS_ONLY".to_owned());
        }
        self.settings(include_str!("../secure/yarn-site.json"), &added)
    }

    fn settings(&self, json: &str, added: &Settings) -> Result<Settings> {
        let mut settings: Settings = serde_json::from_str(json)?;
        settings.extend(added.clone());
        for (name, replacement) in self.placeholders() {
            settings.values_mut().for_each(|value| *value = value.replace(name, &replacement));
        }
        Ok(settings)
    }

    fn environment(&self, ticket_cache: &str) -> Vec<(&'static str, OsString)> {
        let krb5_conf = self.path("krb5.conf");
        let java_option = format!("-Djava.security.krb5.conf={}", krb5_conf.display());
        vec![
            ("JDK_JAVA_OPTIONS", java_option.into()),
            ("KRB5_CONFIG", krb5_conf.into()),
            ("KRB5CCNAME", self.path(ticket_cache).into()),
            ("KRB5RCACHEDIR", self.path("replay").into()),
        ]
    }

    fn add_principals(&self) -> Result<()> {
        for (name, principal) in SERVICES.into_iter().chain(USERS.map(|user| (user, user))) {
            let keytab = self.path(&format!("{name}.keytab"));
            self.kdc.administer(&["addprinc", "-randkey", principal])?;
            self.kdc.administer(&["ktadd", "-k", &keytab.to_string_lossy(), principal])?;
        }
        for user in USERS {
            let keytab = self.path(&format!("{user}.keytab"));
            self.kdc.kinit(user, &keytab, &self.path(&format!("{user}.ccache")))?;
        }
        Ok(())
    }

    /// Writes the KDC's process id, and a script for each of MIT's programs that cases run.
    fn expose_kdc(&self) -> Result<()> {
        let process = self.kdc.process_id().context("the KDC is not running")?;
        self.write("kdc.pid", &process.to_string(), 0o644)?;
        for program in ["kadmin.local", "kinit", "klist", "krb5kdc", "kvno"] {
            let command = self.kdc.command(program)?;
            let mut script = "#!/bin/sh\n".to_owned();
            for (name, value) in command.get_envs().filter(|(name, _)| *name != "KRB5CCNAME") {
                let value = value.unwrap_or_default();
                script += &format!("export {}='{}'\n", name.display(), value.display());
            }
            script += &format!("exec '{}' \"$@\"\n", command.get_program().display());
            self.write(program, &script, 0o755)?;
        }
        Ok(())
    }

    fn write(&self, name: &str, text: &str, mode: u32) -> Result<()> {
        fs::write(self.path(name), text)?;
        Ok(fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode))?)
    }
}
