//! Resource requests: what an ApplicationMaster (AM) asks the scheduler for.

use std::sync::Arc;

use crate::{ExecutionType, Resources};

/// The priority of a request or of an application. Among one application's requests lower numbers
/// go first; among applications, higher ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(pub i32);

/// The identity of a group of asks: the hosts, racks and `*` that describe the same containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestKey {
    pub priority: Priority,
    /// The AM's own number for the request, echoed in each grant.
    pub request_id: i64,
}

/// Where an [`Ask`] wants its containers. Hadoop calls this its resource name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    Host(Arc<str>),
    Rack(Arc<str>),
    Anywhere,
}

impl Location {
    /// Reads one of Hadoop's resource names: `*`, `/a/rack` or a host.
    pub fn parse(name: &str) -> Self {
        match name {
            "*" => Location::Anywhere,
            rack if rack.starts_with('/') => Location::Rack(rack.into()),
            host => Location::Host(host.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Location::Host(name) | Location::Rack(name) => name,
            Location::Anywhere => "*",
        }
    }
}

/// One `ResourceRequest`: how many containers an AM still wants at one location. It replaces the
/// earlier count.
///
/// The ask for [`Location::Anywhere`] holds the total, and the size that is granted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ask {
    pub key: RequestKey,
    pub location: Location,
    pub size: Resources,
    pub count: u32,
    /// False where only the more specific locations of this request will do.
    pub relax_locality: bool,
    /// The node label. Without one, the application's or its queue's default applies.
    pub partition: Option<Arc<str>>,
    /// Asks that differ in this belong to different requests, even if they have the same key.
    pub execution_type: ExecutionType,
}

impl Ask {
    pub fn anywhere(key: RequestKey, size: Resources, count: u32) -> Self {
        Ask {
            key,
            location: Location::Anywhere,
            size,
            count,
            relax_locality: true,
            partition: None,
            execution_type: ExecutionType::Guaranteed,
        }
    }
}
