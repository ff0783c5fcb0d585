//! The tests' harness: real fleets on loopback, in temporary folders.

mod api;
mod cli;
mod fleet;
mod impostor;
mod jobs;
mod masters;
mod mounts;
mod proxy;
mod rollbacks;
mod states;
mod terminal;

use std::path::PathBuf;

pub use brine_sys::{Process, Signal};
pub use brine_test_kit::*;

pub use api::{Answer, Api, Messages};
pub use cli::{Background, Output};
pub use fleet::{Fleet, MASTER};
pub use impostor::Impostor;
pub use masters::{MASTERS, SLED};
pub use mounts::Mounts;
pub use proxy::Proxy;
pub use rollbacks::copy_folder;
pub use terminal::Terminal;

/// `BRINE_BINARY`, or else the binary that Cargo built beside the running test.
pub fn binary() -> PathBuf {
    std::env::var_os("BRINE_BINARY").map_or_else(|| program("brine-under-test"), PathBuf::from)
}

/// The path of one of this package's binaries, as Cargo built it beside the running test.
pub fn program(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let mut candidates = test.ancestors().map(|dir| dir.join(name));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| panic!("{name} is not built"))
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
