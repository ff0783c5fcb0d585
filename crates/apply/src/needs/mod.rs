//! Sorts what a tree uses by what serves it, for `brine lint` and `state.lint`. That tells an
//! operator whether a host needs Python, and whether it still needs Salt.

mod of_minion;
mod sources;

use std::collections::{BTreeMap, BTreeSet};

use brine_fileserver::python::{self, GRAINS, MODULES, PILLAR, RENDERERS, STATES, UTILS};
use brine_module_api::calls::{CallSite, Kind, Provider};
use brine_module_api::state::task::Task;
use brine_python::Request;

pub use of_minion::of_minion;

/// Each item is a kind and a name, such as `state ufw.allowed`.
#[derive(Default)]
pub struct Needs {
    /// Brine has it, or it is a program of the tree's.
    pub native: BTreeSet<String>,
    /// It is in the tree's Python.
    pub python: BTreeSet<String>,
    /// The packages that this Python imports, beyond the standard library and `salt`.
    pub packages: BTreeSet<String>,
    pub library: BTreeSet<String>,
    /// Nothing has it. Each comes with the reason, or with advice.
    pub unserved: BTreeMap<String, String>,
}

impl Needs {
    pub fn extend(&mut self, other: Self) {
        self.native.extend(other.native);
        self.python.extend(other.python);
        self.packages.extend(other.packages);
        self.library.extend(other.library);
        self.unserved.extend(other.unserved);
    }
}

/// Collects [`Needs`]. It reads sources as text, and so sees every branch.
pub struct Survey<'a> {
    site: CallSite<'a>,
    needs: Needs,
    seen: BTreeSet<(Kind, String)>,
    /// The tree's Python files that have been read, by path.
    read: BTreeSet<String>,
    /// What those import, each with the path of one that does.
    imports: BTreeMap<String, String>,
}

impl<'a> Survey<'a> {
    pub fn new(site: CallSite<'a>) -> Self {
        Self {
            site,
            needs: Needs::default(),
            seen: BTreeSet::new(),
            read: BTreeSet::new(),
            imports: BTreeMap::new(),
        }
    }

    fn add(
        &mut self,
        kind: Kind,
        name: &str,
        find: impl FnOnce(CallSite) -> Result<Provider, String>,
    ) {
        if !self.seen.insert((kind, name.into())) {
            return;
        }
        let item = format!("{kind} {name}");
        match find(self.site) {
            Ok(Provider::Tree) => {
                self.needs.python.insert(item);
                self.add_files_with(kind, name);
            }
            Ok(Provider::Builtin) if kind == Kind::Renderer => _ = self.needs.python.insert(item),
            Ok(Provider::Builtin | Provider::Program(_)) => _ = self.needs.native.insert(item),
            Ok(Provider::Library) => _ = self.needs.library.insert(item),
            Err(reason) => _ = self.needs.unserved.insert(item, reason),
        }
    }

    pub fn add_task(&mut self, task: &Task) {
        let function = format!("{}.{}", task.chunk.module, task.chunk.function);
        match &task.lacking {
            Some(lacking) => {
                _ = self.needs.library.insert(format!("state {function} with {lacking}"))
            }
            None => self.add(Kind::State, &function, |site| site.state(&function)),
        }
        if task.chunk.data.get("template").is_some_and(|engine| engine == "py") {
            self.needs.python.insert("template: py".into());
        }
        let of_state = task.state.iter().flat_map(|state| state.calls()).map(|call| call.function);
        for name in task.common.calls().chain(of_state) {
            self.add_function(name);
        }
    }

    fn add_function(&mut self, name: &str) {
        self.add(Kind::Function, name, |site| site.declared_function(name));
    }

    /// Adds all that an SLS may use, whichever way its template goes.
    pub fn add_sls(&mut self, path: &str, text: &str) {
        let renderers = brine_sls::renderers_of(text);
        for name in renderers.iter().filter(|name| !brine_sls::OWN_RENDERERS.contains(name)) {
            self.add(Kind::Renderer, name, |site| {
                site.renderer(name)?.ok_or_else(|| {
                    site.caller.advice_on_missing(name, "there is none in _renderers/".into())
                })
            });
        }
        if renderers.contains(&"py") {
            return self.add_python(path, text);
        }
        if renderers.iter().any(|name| name.contains("jinja")) {
            self.add_template(text);
        }
    }

    /// Adds the states that an SLS names in any branch, and their arguments that only Salt has.
    pub fn add_states_in(&mut self, text: &str) {
        if !brine_sls::renderers_of(text).contains(&"yaml") {
            return;
        }
        let caller = self.site.caller;
        for (name, arguments) in sources::states(text) {
            self.add(Kind::State, &name, |site| site.state(&name));
            let unsupported =
                caller.registry.state(&name).map_or(&[][..], |state| state.unsupported);
            for argument in arguments.into_iter().filter(|it| unsupported.contains(it)) {
                self.add(Kind::State, &format!("{name} with {argument}"), |_| {
                    let advice =
                        || caller.advice_on_missing(&name, "Brine lacks this argument".into());
                    caller
                        .library_declares(STATES, &name, &[])
                        .then_some(Provider::Library)
                        .ok_or_else(advice)
                });
            }
        }
    }

    pub fn add_template(&mut self, text: &str) {
        for name in sources::names_in("salt", text) {
            self.add_function(name);
        }
        for (kind, name) in brine_sls::names_left_to_python(text) {
            self.add(kind.into(), &name, |site| {
                let missing = || {
                    site.caller
                        .advice_on_missing(&name, "no module of the tree registers it".into())
                };
                site.caller.jinja_provider(kind, &name).ok_or_else(missing)
            });
        }
    }

    pub fn add_python(&mut self, path: &str, source: &str) {
        for name in sources::names_in("__salt__", source) {
            // A module, unlike a template, may call a function that applies states.
            match self.site.caller.registry.function(name) {
                Some(function) if function.is_job_only => {}
                _ => self.add_function(name),
            }
        }
        for name in sources::names_in("__states__", source) {
            self.add(Kind::State, name, |site| site.state(name));
        }
        let utils = sources::names_in("__utils__", source).into_iter();
        let of_salt = utils.filter(|name| !self.site.caller.tree_declares(UTILS, name));
        let of_salt: Vec<String> = of_salt.map(|name| format!("salt.utils.{name}")).collect();
        for name in python::imports(source).into_iter().chain(of_salt) {
            self.imports.entry(name).or_insert_with(|| path.into());
        }
    }

    /// Reads the tree's modules for which `is_wanted` holds, with all parts of a package.
    pub fn add_files(&mut self, is_wanted: impl Fn(&python::PythonFile) -> bool) {
        for (bundle, file) in self.site.caller.python.files().filter(|(_, file)| is_wanted(file)) {
            if [GRAINS, PILLAR].contains(&file.folder()) {
                self.needs.python.insert(file.path.clone());
            }
            let prefix = file.path.strip_suffix("__init__.py").unwrap_or(&file.path);
            for path in
                bundle.checksums.keys().filter(|it| it.starts_with(prefix) && it.ends_with(".py"))
            {
                if self.read.insert(path.clone()) {
                    self.add_python(path, &bundle.source(path));
                }
            }
        }
    }

    fn add_files_with(&mut self, kind: Kind, name: &str) {
        let (folder, function) = match kind {
            Kind::Function => (MODULES, name.into()),
            Kind::State => (STATES, name.into()),
            Kind::Renderer => (RENDERERS, format!("{name}.render")),
            Kind::ExtPillar => (PILLAR, format!("{name}.ext_pillar")),
            _ => return self.add_files(|file| file.jinja.iter().any(|(_, own)| own == name)),
        };
        self.add_files(|file| file.folder() == folder && file.may_have(&function));
    }

    pub fn finish(mut self) -> Needs {
        for ((kind, name), provider) in self.site.caller.found() {
            self.add(kind, &name, |_| Ok(provider));
        }
        for ((kind, name), advice) in self.site.caller.missing() {
            self.add(kind, &name, |_| Err(advice));
        }
        if !self.needs.python.is_empty() {
            self.add_files(|file| file.folder() == UTILS);
        }
        self.add_imports();
        self.needs
    }

    fn add_imports(&mut self) {
        let python = &self.site.caller.python;
        let is_of_tree = |name: &str| {
            python.files().any(|(_, file)| Some(&*file.name) == name.split('.').next())
        };
        let names = Vec::from_iter(
            self.imports
                .keys()
                .map(String::as_str)
                .filter(|name| name.starts_with("salt.") || !is_of_tree(name)),
        );
        if names.is_empty() {
            return;
        }
        let origins = match self.site.ask(&Request::ClassifyImports { names }) {
            Ok(reply) => reply.value.as_object().cloned().unwrap_or_default(),
            Err(error) => {
                self.needs.unserved.insert("the tree's Python".into(), error.reason);
                return;
            }
        };
        for (name, origin) in origins {
            match origin.as_str() {
                Some("library") => {
                    self.needs.library.insert(format!("import {name} in {}", self.imports[&name]))
                }
                Some("package") => {
                    self.needs.packages.insert(name.split('.').next().unwrap_or_default().into())
                }
                _ => false,
            };
        }
    }
}
