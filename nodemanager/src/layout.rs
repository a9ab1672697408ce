//! The paths of files under a local directory and a log directory. Tools and shuffle services know
//! these paths, so they are Hadoop's.

use std::path::{Path, PathBuf};

use spinnery_records::{ApplicationId, ContainerId};

pub const FILE_CACHE: &str = "filecache";
pub const USER_CACHE: &str = "usercache";
pub const APPLICATION_CACHE: &str = "appcache";
pub const PRIVATE: &str = "nmPrivate";
/// Follows one of the names above, and precedes a time, in a directory that an earlier NodeManager
/// left and that has been set aside for deletion.
pub const DELETION_INFIX: &str = "_DEL_";
/// The extension of a supervisor's socket.
pub const SOCKET: &str = "socket";

pub fn user_directory(local: &Path, user: &str) -> PathBuf {
    local.join(USER_CACHE).join(user)
}

pub fn application_directory(local: &Path, user: &str, application: ApplicationId) -> PathBuf {
    user_directory(local, user).join(format!("{APPLICATION_CACHE}/{application}"))
}

pub fn work_directory(local: &Path, user: &str, container: ContainerId) -> PathBuf {
    application_directory(local, user, container.application()).join(container.to_string())
}

/// The file in which a supervisor records how its container ended.
pub fn exit_file(local: &Path, container: ContainerId) -> PathBuf {
    local.join(format!("{PRIVATE}/{container}.exit"))
}

/// The socket on which a supervisor waits for the next NodeManager.
pub fn socket(local: &Path, container: ContainerId) -> PathBuf {
    exit_file(local, container).with_extension(SOCKET)
}

/// The file in which a supervisor notes that its container ran out of memory.
pub fn oom_record(local: &Path, container: ContainerId) -> PathBuf {
    exit_file(local, container).with_extension("oom")
}

/// The file that ties a local directory to the store that describes it. It holds that store's
/// marker.
pub fn store_marker(local: &Path) -> PathBuf {
    local.join(PRIVATE).join("store")
}

/// The directory of all auxiliary services' files.
pub fn services(local: &Path) -> PathBuf {
    local.join(PRIVATE).join("aux-services")
}

pub fn service_directory(local: &Path, service: &str) -> PathBuf {
    services(local).join(service)
}

pub fn application_logs(logs: &Path, application: ApplicationId) -> PathBuf {
    logs.join(application.to_string())
}

pub fn container_logs(logs: &Path, container: ContainerId) -> PathBuf {
    application_logs(logs, container.application()).join(container.to_string())
}
