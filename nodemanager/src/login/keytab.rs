//! Finds a daemon's principal in its keytab, without asking the KDC.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spinnery_security::kerberos::{Acceptor, Initiator, KerberosError, Principal};
use spinnery_security::machine_name;

/// A keytab, and the principal whose keys it has been found to hold.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keytab {
    /// Its `_HOST` has been replaced.
    pub principal: Principal,
    pub path: PathBuf,
}

/// Why a keytab cannot be used, and what to do about that.
#[derive(Debug, thiserror::Error)]
#[error("{found}; {remedy}")]
pub struct KeytabProblem {
    pub found: String,
    pub remedy: String,
}

impl Keytab {
    /// Finds the NodeManager's principal. `_HOST` is the machine's name, as in Hadoop. If the
    /// keytab lacks that, it is `node_host`, the name that the node registers under. Blocking.
    pub fn find(
        configured: &Principal,
        path: &Path,
        node_host: &str,
    ) -> Result<Self, KeytabProblem> {
        let mut hosts = vec![node_host.to_owned()];
        if configured.has_host_placeholder() {
            hosts.insert(0, machine_name());
        }
        Keytab::find_on_hosts(configured, path, &hosts)
    }

    /// Finds the principal for the first of `hosts` that has keys. Blocking.
    pub fn find_on_hosts(
        configured: &Principal,
        path: &Path,
        hosts: &[String],
    ) -> Result<Self, KeytabProblem> {
        check_readable(path)?;
        let mut principals = Vec::from_iter(hosts.iter().map(|host| configured.on_host(host)));
        principals.dedup();
        let mut cause = None;
        for principal in &principals {
            match Acceptor::new(principal.clone(), path).check() {
                Ok(()) => {
                    return Ok(Keytab { principal: principal.clone(), path: path.to_owned() });
                }
                Err(error) => drop(cause.get_or_insert(error)),
            }
        }
        let cause = cause.map(|cause| cause.to_string()).unwrap_or_default();
        let names = Vec::from_iter(principals.iter().map(Principal::to_string)).join(" or ");
        let remedy = format!(
            "see which principals it has with `klist -k`, and add {names} with `kadmin ktadd`, or \
             correct the principal"
        );
        Err(KeytabProblem { found: cause, remedy })
    }

    /// Begins to log in, in the background.
    pub fn log_in(&self) -> Result<Arc<Initiator>, KerberosError> {
        Initiator::from_keytab(self.principal.clone(), &self.path)
    }

    pub(super) fn warn_if_open(&self) {
        if self.path.metadata().is_ok_and(|metadata| metadata.mode() & 0o004 != 0) {
            tracing::warn!(
                "anyone can read the keytab {}, and so pose as this node; run chmod 400 on it",
                self.path.display()
            );
        }
    }
}

pub fn check_readable(path: &Path) -> Result<(), KeytabProblem> {
    let shown = path.display();
    // Opening a pipe would wait for a writer.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(KeytabProblem {
            found: format!("the keytab {shown} is not a file"),
            remedy: "correct its path".into(),
        });
    }
    File::open(path).map(drop).map_err(|error| {
        let remedy = match error.kind() {
            ErrorKind::NotFound => "correct its path, or create it with `kadmin ktadd`",
            _ => "give it to the daemon's account, with mode 400",
        };
        KeytabProblem {
            found: format!("cannot read the keytab {shown}: {error}"),
            remedy: remedy.into(),
        }
    })
}
