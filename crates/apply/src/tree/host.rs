//! What a template on a minion can reach.

use std::path::PathBuf;
use std::sync::Arc;

use brine_exec::Executor;
use brine_exec::master::fetch;
use brine_fileserver::local;
use brine_messages::v1::FileName;
use brine_module_api::calls::Caller;
use brine_sls::{Extensions, Host, Keywords, TreeView};
use serde_json::Value as Json;

pub struct MinionHost {
    pub executor: Executor,
    pub environments: Vec<String>,
    pub gpg_keydir: PathBuf,
    pub caller: Arc<Caller>,
}

impl Host for MinionHost {
    fn environments(&self) -> Result<Vec<String>, String> {
        Ok(self.environments.clone())
    }

    fn list(&self, saltenv: &str) -> Result<Vec<String>, String> {
        self.list_from(saltenv, "")
    }

    fn list_from(&self, saltenv: &str, prefix: &str) -> Result<Vec<String>, String> {
        fetch::list(self.executor.minion(), saltenv, prefix)
            .map(local::files_of)
            .map_err(|failure| failure.reason)
    }

    /// An SLS or a template is too small to be worth caching.
    fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        let name = FileName { saltenv: format!("{saltenv:.200}"), path: format!("{path:.4096}") };
        fetch::read(self.executor.minion(), &name, local::MAX_READ)
            .map_err(|failure| failure.reason)
    }

    fn find_function(&self, view: &TreeView, name: &str) -> Result<(), String> {
        self.caller.at(view).function(name).map(drop)
    }

    fn call(
        &self,
        view: &TreeView,
        name: &str,
        args: Vec<Json>,
        keywords: Keywords,
    ) -> Result<Json, String> {
        self.caller.at(view).value(name, args, keywords)
    }

    fn extensions(&self) -> Option<&dyn Extensions> {
        Some(&*self.caller)
    }

    fn guard_render(&self, path: &str) -> Box<dyn std::any::Any> {
        Box::new(brine_exec::memory_limit::watch(path))
    }

    fn decrypt(&self, message: &str) -> Result<String, String> {
        brine_pillar::gpg::decrypt(&self.executor, &self.gpg_keydir, message)
    }

    fn log(&self, level: &str, message: &str) {
        if !["debug", "info"].contains(&level) {
            self.executor.say(&format!("{level}: {message}"));
        }
    }
}
