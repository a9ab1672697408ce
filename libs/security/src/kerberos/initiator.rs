//! A client's side of Kerberos: logging in, and presenting tickets to servers.
//!
//! A daemon logs in from its keytab, into a credential cache in memory. A thread logs in again at
//! 80% of the ticket's life, into a new cache, and also fetches a ticket there for each server that
//! was called before. Only then does the new cache replace the old. So a connection to a known
//! server never waits for the KDC, and the KDC may be down for up to a fifth of a ticket's life
//! without any effect.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::library::{self, Credential, Name, RawContext, TokenFormat, Usage, keytab_name};
use super::login_counts::FailedLogin;
use super::{Context, KerberosError, Principal};
use crate::random_bytes;

/// The shortest time between two logins that failures have prompted.
const MIN_LOGIN_INTERVAL: Duration = Duration::from_secs(5);
/// The most servers for which tickets are fetched after a login.
const MAX_KNOWN_SERVERS: usize = 256;

/// Hadoop's clients ask for the same.
const WANTED_FLAGS: u32 = library::MUTUAL_FLAG
    | library::REPLAY_FLAG
    | library::SEQUENCE_FLAG
    | library::CONFIDENTIALITY_FLAG
    | library::INTEGRITY_FLAG;

/// A Kerberos identity with which to call servers.
pub struct Initiator {
    principal: Principal,
    /// Absent for a user's ticket cache, which `kinit` maintains.
    keytab: Option<KeytabLogin>,
}

/// The state of a login from a keytab.
struct KeytabLogin {
    path: PathBuf,
    state: Mutex<LoginState>,
    /// Prompts the renewal thread to log in early. Dropping it ends that thread.
    prompt: mpsc::SyncSender<()>,
}

#[derive(Default)]
struct LoginState {
    cache: Option<Arc<MemoryCache>>,
    known_servers: BTreeSet<Principal>,
}

/// A credential cache in this process's memory, which is erased when it is dropped.
struct MemoryCache {
    name: CString,
    logged_in_at: Instant,
    lifetime: Duration,
}

impl Drop for MemoryCache {
    fn drop(&mut self) {
        library::destroy_cache(&self.name);
    }
}

impl Initiator {
    /// The user of the default ticket cache, or of the one that `KRB5CCNAME` names. Blocking.
    pub fn from_ticket_cache() -> Result<Arc<Self>, KerberosError> {
        let credential = Credential::acquire(None, Usage::Initiate, TokenFormat::Kerberos, &[]);
        let principal = match credential.and_then(|credential| credential.inquire()) {
            Ok((_, Duration::ZERO)) => Err(KerberosError("Ticket expired".into())),
            Ok((principal, _)) => {
                principal.parse().map_err(|error| KerberosError(format!("{error}")))
            }
            Err(error) => Err(error),
        };
        let principal =
            principal.map_err(|error| error.while_doing("No valid Kerberos ticket; run kinit"))?;
        Ok(Arc::new(Initiator { principal, keytab: None }))
    }

    /// An identity that logs in from a keytab, at once in the background and then before each
    /// ticket expires. The keytab is read at each login, so its keys can be rotated.
    ///
    /// It does not wait for the KDC, so a daemon can start while that is down. `principal` must
    /// have its `_HOST` replaced already.
    pub fn from_keytab(
        mut principal: Principal,
        keytab: &Path,
    ) -> Result<Arc<Self>, KerberosError> {
        if principal.realm.is_none() {
            principal.realm = Some(library::default_realm()?);
        }
        let (prompt, prompts) = mpsc::sync_channel(1);
        let login = KeytabLogin { path: keytab.to_owned(), state: Mutex::default(), prompt };
        let initiator = Arc::new(Initiator { principal, keytab: Some(login) });
        let renewed = Arc::downgrade(&initiator);
        let thread = std::thread::Builder::new().name("kerberos".into());
        thread
            .spawn(move || keep_logged_in(&renewed, &prompts))
            .map_err(|error| KerberosError(format!("cannot start a thread: {error}")))?;
        Ok(initiator)
    }

    /// The full name, with its realm.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Logs in from the keytab unless the present ticket is valid. Blocking.
    pub fn ensure_logged_in(&self) -> Result<(), KerberosError> {
        self.valid_cache().map(drop)
    }

    /// How many seconds the KDC's clock was ahead of this host's at the login from the keytab. It
    /// is 0 for a user's ticket cache, and if krb5.conf turns `kdc_timesync` off. Blocking.
    pub fn clock_offset_seconds(&self) -> Result<i32, KerberosError> {
        self.valid_cache()?.map_or(Ok(0), |cache| library::clock_offset(&cache.name))
    }

    /// Has a new login follow soon. A server that refuses a ticket may have had its key changed.
    pub fn note_refusal(&self) {
        if let Some(login) = &self.keytab {
            let _ = login.prompt.try_send(());
        }
    }

    /// Starts to authenticate to a server over SASL, and returns the first token. Blocking.
    pub fn initiate(&self, server: &Principal) -> Result<(ClientContext, Vec<u8>), KerberosError> {
        self.initiate_as(TokenFormat::Kerberos, server)
    }

    /// The same for an HTTP `Negotiate` header, whose server is `HTTP/host`. Blocking.
    pub fn initiate_negotiate(
        &self,
        server: &Principal,
    ) -> Result<(ClientContext, Vec<u8>), KerberosError> {
        self.initiate_as(TokenFormat::Spnego, server)
    }

    fn initiate_as(
        &self,
        format: TokenFormat,
        server: &Principal,
    ) -> Result<(ClientContext, Vec<u8>), KerberosError> {
        let started = self.initiate_from(self.valid_cache()?, format, server)?;
        if let Some(mut state) = self.keytab.as_ref().map(KeytabLogin::state)
            && state.known_servers.len() < MAX_KNOWN_SERVERS
        {
            state.known_servers.insert(server.clone());
        }
        Ok(started)
    }

    fn initiate_from(
        &self,
        cache: Option<Arc<MemoryCache>>,
        format: TokenFormat,
        server: &Principal,
    ) -> Result<(ClientContext, Vec<u8>), KerberosError> {
        let start = || {
            // Each connection has its own credential, because the library locks one while it waits
            // for the KDC.
            let client = Name::import(&self.principal.to_string())?;
            let store = cache.as_ref().map(|cache| (c"ccache", &cache.name));
            let credential =
                Credential::acquire(Some(&client), Usage::Initiate, format, store.as_slice())?;
            let server = Name::import(&server.to_string())?;
            let mut raw = RawContext::new()?;
            let token = raw.initiate(&credential, &server, format, WANTED_FLAGS, &[])?.output;
            Ok((ClientContext { raw, credential, server, format, _cache: cache }, token))
        };
        start().map_err(|error: KerberosError| {
            error.while_doing(format_args!("{} cannot get a ticket for {server}", self.principal))
        })
    }

    /// Returns `None` for a user's ticket cache.
    fn valid_cache(&self) -> Result<Option<Arc<MemoryCache>>, KerberosError> {
        let Some(login) = &self.keytab else { return Ok(None) };
        let cache = login.state().cache.clone();
        match cache.filter(|cache| cache.logged_in_at.elapsed() < cache.lifetime) {
            Some(cache) => Ok(Some(cache)),
            None => self.log_in(login).map(Some),
        }
    }

    fn log_in(&self, login: &KeytabLogin) -> Result<Arc<MemoryCache>, KerberosError> {
        let name = format!("MEMORY:spinnery-{}", hex::encode(random_bytes::<8>()));
        let name = CString::new(name).expect("hexadecimal digits are not null");
        let mut cache =
            MemoryCache { name, logged_in_at: Instant::now(), lifetime: Duration::ZERO };
        let client = Name::import(&self.principal.to_string())?;
        let store = [(c"client_keytab", &keytab_name(&login.path)?), (c"ccache", &cache.name)];
        let credential =
            Credential::acquire(Some(&client), Usage::Initiate, TokenFormat::Kerberos, &store);
        (_, cache.lifetime) =
            credential.and_then(|credential| credential.inquire()).map_err(|error| {
                let keytab = login.path.display();
                // The library falls back on the empty cache if the keytab is of no use.
                let error = if error.0.contains("No credentials cache found") {
                    KerberosError("it cannot be read, or has no key for that principal".into())
                } else {
                    error
                };
                error.while_doing(format_args!("Cannot log in as {} from {keytab}", self.principal))
            })?;

        let cache = Arc::new(cache);
        let known_servers = login.state().known_servers.clone();
        for server in known_servers {
            // A failure here is reported when that server is next called.
            if self.initiate_from(Some(Arc::clone(&cache)), TokenFormat::Kerberos, &server).is_err()
            {
                login.state().known_servers.remove(&server);
            }
        }
        login.state().cache = Some(Arc::clone(&cache));
        Ok(cache)
    }
}

impl KeytabLogin {
    fn state(&self) -> MutexGuard<'_, LoginState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The renewal thread. It ends when the initiator is dropped.
fn keep_logged_in(initiator: &Weak<Initiator>, prompts: &mpsc::Receiver<()>) {
    let mut retry_delay = Duration::ZERO;
    let mut latest_failure = None;
    while let Some(initiator) = initiator.upgrade()
        && let Some(login) = &initiator.keytab
    {
        let delay = match initiator.log_in(login) {
            Ok(cache) => {
                info!(principal = %initiator.principal, valid_for = ?cache.lifetime, "logged in");
                latest_failure.take();
                retry_delay = Duration::ZERO;
                cache.lifetime.mul_f32(0.8).max(Duration::from_secs(1))
            }
            Err(error) => {
                warn!(%error, "the Kerberos login failed, and will be retried");
                latest_failure.replace(FailedLogin::count());
                retry_delay =
                    (retry_delay * 2).clamp(Duration::from_secs(1), Duration::from_mins(1));
                retry_delay
            }
        };
        drop(initiator);
        let waiting_since = Instant::now();
        match prompts.recv_timeout(delay) {
            Ok(()) => std::thread::sleep(
                MIN_LOGIN_INTERVAL.min(delay).saturating_sub(waiting_since.elapsed()),
            ),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// A client's context while it waits for the server to prove its identity.
pub struct ClientContext {
    raw: RawContext,
    credential: Credential,
    server: Name,
    format: TokenFormat,
    /// Keeps the credential's tickets, even if a new login has replaced them.
    _cache: Option<Arc<MemoryCache>>,
}

impl ClientContext {
    /// Checks the server's reply, which only a holder of the server's key can have made.
    pub fn verify_server(mut self, reply: &[u8]) -> Result<Context, KerberosError> {
        let failed =
            |error: KerberosError| error.while_doing("The server did not prove its identity");
        let step = self
            .raw
            .initiate(&self.credential, &self.server, self.format, WANTED_FLAGS, reply)
            .map_err(failed)?;
        if !step.is_complete || step.flags & library::MUTUAL_FLAG == 0 {
            return Err(failed(KerberosError("its reply is incomplete".into())));
        }
        Ok(Context { raw: self.raw, flags: step.flags })
    }
}
