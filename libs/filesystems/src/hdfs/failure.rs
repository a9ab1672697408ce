//! Converts HDFS's failures to `io::Error`s, with the kinds that local files give and with messages
//! for a job's owner.

use std::fmt;
use std::io::{self, ErrorKind};

use spinnery_conf::file_systems::HdfsSettings;
use spinnery_protocol::Exception;

use super::block::DataNode;

/// The most DataNodes that one message names.
const MAX_NAMED_DATA_NODES: usize = 8;

/// Converts a server's exception.
pub fn to_io_error(exception: &Exception) -> io::Error {
    let class = class_of(exception);
    let kind = match class {
        // The client offers no version of the encryption protocol, so the NameNode refuses before
        // it creates the file.
        "UnknownCryptoProtocolVersionException" => return in_encryption_zone(),
        "FileNotFoundException" => ErrorKind::NotFound,
        "FileAlreadyExistsException" => ErrorKind::AlreadyExists,
        "AccessControlException" => ErrorKind::PermissionDenied,
        "ParentNotDirectoryException" => ErrorKind::NotADirectory,
        "DSQuotaExceededException"
        | "NSQuotaExceededException"
        | "QuotaByStorageTypeExceededException" => ErrorKind::QuotaExceeded,
        _ => ErrorKind::Other,
    };
    // The server's stack trace follows its message.
    let message = exception.message.lines().next().unwrap_or_default();
    io::Error::new(kind, format!("{class}: {message}"))
}

/// An exception's class, without its package.
pub fn class_of(exception: &Exception) -> &str {
    exception.class.name().rsplit('.').next().unwrap_or_default()
}

pub fn not_found(path: &str) -> io::Error {
    io::Error::new(ErrorKind::NotFound, format!("File does not exist: {path}"))
}

pub fn in_encryption_zone() -> io::Error {
    let message = "it is in an encryption zone, and Spinnery cannot get keys from the KMS; \
                   use a directory outside the zone";
    io::Error::new(ErrorKind::Unsupported, message)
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
        let latest = &self.messages[self.messages.len().saturating_sub(MAX_NAMED_DATA_NODES)..];
        if latest.is_empty() {
            return io::Error::new(kind, what.to_string());
        }
        io::Error::new(kind, format!("{what} ({})", latest.join("; ")))
    }
}
