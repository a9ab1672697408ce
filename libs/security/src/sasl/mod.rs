//! SASL (RFC 4422): the exchange that authenticates a connection, and the security layer that may
//! protect its later messages.
//!
//! Mechanisms take and return bytes. Hadoop RPC and the DataNode protocol each frame those bytes in
//! their own way.

pub mod digest;
pub mod gssapi;
mod protection;

pub use protection::{Protection, Protections};

/// A failed exchange, or a message that the security layer rejects.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SaslError(pub String);

impl From<SaslError> for std::io::Error {
    fn from(error: SaslError) -> Self {
        std::io::Error::new(std::io::ErrorKind::InvalidData, error)
    }
}

/// Signs or encrypts the messages of one connection, after an exchange that chose integrity or
/// privacy.
///
/// Messages are numbered, so they must be sent in the order in which they were wrapped. A message
/// that is replayed, dropped or reordered fails to unwrap.
pub trait SecurityLayer: Send {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, SaslError>;
    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, SaslError>;
}

/// The client's side of one exchange.
pub trait ClientMechanism: Send {
    /// Answers a challenge. The first one is empty if the mechanism has the client speak first.
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, SaslError>;

    /// Checks the data that came with the server's success, and returns the security layer if one
    /// was chosen. It fails if the server has not proved its own identity.
    fn finish(self: Box<Self>, outcome: &[u8])
    -> Result<Option<Box<dyn SecurityLayer>>, SaslError>;
}

/// The result of an exchange in which the server has accepted the client.
pub struct Accepted<Identity> {
    pub identity: Identity,
    /// The data to send with the server's success.
    pub outcome: Option<Vec<u8>>,
    pub layer: Option<Box<dyn SecurityLayer>>,
}
