//! The building blocks of both daemons' web pages. The server renders complete pages, which work
//! without JavaScript; the script only keeps them up to date.

mod assets;
pub mod figures;
mod frame;
pub mod parts;
mod request;

pub use assets::routes;
pub use frame::{Frame, Page};
pub use request::{PageRequest, encode};
