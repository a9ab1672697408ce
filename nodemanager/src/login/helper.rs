//! The credentials that a helper is given for its calls to file systems.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spinnery_filesystems::{Caller, FileSystemClient, FileSystemSettings};

use super::{JobTokens, Keytab};

/// The daemon's variables without which a helper might not find the realm, or its library.
const KERBEROS_VARIABLES: [&str; 2] = ["KRB5_CONFIG", "LD_LIBRARY_PATH"];
const MAX_LOGIN_PAUSE: Duration = Duration::from_secs(15);

/// How a helper proves in whose name it calls. It travels over the helper's socket, and perhaps to
/// a newer program, so the names in it are a format.
#[derive(Default, Serialize, Deserialize)]
pub enum HelperLogin {
    /// It only names the user.
    #[default]
    Simple,
    Tokens(JobTokens),
    /// It logs in as the node. This is only for a helper that runs as the NodeManager's account.
    Keytab(Keytab),
}

impl HelperLogin {
    /// The environment that the helper needs. It is empty unless the helper logs in as the node.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let HelperLogin::Keytab(_) = self else { return Vec::new() };
        let with_value = |name| Some((name, std::env::var_os(name)?));
        KERBEROS_VARIABLES.into_iter().filter_map(with_value).collect()
    }

    /// A client of the site's file systems. A login that fails is retried for `kdc_timeout`.
    /// Blocking.
    pub fn file_systems(
        &self,
        settings: &FileSystemSettings,
        user: &str,
        kdc_timeout: Duration,
    ) -> io::Result<FileSystemClient> {
        let user = user.to_owned();
        let caller = match self {
            HelperLogin::Simple => Caller::User(user),
            HelperLogin::Tokens(tokens) => {
                Caller::Tokens { user, credentials: Arc::new(tokens.to_credentials()) }
            }
            HelperLogin::Keytab(keytab) => {
                let initiator = keytab.log_in().map_err(io::Error::other)?;
                let began = Instant::now();
                while let Err(error) = initiator.ensure_logged_in() {
                    if began.elapsed() >= kdc_timeout {
                        return Err(io::Error::other(error));
                    }
                    std::thread::sleep(
                        began.elapsed().clamp(Duration::from_secs(1), MAX_LOGIN_PAUSE),
                    );
                }
                Caller::Kerberos { initiator, proxied_user: None }
            }
        };
        Ok(FileSystemClient::for_caller(settings, caller))
    }
}
