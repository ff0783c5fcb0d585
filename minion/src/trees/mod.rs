//! What `brine_sls` needs of a host to compile a tree: its files, and functions for its templates.

mod calls;
pub mod lint;
mod local;
mod memory;
pub mod pillar;
mod served;

pub(crate) use served::{Choice, call, open, outcome};
