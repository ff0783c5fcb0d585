//! What rendering needs from outside this crate: a [`Host`] for files and functions, and the
//! minion's [`Facts`].

use std::any::Any;

use brine_messages::MinionId;
use serde_json::Value as Json;

use crate::target::{Nodegroups, Subject};
use crate::{Extensions, TreeView};

/// Values by name: keyword arguments, or the variables of a template.
pub type Keywords = serde_json::Map<String, Json>;

/// The level at which [`Host::log`] gets warnings about a top file.
pub const TOP_FILE_WARNING: &str = "top";

/// The files of one tree, and the functions that its templates may call. Each error is a message
/// for the user.
pub trait Host: Send + Sync {
    fn environments(&self) -> Result<Vec<String>, String>;

    /// The path of every file in an environment.
    fn list(&self, saltenv: &str) -> Result<Vec<String>, String>;

    /// The paths that start with `prefix`, and perhaps more. A host whose listing can fail should
    /// list only those, so that an unreadable folder fails only the globs that cover it.
    fn list_from(&self, saltenv: &str, _prefix: &str) -> Result<Vec<String>, String> {
        self.list(saltenv)
    }

    /// A file's contents, or `None` if there is no such file.
    fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String>;

    /// Checks that templates may call a function. The error says what to use instead.
    fn find_function(&self, view: &TreeView, name: &str) -> Result<(), String>;

    /// Runs a function for `salt[name](…)`. The arguments and the result may have
    /// [typed keys](crate::data::key_of).
    fn call(
        &self,
        view: &TreeView,
        name: &str,
        args: Vec<Json>,
        keywords: Keywords,
    ) -> Result<Json, String>;

    /// `None` for a host that has no Python.
    fn extensions(&self) -> Option<&dyn Extensions> {
        None
    }

    /// Decrypts one armoured PGP message, for the `gpg` renderer.
    fn decrypt(&self, message: &str) -> Result<String, String>;

    /// Takes the messages of `salt.log.*`, and those of the level [`TOP_FILE_WARNING`].
    fn log(&self, level: &str, message: &str);

    /// Called before a file is rendered. The result is dropped afterwards, so that the host can
    /// bound the memory that is used in between.
    fn guard_render(&self, _path: &str) -> Box<dyn Any> {
        Box::new(())
    }
}

/// The minion for which a tree is rendered.
#[derive(Clone, Debug)]
pub struct Facts {
    pub id: MinionId,
    pub grains: Json,
    /// With [typed keys](crate::data::key_of).
    pub pillar: Json,
    /// The minion's config.
    pub opts: Json,
    pub nodegroups: Nodegroups,
}

impl Subject for Facts {
    fn id(&self) -> &MinionId {
        &self.id
    }

    fn grains(&self) -> &Json {
        &self.grains
    }

    fn pillar(&self) -> &Json {
        &self.pillar
    }
}
