//! What a tree's Python and Salt's library add to rendering: functions, renderers and filters.

use serde_json::Value as Json;

use crate::{Keywords, TreeView};

/// A filter, a test or a global function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JinjaKind {
    Filter,
    Test,
    Global,
}

/// One step of a file's pipeline of renderers.
pub struct Rendering<'a> {
    pub renderer: &'a str,
    /// What follows the renderer's name in the `#!` line.
    pub arguments: &'a str,
    /// The result of the step before: a string for text, and anything else for data.
    pub input: Json,
    /// The file's own text.
    pub source: &'a str,
    pub path: &'a str,
    /// The file's SLS name. Empty for any other file.
    pub sls: &'a str,
    pub variables: &'a Keywords,
}

/// All data here has [typed keys](crate::data::key_of). Each error is a message for the user.
pub trait Extensions {
    /// Whether the tree has a function in place of this one of the template engine's.
    fn overrides_function(&self, view: &TreeView, name: &str) -> bool;

    fn overrides_renderer(&self, view: &TreeView, name: &str) -> bool;

    /// The result is text if it is a string. `None` if there is no such renderer.
    fn render(&self, view: &TreeView, rendering: Rendering) -> Result<Option<Json>, String>;

    /// What the tree's modules register. These replace any of Brine's with the same name.
    fn jinja_names(&self) -> Vec<(JinjaKind, String)>;

    /// `None` if there is no such filter, test or function.
    fn call_jinja(
        &self,
        view: &TreeView,
        what: (JinjaKind, &str),
        args: Vec<Json>,
        keywords: Keywords,
    ) -> Result<Option<Json>, String>;
}
