//! Converts HDFS's failures to `io::Error`s, with the kinds that local files give and with messages
//! for a job's owner.

use std::fmt;
use std::io::{self, ErrorKind};

use spinnery_conf::file_systems::{HdfsSecurity, HdfsSettings};
use spinnery_protocol::Exception;

use super::block::DataNode;
use crate::caller::CredentialFailure;

/// The most DataNodes that one message names.
const MAX_NAMED_DATA_NODES: usize = 8;
/// The most of a server's text that one message quotes.
const MAX_QUOTED_BYTES: usize = 500;
/// The beginnings of two of Hadoop's messages, whose classes do not tell their causes.
const SIMPLE_REFUSED: &str = "SIMPLE authentication is not enabled";
const WRONG_PRINCIPAL: &str = "Server has invalid Kerberos principal";

/// Converts a server's exception.
pub fn to_io_error(exception: &Exception) -> io::Error {
    let class = shortened(class_of(exception));
    // The server's stack trace follows its message.
    let message = shortened(exception.message.lines().next().unwrap_or_default());
    let kind = match class {
        "SecretManager$InvalidToken" => {
            let cause = "the delegation token has expired or was cancelled";
            return CredentialFailure(format!("{cause} (InvalidToken: {message})")).into();
        }
        "AccessControlException" if message.starts_with(SIMPLE_REFUSED) => {
            let cause = "HDFS requires a Kerberos ticket or a delegation token";
            return CredentialFailure(format!("{cause} ({class}: {message})")).into();
        }
        "SaslException" => {
            return io::Error::new(ErrorKind::PermissionDenied, SaslFailure(message.to_owned()));
        }
        "FileNotFoundException" => ErrorKind::NotFound,
        "FileAlreadyExistsException" => ErrorKind::AlreadyExists,
        "AccessControlException" | "AuthorizationException" => ErrorKind::PermissionDenied,
        "ParentNotDirectoryException" => ErrorKind::NotADirectory,
        "DSQuotaExceededException"
        | "NSQuotaExceededException"
        | "QuotaByStorageTypeExceededException" => ErrorKind::QuotaExceeded,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, format!("{class}: {message}"))
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
}

/// The cause of an error in which the client and a server could not authenticate each other.
#[derive(Debug)]
struct SaslFailure(String);

impl fmt::Display for SaslFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SaslException: {}", self.0)?;
        if self.0.starts_with(WRONG_PRINCIPAL) {
            write!(
                f,
                "; if that is a NameNode's, set {}",
                HdfsSecurity::PRINCIPAL_KEYS.join(" or ")
            )?;
        }
        Ok(())
    }
}

impl std::error::Error for SaslFailure {}

pub fn is_sasl_failure(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<SaslFailure>())
}

/// An exception's class, without its package.
pub fn class_of(exception: &Exception) -> &str {
    exception.class.name().rsplit('.').next().unwrap_or_default()
}

pub fn not_found(path: &str) -> io::Error {
    io::Error::new(ErrorKind::NotFound, format!("File does not exist: {path}"))
}

/// The error for a peer that has violated the protocol.
pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message.into())
}

/// The failures of the DataNodes that were tried, collected for an error message.
#[derive(Default)]
pub struct DataNodeFailures {
    messages: Vec<String>,
}

impl DataNodeFailures {
    pub fn add(&mut self, node: &DataNode, error: &io::Error) {
        let cause = match error.kind() {
            ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("it did not answer in time ({})", HdfsSettings::SOCKET_TIMEOUT_KEY)
            }
            _ => error.to_string(),
        };
        self.messages.push(format!("DataNode {node}: {cause}"));
    }

    pub fn extend(&mut self, more: &DataNodeFailures) {
        self.messages.extend_from_slice(&more.messages);
    }

    /// An error whose message is `what`, followed by the latest failures.
    pub fn explain(&self, kind: ErrorKind, what: impl fmt::Display) -> io::Error {
        io::Error::new(kind, self.after(what))
    }

    /// The text of `what`, followed by the latest failures.
    pub fn after(&self, what: impl fmt::Display) -> String {
        let latest = &self.messages[self.messages.len().saturating_sub(MAX_NAMED_DATA_NODES)..];
        if latest.is_empty() {
            return what.to_string();
        }
        format!("{what} ({})", latest.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use spinnery_protocol::ExceptionClass;

    use super::*;

    #[test]
    fn a_servers_text_is_cut_short() {
        let exception = ExceptionClass::named("c".repeat(10_000)).with("\u{20ac}".repeat(10_000));
        assert_eq!(to_io_error(&exception).to_string().len(), 1000);
    }
}
