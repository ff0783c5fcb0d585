//! Finds why a state that is built in should be left to Salt's library instead.

use std::collections::{HashMap, HashSet};

use brine_fileserver::python::MODULES;
use brine_module_api::StateFunction;
use brine_module_api::calls::{CallSite, Provider};
use brine_sls::states::Chunk;
use serde_json::Value as Json;

/// The values of `template` and the kinds of URL that only Salt has.
const TEMPLATE_ENGINES: [&str; 4] = ["mako", "genshi", "cheetah", "wempy"];
const URLS: [&str; 3] = ["ftp://", "s3://", "swift://"];

/// What the other states of a run mean for this choice.
pub struct Surroundings {
    /// The files for which `file.accumulated` gathers text. Only Salt's states can get at that.
    accumulated: HashSet<String>,
    /// For each module of states, a function of the same module that the tree replaces.
    overridden: HashMap<String, Option<&'static str>>,
}

impl Surroundings {
    pub fn of<'a>(site: CallSite, chunks: impl Iterator<Item = &'a Chunk>) -> Self {
        let mut surroundings = Self { accumulated: HashSet::new(), overridden: HashMap::new() };
        for chunk in chunks {
            if chunk.module == "file" && chunk.function == "accumulated" {
                surroundings
                    .accumulated
                    .extend(chunk.data.get("filename").map(brine_sls::python::text));
            }
            if !surroundings.overridden.contains_key(&chunk.module) {
                surroundings
                    .overridden
                    .insert(chunk.module.clone(), overridden_function(site, &chunk.module));
            }
        }
        surroundings
    }

    /// Salt's states call the functions of their module by name, and so get the tree's. Brine's
    /// states call none by name.
    pub fn overridden_function(&self, chunk: &Chunk) -> Option<&'static str> {
        *self.overridden.get(&chunk.module)?
    }

    /// Names what the chunk asks for, if that is a value which only Salt's state takes.
    pub fn lacking(&self, chunk: &Chunk, declaration: &StateFunction) -> Option<String> {
        let takes = |name: &str| declaration.parameters().iter().any(|it| it.name == name);
        let engine = chunk.data.get("template").and_then(Json::as_str);
        if let Some(engine) = engine.filter(|it| TEMPLATE_ENGINES.contains(it) && takes("template"))
        {
            return Some(format!("template: {engine}"));
        }
        let source = chunk.data.get("source").filter(|_| takes("source"));
        let sources =
            source.into_iter().chain(source.and_then(Json::as_array).into_iter().flatten());
        let mut urls =
            sources.filter_map(|it| it.as_str().or_else(|| Some(it.as_object()?.keys().next()?)));
        if let Some(kind) = urls.find_map(|url| URLS.iter().find(|kind| url.starts_with(**kind))) {
            return Some(format!("a source at {kind}"));
        }
        if takes("template") && chunk.module == "file" && self.accumulated.contains(&chunk.name) {
            return Some("file.accumulated".into());
        }
        (declaration.lacks)(&chunk.data)
    }
}

fn overridden_function(site: CallSite, module: &str) -> Option<&'static str> {
    let caller = site.caller;
    caller.python.files_in(MODULES).find(|file| file.modules.contains(module))?;
    let mut names = caller.registry.functions().map(|function| function.name);
    names.find(|name| {
        name.split('.').next() == Some(module)
            && caller.tree_declares(MODULES, name)
            && site.function(name) == Ok(Provider::Tree)
    })
}
