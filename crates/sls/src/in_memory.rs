//! A tree whose files are held in memory, for tests and for single files.

use std::sync::Arc;

use brine_messages::MinionId;
use serde_json::Value as Json;

use crate::target::Nodegroups;
use crate::{Facts, Host, Keywords, Tree, TreeView};

/// A host that serves these paths and contents as the environment `base`. It has no functions.
pub struct InMemory(pub Vec<(String, Vec<u8>)>);

impl InMemory {
    /// The tree, for a minion with no grains, pillar or config.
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

    fn find_function(&self, _: &TreeView, _: &str) -> Result<(), String> {
        Err("this tree has no host".into())
    }

    fn call(&self, view: &TreeView, name: &str, _: Vec<Json>, _: Keywords) -> Result<Json, String> {
        self.find_function(view, name).map(|()| Json::Null)
    }

    fn decrypt(&self, _: &str) -> Result<String, String> {
        Err("this tree has no keys".into())
    }

    fn log(&self, _: &str, _: &str) {}
}
