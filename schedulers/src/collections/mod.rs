//! The data structures that the records are kept in. None of them knows what a queue or a node is.

mod arena;
mod free_index;
mod waiting_line;

pub(crate) use arena::{Arena, Key, SideTable, Table, key};
pub(crate) use free_index::{FreeGroup, FreeIndex, TieBreak};
pub(crate) use waiting_line::WaitingLine;
