//! Decides which provider a name gets.

use brine_exec::master::fetch;
use brine_fileserver::extensions;
use brine_fileserver::python::{MODULES, PILLAR, RENDERERS, STATES};
use brine_python::{Asker, Error, Place, Presence, Request};

use super::{CallSite, Caller, INSTALL_LIBRARY, Kind, Provider, Role, lock};
use crate::InPillar;

const NEEDS_PERMISSION: &str =
    "pillar may call it only with `pillar_allow_cmd: true` in the config";

impl Caller {
    fn may_run_python(&self) -> bool {
        !matches!(self.role, Role::Pillar { allows_commands: false, .. })
    }

    pub(super) fn require_python(&self, name: &str) -> Result<(), String> {
        self.may_run_python()
            .then_some(())
            .ok_or_else(|| format!("`{name}` is Python, and {NEEDS_PERMISSION}"))
    }

    fn is_pillar(&self) -> bool {
        matches!(self.role, Role::Pillar { .. } | Role::Lint { is_pillar: true })
    }

    /// Whether the source of a file in this folder of the tree has the function.
    pub fn tree_declares(&self, folder: &str, name: &str) -> bool {
        self.python.files_in(folder).any(|file| file.declares(name))
    }

    /// Whether Salt's library is installed, and its source has the function with these arguments.
    pub fn library_declares(&self, folder: &str, name: &str, arguments: &[String]) -> bool {
        self.ask_library(&Request::LibraryDeclares { folder, name, arguments })
    }

    pub(super) fn ask_library(&self, question: &Request) -> bool {
        let on_callback = &|_| Err(Error::rejected("no module is at work"));
        let asker = Asker { view: None, is_secret: false, time_limit: None, on_callback };
        self.may_run_python()
            && self.python.has_library()
            && self.python.ask(asker, question).is_ok_and(|reply| reply.value == true)
    }

    /// The path of the program in `folder` for a module. The error says why it cannot be run.
    pub fn program(&self, folder: &str, module: &str) -> Result<Option<String>, String> {
        let prefix = format!("{folder}/{module}");
        let mut listings = lock(&self.programs);
        if !listings.contains_key(&prefix) {
            let entries = fetch::list(self.executor.minion(), "base", &prefix);
            listings.insert(prefix.clone(), entries.map_err(|failure| failure.reason)?);
        }
        match extensions::program_of(&format!("{folder}/"), module, &listings[&prefix]) {
            Some(program) if !program.unavailable_reason.is_empty() => {
                Err(program.unavailable_reason)
            }
            Some(_) if !self.may_run_python() => Err(NEEDS_PERMISSION.into()),
            program => Ok(program.map(|program| program.path)),
        }
    }

    /// Whether any state of this module reacts to `watch`.
    pub fn has_mod_watch(&self, module: &str) -> bool {
        let name = format!("{module}.mod_watch");
        if self.registry.has_mod_watch(module) || self.tree_declares(STATES, &name) {
            return true;
        }
        !self.registry.has_states(module)
            && (self.program(STATES, module).is_ok_and(|it| it.is_some())
                || self.library_declares(STATES, &name, &[]))
    }

    /// `advice` on a name that nothing has, and where else it might come from.
    pub fn advice_on_missing(&self, name: &str, advice: String) -> String {
        let other = match self.may_run_python() {
            false => "Without `pillar_allow_cmd: true`, Salt's library is not searched.",
            true if self.python.has_library()
                && (!name.contains('.') || self.registry.has_module_of(name)) =>
            {
                return advice;
            }
            true if self.python.has_library() => {
                "Salt's library lacks it too, unless a `saltext` package that is not installed has it."
            }
            true if !self.python.uses_library() => {
                "With `salt_library: false`, Salt's library is not searched."
            }
            true => INSTALL_LIBRARY,
        };
        let stop = if advice.ends_with(['.', '?']) { "" } else { "." };
        format!("{advice}{stop} {other}")
    }

    fn note_missing(&self, kind: Kind, name: &str, advice: &str) {
        lock(&self.missing).insert((kind, name.into()), advice.into());
    }

    pub(super) fn remember(
        &self,
        kind: Kind,
        name: &str,
        find: impl FnOnce() -> Result<Provider, String>,
    ) -> Result<Provider, String> {
        let key = (kind, name.to_owned());
        if let Some(provider) = lock(&self.found).get(&key) {
            return Ok(provider.clone());
        }
        find().inspect(|provider| drop(lock(&self.found).insert(key, provider.clone())))
    }
}

impl CallSite<'_> {
    fn probe(&self, folder: &str, name: &str, place: Place) -> Result<Presence, String> {
        let reply = self.ask(&Request::Find { folder, name, place }).map_err(|it| it.reason)?;
        serde_json::from_value(reply.value).map_err(|error| error.to_string())
    }

    /// Loads the tree's modules that may have the function.
    pub fn in_tree(&self, folder: &str, name: &str) -> Presence {
        let caller = self.caller;
        if !caller.python.files_in(folder).any(|file| file.may_have(name)) {
            return Presence::Missing;
        }
        let probed = match caller.role {
            Role::Lint { .. } if caller.tree_declares(folder, name) => Ok(Presence::Available),
            Role::Lint { .. } => Ok(Presence::Missing),
            _ if caller.may_run_python() => self.probe(folder, name, Place::Tree),
            _ => Err(format!("it is in the Python of {folder}/, and {NEEDS_PERMISSION}")),
        };
        // A module that is not known to have the function must not cost its callers anything.
        probed.unwrap_or_else(|reason| match caller.tree_declares(folder, name) {
            true => Presence::Broken(reason),
            false => Presence::Missing,
        })
    }

    pub fn in_library(&self, folder: &str, name: &str) -> Presence {
        match self.caller.role {
            _ if !self.caller.library_declares(folder, name, &[]) => Presence::Missing,
            Role::Lint { .. } => Presence::Available,
            _ => self.probe(folder, name, Place::Library).unwrap_or_else(Presence::Broken),
        }
    }

    /// Looks in the tree, then asks `own`, and then looks in the library. A module of the tree that
    /// declines to load leaves the name to the others. One that is broken does not, since the tree
    /// has not asked for what they do. `None` if nothing has the name.
    pub fn search(
        &self,
        folder: &str,
        name: &str,
        own: impl FnOnce() -> Result<Option<Provider>, String>,
    ) -> Result<Option<Provider>, String> {
        let declined = match self.in_tree(folder, name) {
            Presence::Available => return Ok(Some(Provider::Tree)),
            Presence::Broken(reason) => return Err(reason),
            Presence::Unavailable(reason) => Some(reason),
            Presence::Missing => None,
        };
        if let Some(provider) = own()? {
            return Ok(Some(provider));
        }
        match self.in_library(folder, name) {
            Presence::Available => Ok(Some(Provider::Library)),
            Presence::Missing => declined.map_or(Ok(None), Err),
            Presence::Unavailable(reason) | Presence::Broken(reason) => {
                Err(declined.unwrap_or(reason))
            }
        }
    }

    /// Brine's own function of this name, or else the tree's program for it.
    pub(super) fn own_function(&self, name: &str) -> Result<Option<Provider>, String> {
        let caller = self.caller;
        if brine_sls::template_function(name).is_some() {
            return Ok(Some(Provider::Builtin));
        }
        match caller.registry.function(name).map(|function| function.in_pillar) {
            Some(InPillar::Never) if caller.is_pillar() => {
                Err("pillar is rendered on the master, where this function has no place".into())
            }
            Some(InPillar::IfCommandsAllowed) if !caller.may_run_python() => {
                Err(NEEDS_PERMISSION.into())
            }
            Some(_) => Ok(Some(Provider::Builtin)),
            None => match name.split_once('.') {
                Some((module, _)) => Ok(caller.program(MODULES, module)?.map(Provider::Program)),
                None => Ok(None),
            },
        }
    }

    pub(super) fn function_for_job(&self, name: &str) -> Result<Provider, String> {
        let caller = self.caller;
        caller.remember(Kind::Function, name, || {
            let found = self.search(MODULES, name, || self.own_function(name))?;
            found.ok_or_else(|| {
                caller.advice_on_missing(name, caller.registry.function_advice(name))
            })
        })
    }

    /// The provider of a function that a template or a state calls. The error says why there is
    /// none, or what the user may have meant.
    pub fn function(&self, name: &str) -> Result<Provider, String> {
        let is_job_only = self.caller.registry.function(name).is_some_and(|it| it.is_job_only);
        match self.function_for_job(name)? {
            Provider::Builtin if is_job_only => Err("it can only be a job of its own".into()),
            provider => Ok(provider),
        }
    }

    /// Like [`function`](Self::function), before a run. A module that does not load yet counts,
    /// since an earlier state may install what it needs.
    pub fn declared_function(&self, name: &str) -> Result<Provider, String> {
        let caller = self.caller;
        if caller.tree_declares(MODULES, name) {
            return Ok(Provider::Tree);
        }
        let may_be_elsewhere = || {
            self.in_tree(MODULES, name) == Presence::Missing && self.own_function(name) == Ok(None)
        };
        match may_be_elsewhere() && caller.library_declares(MODULES, name, &[]) {
            true => Ok(Provider::Library),
            false => self
                .function(name)
                .inspect_err(|advice| caller.note_missing(Kind::Function, name, advice)),
        }
    }

    /// The provider of a state, before a run. As for
    /// [`declared_function`](Self::declared_function), a module need not load yet. One that is
    /// broken fails only its own states, when their turn comes.
    pub fn state(&self, name: &str) -> Result<Provider, String> {
        let caller = self.caller;
        caller
            .remember(Kind::State, name, || {
                let is_builtin = caller.registry.state(name).is_some();
                if (!is_builtin && caller.tree_declares(STATES, name))
                    || matches!(
                        self.in_tree(STATES, name),
                        Presence::Available | Presence::Broken(_)
                    )
                {
                    return Ok(Provider::Tree);
                }
                if is_builtin {
                    return Ok(Provider::Builtin);
                }
                match caller.program(STATES, name.split('.').next().unwrap_or_default())? {
                    Some(path) => Ok(Provider::Program(path)),
                    None if caller.library_declares(STATES, name, &[]) => Ok(Provider::Library),
                    None => Err(caller.advice_on_missing(name, caller.registry.state_advice(name))),
                }
            })
            .inspect_err(|advice| caller.note_missing(Kind::State, name, advice))
    }

    /// The provider of any renderer that the template engine lacks or that the tree replaces.
    /// [`Provider::Builtin`] is the Python host's own `py`.
    pub fn renderer(&self, name: &str) -> Result<Option<Provider>, String> {
        let own = || match name {
            "py" if !self.caller.may_run_python() => {
                Err(format!("this file is Python, and {NEEDS_PERMISSION}"))
            }
            "py" => Ok(Some(Provider::Builtin)),
            _ => Ok(None),
        };
        let found = self.search(RENDERERS, &format!("{name}.render"), own)?;
        found
            .map(|provider| self.caller.remember(Kind::Renderer, name, || Ok(provider)))
            .transpose()
    }

    pub fn ext_pillar(&self, name: &str) -> Result<Provider, String> {
        let found = self.search(PILLAR, &format!("{name}.ext_pillar"), || Ok(None))?;
        let advice = || format!("there is no _pillar/{name}.py in the file_roots of `base`");
        found.ok_or_else(|| self.caller.advice_on_missing(name, advice()))
    }
}

impl Provider {
    /// Where Python has it, if Python does.
    pub fn place(&self) -> Option<Place> {
        match self {
            Self::Tree => Some(Place::Tree),
            Self::Library => Some(Place::Library),
            Self::Builtin | Self::Program(_) => None,
        }
    }
}
