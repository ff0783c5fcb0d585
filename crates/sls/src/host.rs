//! All that rendering knows of the world outside.

use std::any::Any;
use std::sync::Arc;

use brine_messages::MinionId;
use serde_json::Value as Json;

use crate::Tree;
use crate::target::{Nodegroups, Subject};

pub type Keywords = serde_json::Map<String, Json>;

/// The files of one tree, and the functions that its templates may call. Errors are sentences.
pub trait Host: Send + Sync {
    fn environments(&self) -> Result<Vec<String>, String>;

    /// The path of every file.
    fn list(&self, saltenv: &str) -> Result<Vec<String>, String>;

    /// At least those that start with `prefix`. A host whose listing can fail looks no further, so
    /// that a folder which it cannot read fails only the globs that cover it.
    fn list_from(&self, saltenv: &str, _prefix: &str) -> Result<Vec<String>, String> {
        self.list(saltenv)
    }

    fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String>;

    /// The error says what to use instead.
    fn find_function(&self, name: &str) -> Result<(), String>;

    fn call(&self, name: &str, args: Vec<Json>, keywords: Keywords) -> Result<Json, String>;

    /// Takes one armoured PGP message.
    fn decrypt(&self, message: &str) -> Result<String, String>;

    /// For `salt.log.*`, and for warnings about the tree.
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
    /// Its config.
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

/// Files by path, as the environment `base`, and no functions.
pub struct InMemory(pub Vec<(String, Vec<u8>)>);

impl InMemory {
    /// For a minion with no grains, pillar or config.
    pub fn into_tree(self, id: MinionId) -> Tree {
        let [grains, pillar, opts] = [(); 3].map(|()| Keywords::new().into());
        Tree::new(Arc::new(self), Facts { id, grains, pillar, opts, nodegroups: Nodegroups::new() })
    }
}

impl Host for InMemory {
    fn environments(&self) -> Result<Vec<String>, String> {
        Ok(vec!["base".into()])
    }

    fn list(&self, _: &str) -> Result<Vec<String>, String> {
        Ok(self.0.iter().map(|(path, _)| path.clone()).collect())
    }

    fn read(&self, _: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        Ok(self.0.iter().find(|(own, _)| own == path).map(|(_, bytes)| bytes.clone()))
    }

    fn find_function(&self, _: &str) -> Result<(), String> {
        Err("this tree has no host".into())
    }

    fn call(&self, name: &str, _: Vec<Json>, _: Keywords) -> Result<Json, String> {
        self.find_function(name).map(|()| Json::Null)
    }

    fn decrypt(&self, _: &str) -> Result<String, String> {
        Err("this tree has no keys".into())
    }

    fn log(&self, _: &str, _: &str) {}
}
