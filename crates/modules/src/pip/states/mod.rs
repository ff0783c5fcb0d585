//! The `pip` states, and the parts of them that `virtualenv.managed` uses too.

pub mod arguments;
mod changes;
pub mod installation;
mod packages;

pub use packages::{Installed, Removed};
