//! What both daemons' pages are made of. The server writes whole pages, which work without their
//! script; that only keeps them up to date.

mod assets;
pub mod figures;
mod frame;
pub mod parts;
mod request;

pub use assets::routes;
pub use frame::{Frame, Page};
pub use request::{PageRequest, encode};
