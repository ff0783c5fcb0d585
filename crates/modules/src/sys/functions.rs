//! The `sys` functions, which describe the functions that this minion has.

use std::collections::BTreeMap;

use brine_apply::tree::{self, Choice};
use brine_exec::Executor;
use brine_fileserver::python::MODULES;
use brine_module_api::types::VarArgs;
use brine_module_api::{Prepared, in_worker, reference};
use brine_python::Request;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::REGISTRY;

#[derive(Deserialize, JsonSchema)]
pub struct Names {
    /// The functions to include, as positional arguments: names of functions or of modules, or
    /// globs. Default: all.
    #[serde(default)]
    names: VarArgs,
}

/// The modules that `names` may select from. Empty if that is any.
fn modules_of(names: &[String]) -> Vec<String> {
    let module = |name: &String| {
        name.split('.').next().filter(|module| !module.contains(['*', '?', '['])).map(String::from)
    };
    names.iter().map(module).collect::<Option<_>>().unwrap_or_default()
}

/// The descriptions of the selected functions. What cannot be loaded is named on the run's stderr.
fn describe(executor: &Executor, names: &[String]) -> BTreeMap<String, Json> {
    let builtin = reference::functions::manual(&REGISTRY, names);
    let mut all =
        BTreeMap::from_iter(builtin.into_iter().map(|(name, text)| (name.into(), text.into())));
    let opened = match tree::open_leniently(&REGISTRY, executor, Choice::default()) {
        Ok(opened) => opened,
        Err(failure) => {
            executor.say(&format!("warning: only the built-in functions are listed. {failure}"));
            return all;
        }
    };
    let view = opened.tree.view(opened.saltenv.as_deref().unwrap_or("base"));
    let ask = |request| match opened.caller.at(&view).ask(&request) {
        Ok(reply) => reply.value.as_object().cloned().unwrap_or_default(),
        Err(error) => {
            executor.say(&format!("warning: {}", error.reason));
            Default::default()
        }
    };
    let modules = modules_of(names);
    let is_answered = !names.is_empty() && names.iter().all(|name| REGISTRY.is_builtin(name));
    if !is_answered && opened.caller.python.has_library() {
        for (name, text) in ask(Request::DescribeLibrary { modules: &modules }) {
            all.entry(name).or_insert(text);
        }
    }
    let files = Vec::from_iter(opened.caller.python.files_in(MODULES));
    for file in files.into_iter().rev() {
        if modules.is_empty()
            || file.has_other_name
            || modules.iter().any(|it| file.modules.contains(it))
        {
            all.extend(ask(Request::DescribeFile { name: &file.path }));
        }
    }
    all.retain(|name, _| reference::is_selected(names, name));
    all
}

pub fn doc(Names { names }: Names) -> Result<Prepared, String> {
    in_worker(move |executor| Ok(Json::from_iter(describe(executor, &names.0))))
}

pub fn list_functions(Names { names }: Names) -> Result<Prepared, String> {
    in_worker(move |executor| Ok(describe(executor, &names.0).into_keys().collect()))
}
