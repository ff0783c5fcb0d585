//! Which files of a tree are its Python, and what each of them provides.
//!
//! That is read from the source, and no Python runs for it. So a master can tell which jobs may
//! need Python, a minion starts none for the others, and lint runs nothing of a tree.

mod scan;

use std::collections::BTreeSet;

use brine_messages::Fingerprint;
use brine_messages::v1::FileEntry;
use serde::{Deserialize, Serialize};

pub use scan::{Definition, definitions, imports};

pub const MODULES: &str = "_modules";
pub const STATES: &str = "_states";
pub const GRAINS: &str = "_grains";
pub const UTILS: &str = "_utils";
pub const RENDERERS: &str = "_renderers";
pub const PILLAR: &str = "_pillar";
pub const FOLDERS: [&str; 6] = [GRAINS, MODULES, PILLAR, RENDERERS, STATES, UTILS];

/// The most files, and the most bytes, in the Python of one environment.
pub const MAX_FILES: usize = 10_000;
pub const MAX_BYTES: u64 = 256 << 20;

/// What a module registers with Jinja.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JinjaKind {
    Filter,
    Test,
    Global,
}

/// A module or a package, and what it may provide. Whether it does is up to its `__virtual__`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PythonFile {
    /// In the tree, such as `_modules/app.py` or `_modules/app/__init__.py`.
    pub path: String,
    /// That of the file or the package.
    pub name: String,
    /// The names under which it may load.
    pub modules: BTreeSet<String>,
    /// Its `__virtual__` may return a name that is not written in the file.
    pub has_other_name: bool,
    /// `None` if it makes or imports functions whose names are not written in the file.
    pub functions: Option<BTreeSet<String>>,
    pub jinja: BTreeSet<(JinjaKind, String)>,
}

impl PythonFile {
    pub fn folder(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// Whether the file seems to have this function, such as `app.deploy`.
    pub fn declares(&self, name: &str) -> bool {
        name.split_once('.').is_some_and(|(module, _)| self.modules.contains(module))
            && self.has_function_of(name)
    }

    /// Like [`declares`](Self::declares), and also true if only running the file can tell.
    pub fn may_have(&self, name: &str) -> bool {
        self.declares(name) || (self.has_other_name && self.has_function_of(name))
    }

    fn has_function_of(&self, name: &str) -> bool {
        let function = name.split_once('.').map_or("", |(_, function)| function);
        self.functions.as_ref().is_none_or(|functions| functions.contains(function))
    }
}

/// The name of the module that Salt's loader would load from this path, if it would.
pub fn module_name(path: &str) -> Option<&str> {
    let (_, file) = path.split_once('/').filter(|(folder, _)| FOLDERS.contains(folder))?;
    let name = file.strip_suffix("/__init__.py").or(file.strip_suffix(".py"))?;
    (!name.contains('/') && !name.starts_with(['_', '.']) && !name.is_empty()).then_some(name)
}

/// Whether a file in one of the [`FOLDERS`] goes to the minion with the Python. Modules may read
/// the files beside them. Programs are fetched one by one, when they are called.
pub fn is_part(entry: &FileEntry) -> bool {
    let path = &entry.path;
    let is_program =
        entry.is_executable && path.matches('/').count() == 1 && !path.ends_with(".py");
    !entry.is_folder && !is_program && !path.ends_with(".pyc")
}

/// A hash of these paths with their files' checksums, which must be in the order of the paths.
pub fn digest<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> String {
    let listed: Vec<u8> =
        files.into_iter().flat_map(|(path, sum)| [path.as_bytes(), b"\0", sum].concat()).collect();
    Fingerprint::of(&listed).hex()[..32].into()
}
