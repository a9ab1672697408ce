//! The RPC client, which calls one server, or the active one of several, one call at a time.

mod login;
mod session;
mod socket;

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

pub use login::{KerberosLogin, Login};
pub use session::{ClientEvent, ClientSession};
use socket::ClientSocket;
use spinnery_security::sasl::SaslError;
use tokio::time::timeout;

use crate::{Call, Exception, ExceptionClass};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// Replaces both where there are other servers to try. A frozen server accepts connections and
/// never answers, which must not delay a failover for long.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(15);

/// Why a call has no response.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server answered with an exception, or authentication failed.
    #[error(transparent)]
    Refused(#[from] Exception),
    /// No answer came. The call may have taken effect all the same.
    #[error(transparent)]
    Unreachable(#[from] io::Error),
}

impl From<SaslError> for CallError {
    fn from(error: SaslError) -> Self {
        CallError::Refused(error.into())
    }
}

impl CallError {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            CallError::Unreachable(_) => true,
            CallError::Refused(exception) => exception.class.is_transient(),
        }
    }
}

/// The ids by which a server recognizes the retry of a call, even one that first went to another
/// connection or server. A NameNode then repeats its first response instead of acting twice.
#[derive(Clone, Copy)]
pub struct CallIdentity {
    pub client_id: [u8; 16],
    pub call_id: i32,
    pub retry_count: i32,
}

/// An RPC client. It connects on its first call, and again after a call that failed or was dropped.
pub struct Client {
    /// The first is the one to call.
    addresses: VecDeque<String>,
    login: Login,
    socket: Option<ClientSocket>,
}

impl Client {
    /// `address` is `host:port`.
    pub fn new(address: impl ToString, login: Login) -> Self {
        Client::among([address], login)
    }

    /// A client that fails over to the next address when a server does not answer or is a standby.
    /// A call may therefore arrive twice, as with Hadoop's clients.
    pub fn among(addresses: impl IntoIterator<Item = impl ToString>, login: Login) -> Self {
        let addresses = addresses.into_iter().map(|address| address.to_string()).collect();
        Client { addresses, login, socket: None }
    }

    /// The servers' addresses, for error messages.
    pub fn addresses(&self) -> String {
        Vec::from(self.addresses.clone()).join(" or ")
    }

    /// Changes the login of later connections, as when a token has been renewed.
    pub fn set_login(&mut self, login: Login) {
        self.login = login;
    }

    pub async fn call<C: Call>(&mut self, request: &C) -> Result<C::Response, CallError> {
        for _ in 1..self.addresses.len() {
            match self.call_first(request, None).await {
                Err(CallError::Unreachable(_)) => {}
                Err(CallError::Refused(exception))
                    if exception.class == ExceptionClass::STANDBY => {}
                answer => return answer,
            }
            self.addresses.rotate_left(1);
        }
        self.call_first(request, None).await
    }

    /// One attempt at the current address, for a caller that repeats its calls itself.
    pub async fn call_as<C: Call>(
        &mut self,
        request: &C,
        identity: CallIdentity,
    ) -> Result<C::Response, CallError> {
        self.call_first(request, Some(identity)).await
    }

    async fn call_first<C: Call>(
        &mut self,
        request: &C,
        identity: Option<CallIdentity>,
    ) -> Result<C::Response, CallError> {
        let limit = |usual| if self.addresses.len() > 1 { FAILOVER_TIMEOUT } else { usual };
        let address = self.addresses.front().map_or("", String::as_str);
        let mut socket = match self.socket.take().filter(ClientSocket::is_open) {
            Some(socket) => socket,
            None => {
                let opening = ClientSocket::open(address, self.login.clone(), C::PROTOCOL);
                timeout(limit(CONNECT_TIMEOUT), opening).await.map_err(io::Error::from)??
            }
        };
        let calling = socket.call(request, identity);
        let response = timeout(limit(CALL_TIMEOUT), calling).await.map_err(io::Error::from)?;
        // After a standby's answer, the next call goes to another address.
        let keeps_socket = match &response {
            Ok(_) => true,
            Err(CallError::Refused(exception)) => exception.class != ExceptionClass::STANDBY,
            Err(CallError::Unreachable(_)) => false,
        };
        self.socket = keeps_socket.then_some(socket);
        response
    }
}
