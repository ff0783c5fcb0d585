//! Salt's languages: its Jinja and YAML, its targets, its states and pillar, and its command-line
//! arguments. It does no I/O: files and functions come through a [`Host`].
//!
//! Start at [`Tree`]. It finds SLS files, renders them (`render`, with `jinja` and [`yaml`]), reads
//! top files (`top`, with [`target`]), and compiles the result to [`states`] or to a [`pillar`].

pub mod arguments;
pub mod data;
mod error;
mod extensions;
mod host;
mod in_memory;
mod jinja;
pub mod pattern;
pub mod pillar;
pub mod python;
mod python_regex;
pub mod regex;
mod render;
pub mod secrets;
mod sls_names;
pub mod states;
pub mod suggest;
pub mod target;
mod top;
mod tree;
pub mod versions;
pub mod yaml;

pub use error::{Error, Errors};
pub use extensions::{Extensions, JinjaKind, Rendering};
pub use host::{Facts, Host, Keywords, TOP_FILE_WARNING};
pub use in_memory::InMemory;
pub use jinja::{
    TEMPLATE_FUNCTIONS, TemplateFunction, TreeView, filter_names, names_left_to_python,
    template_function, test_names, to_json_text,
};
pub use render::{OWN_RENDERERS, renderers_of};
pub use top::Matches;
pub use tree::Tree;
