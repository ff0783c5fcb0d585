//! Salt's languages: its Jinja and YAML, its targets, its states and pillar, and its command-line
//! arguments. It does no I/O: files and functions come through a [`Host`].

pub mod arguments;
pub mod data;
mod error;
mod host;
mod jinja;
pub mod pattern;
pub mod pillar;
pub mod python;
pub mod regex;
mod render;
pub mod secrets;
pub mod states;
pub mod suggest;
pub mod target;
mod top;
mod tree;
pub mod versions;
pub mod yaml;

pub use error::{Error, Errors};
pub use host::{Facts, Host, InMemory, Keywords};
pub use jinja::{filter_names, is_template_function, template_functions, test_names};
pub use top::Matches;
pub use tree::Tree;
