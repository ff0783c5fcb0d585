//! The settings for a tree's Python and for Salt's library.

use serde::{Deserialize, Serialize};

use crate::settings::Settings;
use crate::{ConfigError, values};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PythonConfig {
    /// `python`: a path, or a name in `PATH`. `None` is Salt's own, or else `python3`.
    pub interpreter: Option<String>,
    /// `salt_library`: use Salt's library, if the interpreter has it.
    pub uses_library: bool,
}

impl Default for PythonConfig {
    fn default() -> Self {
        Self { interpreter: None, uses_library: true }
    }
}

impl PythonConfig {
    pub(crate) fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        // A map under this key is a formula's own data, for `config.get`.
        let interpreter = settings.take("python", |node| Ok(node.text().map(String::from)))?;
        Ok(Self {
            interpreter: interpreter.flatten(),
            uses_library: settings.take("salt_library", values::boolean)?.unwrap_or(true),
        })
    }
}
