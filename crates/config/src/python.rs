//! The settings for a tree's Python and for Salt's library.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::{ConfigError, values};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PythonConfig {
    /// `python`: a path, or a name in `PATH`. `None` is Salt's own, or else `python3`.
    pub interpreter: Option<String>,
    /// `salt_library`: use Salt's library, if the interpreter has it.
    pub uses_library: bool,
    /// `module_dirs` and the like, by key: more folders for that library to load modules from.
    pub library_folders: BTreeMap<String, Vec<String>>,
}

impl Default for PythonConfig {
    fn default() -> Self {
        Self { interpreter: None, uses_library: true, library_folders: BTreeMap::new() }
    }
}

impl PythonConfig {
    pub(crate) fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        // A map under this key is a formula's own data, for `config.get`.
        let interpreter = settings.take("python", |node| Ok(node.text().map(String::from)))?;
        let mut library_folders = BTreeMap::new();
        for key in ["module_dirs", "render_dirs", "states_dirs"] {
            let folders = |node: &_| {
                values::items(node).iter().filter(|it| !it.is_null()).map(values::parsed).collect()
            };
            library_folders
                .extend(settings.take(key, folders)?.map(|folders| (key.into(), folders)));
        }
        Ok(Self {
            library_folders,
            interpreter: interpreter.flatten(),
            uses_library: settings.take("salt_library", values::boolean)?.unwrap_or(true),
        })
    }
}
