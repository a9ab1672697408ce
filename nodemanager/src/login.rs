//! Creates every client through which the NodeManager and its helpers call another daemon, so that
//! one place decides how they authenticate.
//!
//! A job's own credentials are parsed in `start_request`, and nowhere else.

use spinnery_conf::node::NodeManagerSettings;
use spinnery_filesystems::{FileSystemSettings, Files};
use spinnery_protocol::rpc::{Client, Login};

/// A client of the ResourceManagers' `ResourceTracker`, logged in as the NodeManager's user.
pub fn resource_tracker(settings: &NodeManagerSettings) -> Client {
    Client::among(&settings.tracker.addresses, Login::User(settings.user.clone()))
}

/// A client of the site's file systems, which calls HDFS in the name of `user`.
pub fn file_systems(settings: &FileSystemSettings, user: &str) -> Files {
    Files::new(settings, user)
}
