//! A real KDC, and a site whose NodeManager and mock ResourceManager use it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use compat_tests::kdc::Kdc;
use spinnery_protocol::rpc::{Authentication, Mechanism};
use spinnery_security::kerberos::Acceptor;
use spinnery_security::sasl::{Protection, Protections};
use spinnery_testbed::set_mode;

use crate::rig::{Rig, Site};

pub const NODE: &str = "nm/localhost@EXAMPLE.COM";
pub const ALLOW_DEFAULT_EXECUTOR: &str =
    "spinnery.nodemanager.allow-default-executor-with-kerberos";
/// Set in the process that really runs a test.
const CHILD_VARIABLE: &str = "SPINNERY_TEST_IN_REALM";

/// A KDC, and the keytab of its NodeManager.
pub struct Realm {
    pub kdc: Kdc,
    pub keytab: PathBuf,
}

impl Realm {
    /// The mock servers' Kerberos library must use neither the host's krb5.conf nor its replay
    /// cache, and only the environment can say so. So this runs the calling test again in a process
    /// of its own, and returns a realm only there.
    pub fn enter() -> Option<Realm> {
        if std::env::var_os(CHILD_VARIABLE).is_some() {
            let kdc = Kdc::start().unwrap();
            return Some(Realm { keytab: kdc.add_principal(NODE).unwrap(), kdc });
        }
        let scratch = tempfile::tempdir().unwrap();
        let test = std::thread::current().name().unwrap().to_owned();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", &test, "--nocapture"]).env(CHILD_VARIABLE, "true");
        command.env("KRB5_CONFIG", "/dev/null").env("KRB5RCACHEDIR", scratch.path());
        let output = command.output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains("1 passed"), "{report}");
        None
    }

    /// The authentication of a mock server with a new principal.
    pub fn server(&self, principal: &str) -> Authentication {
        let keytab = self.kdc.add_principal(principal).unwrap();
        let acceptor = Arc::new(Acceptor::new(principal.parse().unwrap(), &keytab));
        let mechanisms = vec![Mechanism::Token, Mechanism::Kerberos(acceptor)];
        Authentication { mechanisms, protections: Protections::only(Protection::Privacy) }
    }

    /// Gives a site the keys of Kerberos, and copies of the keytab and of krb5.conf.
    pub fn configure(&self, site: Site) -> Site {
        let keytab = site.path("nm.keytab");
        fs::copy(&self.keytab, &keytab).unwrap();
        fs::copy(self.kdc.krb5_conf(), site.path("krb5.conf")).unwrap();
        set_mode(&site.path("krb5.conf"), 0o644);
        site.set("hadoop.security.authentication", "kerberos")
            .set("hadoop.rpc.protection", "privacy")
            .set("yarn.resourcemanager.principal", "rm/_HOST@EXAMPLE.COM")
            .set("yarn.resourcemanager.keytab", "/nonexistent/rm.keytab")
            .set(".principal", "nm/_HOST@EXAMPLE.COM")
            .set(".keytab", keytab.display())
            .set(ALLOW_DEFAULT_EXECUTOR, true)
    }

    /// Starts a NodeManager under a mock ResourceManager that requires Kerberos.
    pub async fn start(&self, site: Site) -> Rig {
        let site = self.with_resource_manager(self.configure(site));
        let command = in_realm(Site::command(), &site);
        site.start_with(command).await
    }

    pub fn with_resource_manager(&self, mut site: Site) -> Site {
        site.authentication = self.server("rm/localhost@EXAMPLE.COM");
        site
    }
}

/// Has a command use the site's copy of krb5.conf.
pub fn in_realm(mut command: Command, site: &Site) -> Command {
    command.env("KRB5_CONFIG", site.path("krb5.conf")).env("KRB5CCNAME", site.path("ccache"));
    command
}

pub fn restart_command(rig: &Rig) -> Command {
    in_realm(Site::command(), &rig.daemon.site)
}
