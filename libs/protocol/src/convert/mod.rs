//! Conversions between wire messages and `spinnery_records` types.

mod containers;
mod enums;
mod ids;
mod launch;
mod logs;
mod resources;

use protobuf::{Enum, EnumOrUnknown, MessageField};
use spinnery_records::ResourceTypes;

use crate::{Exception, ExceptionClass};
pub use ids::address;

/// A message that holds amounts, and so needs the cluster's resource types to be converted.
pub trait Typed<Record>: Sized {
    fn encode(record: &Record, types: &ResourceTypes) -> Self;
    fn decode(&self, types: &ResourceTypes) -> Result<Record, Exception>;
}

/// A message field that is present.
pub fn field<M>(value: impl Into<M>) -> MessageField<M> {
    MessageField::some(value.into())
}

/// An enum field that is present.
pub fn enumeration<E: Enum>(value: impl Into<E>) -> Option<EnumOrUnknown<E>> {
    Some(EnumOrUnknown::new(value.into()))
}

/// The value of an enum field that must be present. The generated getters would pass an absent
/// or unknown value off as the default.
pub fn known<E: Enum>(value: Option<EnumOrUnknown<E>>) -> Result<E, Exception> {
    let refuse = |what| ExceptionClass::YARN.with(format_args!("The {} is {what}", E::NAME));
    value.ok_or_else(|| refuse("missing"))?.enum_value().map_err(|_| refuse("not a known one"))
}
