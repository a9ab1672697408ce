//! HDFS's failures, in words for a job's owner and as the kinds that local files fail with.

use std::io::{self, ErrorKind};
use std::time::Duration;

use hdfs_native::HdfsError;
use spinnery_conf::file_systems::HdfsSettings;

pub fn explain(error: HdfsError, name_nodes: &str) -> io::Error {
    let (kind, message) = match error {
        HdfsError::FileNotFound(path) => {
            (ErrorKind::NotFound, format!("File does not exist: {path}"))
        }
        HdfsError::AlreadyExists(trace) => (ErrorKind::AlreadyExists, first_line(&trace).into()),
        HdfsError::RPCError(class, trace) | HdfsError::FatalRPCError(class, trace) => {
            let class = class.rsplit('.').next().unwrap_or_default();
            (kind_of(class), format!("{class}: {}", first_line(&trace)))
        }
        HdfsError::IOError(error) => {
            (ErrorKind::Other, format!("HDFS at {name_nodes} cannot be reached: {error}"))
        }
        // The rest of this one is a dump of structures.
        HdfsError::DataTransferError(text) if text.starts_with("All DataNodes failed") => {
            let message = "Could not obtain block: no DataNode delivers a sound copy";
            (ErrorKind::Other, message.to_owned())
        }
        HdfsError::UnsupportedFeature(text) if text.contains("encryption zone") => {
            (ErrorKind::Unsupported, "files in an encryption zone are unsupported".to_owned())
        }
        other => (ErrorKind::Other, other.to_string()),
    };
    io::Error::new(kind, message)
}

pub fn silence(name_nodes: &str, patience: Duration) -> io::Error {
    let key = HdfsSettings::PATIENCE_KEY;
    let message = format!("HDFS at {name_nodes} has not answered in {patience:?} ({key})");
    io::Error::new(ErrorKind::TimedOut, message)
}

/// Whether the NameNode did nothing, and expects to be able to soon.
pub fn will_pass(error: &HdfsError) -> bool {
    matches!(error, HdfsError::RPCError(class, _) if class.ends_with(".RetriableException"))
}

fn kind_of(class: &str) -> ErrorKind {
    match class {
        "FileNotFoundException" => ErrorKind::NotFound,
        "AccessControlException" => ErrorKind::PermissionDenied,
        "ParentNotDirectoryException" => ErrorKind::NotADirectory,
        "DSQuotaExceededException" | "NSQuotaExceededException" => ErrorKind::QuotaExceeded,
        _ => ErrorKind::Other,
    }
}

/// The NameNode's stack trace follows its message.
fn first_line(trace: &str) -> &str {
    trace.lines().next().unwrap_or_default()
}
