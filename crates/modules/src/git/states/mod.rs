//! The states of `git`.

mod config;
mod latest;

pub use config::{ConfigSet, ConfigUnset};
pub use latest::Latest;
