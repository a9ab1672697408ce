//! Groups from an LDAP directory, with failover between its servers and between bind users.
//!
//! Each lookup has a connection of its own. Lookups are rare behind a cache, and a connection that
//! was kept would mostly have been closed by the server or a firewall.

mod connection;
mod search;
mod syntax;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use connection::{Connection, LdapFailure};
use spinnery_conf::users::{LdapSettings, NameCase};
use tracing::warn;

/// A longer name is nobody's, and is not sent.
const MAX_NAME_BYTES: usize = 1024;

/// One directory, and which of its servers and bind users worked last.
pub struct Directory {
    settings: LdapSettings,
    server: AtomicUsize,
    bind_user: AtomicUsize,
}

impl Directory {
    pub fn new(settings: LdapSettings) -> Self {
        Directory { settings, server: AtomicUsize::new(0), bind_user: AtomicUsize::new(0) }
    }

    /// Returns `None` if every attempt failed. An unknown user has no groups.
    pub fn groups_of(&self, user: &str) -> Option<Vec<String>> {
        if user.is_empty() || user.len() > MAX_NAME_BYTES {
            return Some(Vec::new());
        }
        let settings = &self.settings;
        let per_server = (settings.attempts_per_server as usize).max(1);
        // Hadoop may give up before it has tried a second server, and leave the user without
        // groups.
        let to_reach_all = per_server * settings.servers.len().checked_sub(1)? + 1;
        let first_server = self.server.load(Relaxed);
        for attempt in 0..to_reach_all.max(settings.attempts as usize) {
            let index = (first_server + attempt / per_server) % settings.servers.len();
            // ldap3 panics on some malformed replies. All its state is in the one connection.
            let answer = catch_unwind(AssertUnwindSafe(|| self.ask(index, user)));
            match answer.unwrap_or(Err(LdapFailure::MalformedReply)) {
                Ok(names) => {
                    self.server.store(index, Relaxed);
                    return Some(names.into_iter().map(|name| self.converted(name)).collect());
                }
                Err(failure) => {
                    let url = &settings.servers[index].url;
                    warn!("cannot look up the groups of {user:?} at {url}: {failure}");
                    // More attempts with the same passwords could get the accounts locked.
                    if matches!(failure, LdapFailure::BindRefused(_)) {
                        break;
                    }
                }
            }
        }
        None
    }

    fn ask(&self, server: usize, user: &str) -> Result<Vec<String>, LdapFailure> {
        let mut connection = Connection::open(&self.settings, &self.settings.servers[server])?;
        self.bind(&mut connection)?;
        let names = search::groups_of(&mut connection, &self.settings, user)?;
        connection.close();
        Ok(names)
    }

    /// Tries each bind user once, starting with the one that worked last.
    fn bind(&self, connection: &mut Connection) -> Result<(), LdapFailure> {
        let users = &self.settings.bind_users;
        let first = self.bind_user.load(Relaxed);
        let mut outcome = Ok(());
        for index in (first..users.len()).chain(0..first) {
            outcome = connection.bind(&users[index]);
            if !matches!(outcome, Err(LdapFailure::BindRefused(_))) {
                self.bind_user.store(index, Relaxed);
                break;
            }
        }
        outcome
    }

    fn converted(&self, name: String) -> String {
        match self.settings.name_case {
            NameCase::Unchanged => name,
            NameCase::Lower => name.to_lowercase(),
            NameCase::Upper => name.to_uppercase(),
        }
    }
}
