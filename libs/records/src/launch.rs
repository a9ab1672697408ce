//! The description of a container to launch: its command, its environment and its files.

use std::collections::BTreeMap;
use std::fmt;

/// All that a NodeManager needs to start a container, like Hadoop's `ContainerLaunchContext`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchContext {
    /// Files to fetch, by the name of their link in the work directory.
    pub resources: BTreeMap<String, LocalResource>,
    pub environment: BTreeMap<String, String>,
    /// Shell text, which is joined with spaces.
    pub commands: Vec<String>,
    /// The content of the container's token file.
    pub credentials: Vec<u8>,
    /// What to hand to each auxiliary service, by its name.
    pub service_data: BTreeMap<String, Vec<u8>>,
    pub acls: ApplicationAcls,
}

/// An application's access lists: who, besides its owner, may see or change it, in Hadoop's ACL
/// syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApplicationAcls {
    pub view: Option<String>,
    pub modify: Option<String>,
}

/// A file that a NodeManager localizes before it starts a container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LocalResource {
    pub url: ResourceUrl,
    pub kind: ResourceKind,
    pub visibility: Visibility,
    /// The source's modification time in milliseconds. Another time means another file.
    pub timestamp: i64,
    /// The source's length as the client saw it, or negative if the client did not check.
    pub size: i64,
}

/// The location of a [`LocalResource`], like Hadoop's `URL` record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResourceUrl {
    /// Empty for the site's default file system.
    pub scheme: String,
    /// `user@host:port`, as far as given.
    pub authority: String,
    /// Not percent-encoded.
    pub path: String,
}

/// How a [`LocalResource`] is unpacked, like Hadoop's `LocalResourceType`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ResourceKind {
    File,
    Archive,
    /// A jar that is kept whole, with the entries that match a Java regular expression unpacked.
    Pattern(Option<String>),
}

/// The containers that share one localized copy of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Visibility {
    Public,
    /// The applications of one user.
    Private,
    /// The containers of one application.
    Application,
}

/// A signal that a client may send to a running container, like Hadoop's `SignalContainerCommand`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    ThreadDump,
    GracefulShutdown,
    ForcefulShutdown,
}

impl fmt::Display for ResourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.scheme.is_empty() {
            write!(f, "{}:", self.scheme)?;
        }
        if !self.authority.is_empty() {
            write!(f, "//{}", self.authority)?;
        }
        f.write_str(&self.path)
    }
}
