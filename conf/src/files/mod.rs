//! Turns files into keys and values, by the rules of Hadoop's `Configuration` class.

pub(crate) mod properties;
pub(crate) mod renames;
pub(crate) mod substitution;
pub(crate) mod text;
mod write;
pub mod xml;

pub use write::to_xml;
