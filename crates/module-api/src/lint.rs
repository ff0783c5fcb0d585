//! What a declaration tells `brine lint`, which checks a tree without running anything on a host.

/// What a template gets from a function under lint.
#[derive(Clone, Copy)]
pub enum InLint {
    /// A made-up result of the right type, as JSON. Most functions give empty text.
    StandIn(&'static str),
    /// The real result, since the function only computes it from its arguments.
    Called,
    /// The paths of the tree's files.
    TreeFiles,
    /// The paths of the tree's folders.
    TreeFolders,
}

impl InLint {
    pub const TEXT: Self = Self::StandIn(r#""""#);
    pub const FALSE: Self = Self::StandIn("false");
    pub const MAP: Self = Self::StandIn("{}");
}

/// How a state uses the tree and the pillar, where that differs from most states.
#[derive(Clone, Copy)]
pub struct StateInputs {
    pub source: Source,
    /// The state renders its text as Jinja unless `template` says otherwise.
    pub is_template_by_default: bool,
    /// The arguments whose values are keys that the pillar must have.
    pub pillar_keys: &'static [&'static str],
    /// The state fails whenever it runs. Formulas declare one for minions that they do not support.
    pub always_fails: bool,
}

impl StateInputs {
    pub const USUAL: Self = Self {
        source: Source::File,
        is_template_by_default: false,
        pillar_keys: &["contents_pillar", "dataset_pillar"],
        always_fails: false,
    };
}

/// What a state's `source` argument names.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    File,
    Folder,
    /// A file. Without `source`, the first word of the state's name is that file.
    FileOrName,
}
