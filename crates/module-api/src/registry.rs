//! The registry, through which every built-in function and state is found by its name.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use brine_exec::spec::{CommandSpec, Returns};
use brine_exec::worker::Assignment;
use brine_exec::{Executor, secrets};
use brine_messages::functions;
use brine_messages::v1::{self, Call, Outcome};
use brine_sls::secrets::calls::{CallSecrets, Signatures, secrets_of};
use brine_sls::{Keywords, TEMPLATE_FUNCTIONS, TemplateFunction, arguments, suggest};

use crate::{Function, Prepared, StateFunction, binder};

/// One of Salt's modules, such as `pkg`: its execution functions and its states.
pub struct Module {
    pub functions: &'static [Function],
    pub states: &'static [StateFunction],
}

/// Everything that Brine has built in.
pub struct Registry {
    pub modules: &'static [Module],
    /// Prepares a job that calls one of the template engine's own functions, such as `match.glob`.
    pub prepare_template_function: fn(&Call) -> Result<Prepared, String>,
    /// Runs a job whose function may not be built in. The flag says that the tree has something
    /// for it.
    look_up_and_run: fn(&Executor, &Call, bool) -> Outcome,
    index: OnceLock<Index>,
}

struct Index {
    functions: HashMap<&'static str, &'static Function>,
    states: HashMap<&'static str, &'static StateFunction>,
    /// The modules in which some state has a `mod_watch`.
    watchers: HashSet<&'static str>,
}

impl Registry {
    pub const fn new(
        modules: &'static [Module],
        prepare_template_function: fn(&Call) -> Result<Prepared, String>,
        look_up_and_run: fn(&Executor, &Call, bool) -> Outcome,
    ) -> Self {
        Self { modules, prepare_template_function, look_up_and_run, index: OnceLock::new() }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let watchers = self.states().filter(|state| state.has_mod_watch);
            Index {
                functions: self.functions().map(|function| (function.name, function)).collect(),
                states: self.states().map(|state| (state.name, state)).collect(),
                watchers: watchers.filter_map(|state| state.name.split('.').next()).collect(),
            }
        })
    }

    pub fn functions(&self) -> impl Iterator<Item = &'static Function> + use<> {
        self.modules.iter().flat_map(|module| module.functions)
    }

    /// The template engine's own functions, without those that a module declares too. A job can
    /// call them like any other.
    pub fn template_functions(&self) -> impl Iterator<Item = &'static TemplateFunction> {
        TEMPLATE_FUNCTIONS.iter().filter(|function| self.function(function.name).is_none())
    }

    /// The name of every function that is built in.
    pub fn function_names(&self) -> impl Iterator<Item = &'static str> {
        let declared = self.functions().map(|function| function.name);
        declared.chain(self.template_functions().map(|function| function.name))
    }

    pub fn states(&self) -> impl Iterator<Item = &'static StateFunction> + use<> {
        self.modules.iter().flat_map(|module| module.states)
    }

    pub fn function(&self, name: &str) -> Option<&'static Function> {
        self.index().functions.get(name).copied()
    }

    pub fn state(&self, name: &str) -> Option<&'static StateFunction> {
        self.index().states.get(name).copied()
    }

    /// Whether any state of this module reacts to `watch`.
    pub fn has_mod_watch(&self, module: &str) -> bool {
        self.index().watchers.contains(module)
    }

    /// Whether any state of this module is built in.
    pub fn has_states(&self, module: &str) -> bool {
        self.states().any(|state| state.name.split('.').next() == Some(module))
    }

    /// Whether the module of this function or state is built in.
    pub fn has_module_of(&self, name: &str) -> bool {
        !siblings(name, self.function_names().chain(self.states().map(|state| state.name)))
            .is_empty()
    }

    /// Whether the function is built in, as a module's or as the template engine's.
    pub fn is_builtin(&self, name: &str) -> bool {
        self.function(name).is_some() || brine_sls::template_function(name).is_some()
    }

    /// Those of the keywords that the built-in function of this name does not take.
    pub fn unknown_keywords(&self, name: &str, keywords: &Keywords) -> Vec<String> {
        let Some(function) = self.function(name).filter(|_| !keywords.is_empty()) else {
            return Vec::new();
        };
        let takes = |key: &String| {
            (function.parameters)().iter().any(|it| it.name == *key || it.takes_others())
        };
        keywords.keys().filter(|key| !takes(key)).cloned().collect()
    }

    /// Binds and checks a job's call, without running it. `module` is what `_modules/` has for the
    /// function. If the function may be anything but built in, a worker must look for it.
    pub fn prepare(&self, call: &Call, module: Option<v1::Module>) -> Prepared {
        let name = &call.function;
        let may_be_python = module.as_ref().is_some_and(|module| module.may_be_python);
        let lacks_keyword =
            || !self.unknown_keywords(name, &arguments::all_untyped(call).1).is_empty();
        let prepared = match (self.prepare_builtin(call), &module) {
            (Prepared::Work(command, _), _) if may_be_python => {
                self.look_up_in_worker(command, call, &module)
            }
            _ if may_be_python => self.look_up_in_worker(Default::default(), call, &module),
            (Prepared::Answer(outcome), _)
                if self.is_builtin(name) && outcome.ran == Some(false) && lacks_keyword() =>
            {
                self.look_up_in_worker(Default::default(), call, &None)
            }
            (builtin, _) if self.is_builtin(name) || !name.contains('.') => builtin,
            (_, Some(program)) if !program.unavailable_reason.is_empty() => self.reject(
                call,
                &format!("'{name}' is not available: {}", program.unavailable_reason),
            ),
            _ => self.look_up_in_worker(Default::default(), call, &module),
        };
        match prepared {
            Prepared::Work(command, work) => {
                Prepared::Work(CommandSpec { call: Some(call.clone()), module, ..command }, work)
            }
            prepared => prepared,
        }
    }

    /// Like [`prepare`](Self::prepare), with no look at anything but what is built in.
    pub fn prepare_builtin(&self, call: &Call) -> Prepared {
        let name = &call.function;
        let prepared = match self.function(name) {
            Some(function) => (function.prepare)(call),
            None if self.is_builtin(name) => (self.prepare_template_function)(call),
            None => Err(format!("'{name}' is not available: {}", self.function_advice(name))),
        };
        prepared.unwrap_or_else(|reason| self.reject(call, &reason))
    }

    fn reject(&self, call: &Call, reason: &str) -> Prepared {
        Prepared::Answer(Outcome::rejected(secrets::blank_rejection(
            &secrets_of(call, self),
            reason,
        )))
    }

    /// `command` has the settings that the built-in function's worker would have.
    fn look_up_in_worker(
        &self,
        command: CommandSpec,
        call: &Call,
        module: &Option<v1::Module>,
    ) -> Prepared {
        let (look_up, call, is_in_tree) = (self.look_up_and_run, call.clone(), module.is_some());
        let work = move |executor: &Executor| look_up(executor, &call, is_in_tree);
        let command = CommandSpec { may_reject: true, ..command };
        match command.returns() {
            Returns::States => Prepared::Work(command, Box::new(work)),
            _ => Prepared::work_for_outcome(command, work),
        }
    }

    /// Prepares the call again in its worker. `None` if the call needs no worker.
    pub fn find_work(&self, call: &Call, program: Option<v1::Module>) -> Option<Assignment> {
        match self.prepare(call, program) {
            Prepared::Work(_, work) => {
                Some(Assignment { work, secrets: self.secrets_to_blank(call) })
            }
            _ => None,
        }
    }

    /// The secrets among a job's arguments that its worker must keep out of the output.
    pub fn secrets_to_blank(&self, call: &Call) -> CallSecrets {
        match self.function(&call.function) {
            Some(function) if function.has_raw_output => CallSecrets::default(),
            _ => secrets_of(call, self),
        }
    }

    /// What to tell a user who has named a function that does not exist.
    pub fn function_advice(&self, name: &str) -> String {
        let names = || self.functions().map(|function| function.name);
        let siblings = siblings(name, names());
        match suggest::closest(name, self.function_names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if siblings.is_empty() => "`brine doc` lists the functions.".into(),
            None => format!("this version has {}.", siblings.join(", ")),
        }
    }

    /// What to tell a user who has named a state that does not exist.
    pub fn state_advice(&self, name: &str) -> String {
        let names = || self.states().map(|state| state.name);
        let siblings = siblings(name, names());
        match suggest::closest(name, names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if siblings.is_empty() => {
                "use cmd.run, or write it in _states/: `brine doc _states` says how".into()
            }
            None => format!("it has {}", siblings.join(", ")),
        }
    }
}

impl Signatures for Registry {
    fn argument_at(&self, function: &str, position: usize) -> Option<&'static str> {
        // The master stores a job before the minion rejects it, so an unknown `cmd.*` function,
        // such as a misspelt one, is read as `cmd.run`. Otherwise its `stdin` would be stored in
        // clear.
        let function = (self.function(function))
            .or_else(|| self.function("cmd.run").filter(|_| functions::runs_a_command(function)))?;
        binder::positional_names((function.parameters)()).nth(position)
    }
}

/// The functions or states among `names` that belong to the module of `name`.
fn siblings<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    names.filter(|other| other.split('.').next() == name.split('.').next()).collect()
}
