//! Salt's languages: its YAML, its targets and its command-line arguments. No I/O.

pub mod arguments;
pub mod data;
pub mod pattern;
pub mod python;
pub mod suggest;
pub mod target;
pub mod yaml;
