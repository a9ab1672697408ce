//! Hadoop's protocols: their messages, the RPC client and server, and tokens.
//!
//! Nothing here knows about scheduling. The daemons use [`wire`] types at their edges only, and
//! turn them into `spinnery_records` types with `From`, `decode` and [`Typed`].

mod convert;
mod exception;
mod fields;
mod heartbeat;
pub mod rpc;
pub mod security;

pub use convert::{Typed, address, enumeration, field, known};
pub use exception::{Exception, ExceptionClass};
pub use fields::Malformed;
pub use heartbeat::NodeHeartbeat;

/// The Hadoop release whose behaviour Spinnery follows, and which it reports to its peers.
pub const HADOOP_VERSION: &str = "3.5.0";

/// The messages of `proto/`.
pub mod wire {
    mod generated {
        include!(concat!(env!("OUT_DIR"), "/wire/mod.rs"));
    }
    include!(concat!(env!("OUT_DIR"), "/calls.rs"));
}

/// A request message, which knows the method that it calls and the response that it gets.
pub trait Call: protobuf::Message {
    const PROTOCOL: &str;
    const METHOD: &str;
    type Response: protobuf::Message;
}
