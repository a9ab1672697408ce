//! Hadoop's wire: messages, both ends of its RPC, SASL and tokens.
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

/// The Hadoop release whose behaviour Spinnery follows, which is what it tells its peers it is.
pub const HADOOP_VERSION: &str = "3.5.0";

/// The messages of `proto/`.
pub mod wire {
    mod generated {
        include!(concat!(env!("OUT_DIR"), "/wire/mod.rs"));
    }
    include!(concat!(env!("OUT_DIR"), "/calls.rs"));
}

/// A request message, which knows the method that it calls and the reply that it gets.
pub trait Call: protobuf::Message {
    const PROTOCOL: &str;
    const METHOD: &str;
    type Reply: protobuf::Message;
}
