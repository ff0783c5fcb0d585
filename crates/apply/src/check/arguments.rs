//! Sorts a state's arguments into those that every state takes, its own, and the rest, and fills
//! the structs of the first two.

use brine_module_api::arguments::is_true;
use brine_module_api::binder::{self, Parameter};
use brine_module_api::state::common::{CONDITION_OPTIONS, Common};
use brine_module_api::state::plan::State;
use brine_module_api::{StateFunction, Unknown};
use brine_sls::states::Chunk;
use brine_sls::{Error, Keywords, data, suggest};
use serde_json::Value as Json;

use super::findings::Findings;

/// The keys under which a chunk has its module and its function.
const FUNCTION_KEYS: &[&str] = &["state", "fun"];
/// Arguments that no state sees. The compiler has dealt with most. The others change no result:
/// states run one at a time.
const HANDLED: &[&str] = &[
    "order",
    "name_order",
    "use",
    "use_in",
    "parallel",
    "aggregate",
    "require",
    "require_any",
    "require_in",
    "watch",
    "watch_any",
    "watch_in",
    "prereq",
    "prereq_in",
    "onfail",
    "onfail_any",
    "onfail_all",
    "onfail_in",
    "onchanges",
    "onchanges_any",
    "onchanges_in",
    "listen",
    "listen_in",
];
/// Arguments that Salt has for every state, and Brine for none.
const UNSUPPORTED: &[&str] = &["provider", "runas_password", "onfail_stop"];

/// Reads the arguments of one chunk, and notes what is wrong with them.
pub struct Reader<'a> {
    pub chunk: &'a Chunk,
    /// For example `file.managed`.
    function: &'a str,
    /// The state's own parameters. A program of `_states/` declares none.
    parameters: &'static [Parameter],
    /// The state has `no_log`.
    pub is_secret: bool,
    /// The arguments that the state does not know, as variables for its template.
    pub variables: Keywords,
    /// The arguments that Salt's state has, and that are errors here.
    pub unsupported: Vec<String>,
    /// The unknown arguments that are errors. Some version of Salt may have them.
    pub refused: Vec<String>,
    pub findings: Findings,
}

fn has_slot(value: &Json) -> bool {
    match value {
        Json::String(text) => text.starts_with("__slot__:"),
        Json::Array(items) => items.iter().any(has_slot),
        Json::Object(entries) => entries.values().any(has_slot),
        _ => false,
    }
}

fn find<'a>(parameters: &'a [Parameter], name: &str) -> Option<&'a Parameter> {
    parameters.iter().find(|parameter| parameter.name == name)
}

/// As in Salt, a null argument is one that was not given.
fn bind(bound: &mut Keywords, parameter: &Parameter, value: Json) {
    if !value.is_null() {
        bound.insert(parameter.name.clone(), parameter.adapt(value));
    }
}

/// If Brine supports this argument of Salt's only as true or only as false, that value.
fn fixed_value(declaration: &StateFunction, name: &str) -> Option<bool> {
    let own = declaration.fixed_arguments().find(|(fixed, _)| *fixed == name);
    own.map(|(_, value)| value).or(UNSUPPORTED.contains(&name).then_some(false))
}

/// Whether it is no mistake to give an argument that the state's struct does not take.
fn is_harmless(declaration: &StateFunction, common: &Common, name: &str) -> bool {
    name == "name"
        || name.starts_with("win_")
        || declaration.ignored.contains(&name)
        || (common.has_commands() && CONDITION_OPTIONS.contains(&name))
}

impl<'a> Reader<'a> {
    pub fn new(chunk: &'a Chunk, function: &'a str, declaration: Option<&StateFunction>) -> Self {
        Self {
            chunk,
            function,
            parameters: declaration.map_or(&[], StateFunction::parameters),
            is_secret: chunk.data.get("no_log").is_some_and(is_true),
            variables: Keywords::new(),
            unsupported: Vec::new(),
            refused: Vec::new(),
            findings: Findings::default(),
        }
    }

    /// Reads the arguments that every state takes, and returns the remaining ones with them. A
    /// state's own parameter wins over a common one of the same name.
    pub fn read_common(&mut self) -> (Common, Keywords) {
        let mut bound = Keywords::new();
        let mut remaining = Keywords::new();
        for (name, value) in &self.chunk.data {
            if has_slot(value) {
                let error = self.chunk.error(name, "Brine has no slots");
                let hint = "call the function in the template, or in the state's own command";
                self.findings.invalid.push(error.hint(hint));
            }
            let name = name.as_str();
            if name.starts_with("__") || FUNCTION_KEYS.contains(&name) || HANDLED.contains(&name) {
                continue;
            }
            match find(Common::parameters(), name) {
                Some(parameter) if find(self.parameters, name).is_none() => {
                    bind(&mut bound, parameter, value.clone());
                }
                _ => {
                    remaining.insert(name.into(), value.clone());
                }
            }
        }
        let common = binder::fill(Common::parameters(), &bound).unwrap_or_else(|(name, cause)| {
            self.findings.invalid.push(self.wrong_argument(&name, cause));
            Common::default()
        });
        (common, remaining)
    }

    /// Fills the struct of a built-in state. `None` if that fails, which is then among the
    /// findings.
    pub fn read_state(
        &mut self,
        declaration: &StateFunction,
        common: &Common,
        given: Keywords,
    ) -> Option<Box<dyn State>> {
        let bound = self.bind_own(declaration, common, given);
        self.fill(declaration, &bound).map_err(|error| self.findings.invalid.push(error)).ok()
    }

    fn fill(&self, declaration: &StateFunction, bound: &Keywords) -> Result<Box<dyn State>, Error> {
        let Self { chunk, function, parameters, .. } = *self;
        let is_missing = |it: &&Parameter| it.required && !bound.contains_key(&it.name);
        if let Some(missing) = parameters.iter().find(is_missing) {
            let message = format!("{function} needs the argument `{}`", missing.name);
            return Err(chunk.error("", message));
        }
        let state = (declaration.read)(parameters, bound)
            .map_err(|(name, cause)| self.wrong_argument(&name, cause))?;
        match state.check() {
            Ok(()) => Ok(state),
            Err(cause) => Err(self.wrong_state(cause)),
        }
    }

    pub fn wrong_state(&self, cause: String) -> Error {
        self.chunk.error("", format!("{}: {}", self.function, self.shown(cause)))
    }

    fn wrong_argument(&self, name: &str, cause: String) -> Error {
        let cause = self.shown(cause);
        self.chunk
            .error(name, format!("the argument `{name}` of {} is wrong: {cause}", self.function))
    }

    /// The cause of an error may quote an argument's value.
    fn shown(&self, cause: String) -> String {
        if self.is_secret { "no_log hides why".into() } else { cause }
    }

    /// Returns the arguments that the state's struct takes.
    fn bind_own(
        &mut self,
        declaration: &StateFunction,
        common: &Common,
        given: Keywords,
    ) -> Keywords {
        let is_templated = given.get("template").is_some_and(is_true);
        let given_names: Vec<String> = given.keys().cloned().collect();
        let mut bound = Keywords::new();
        let mut others = Keywords::new();
        for (name, value) in given {
            if let Some(parameter) = find(self.parameters, &name).filter(|it| !it.takes_others()) {
                bind(&mut bound, parameter, value);
            } else if declaration.unknown == Unknown::Taken {
                if name != "name" {
                    others.insert(name, data::untyped(value));
                }
            } else if let Some(supported) = fixed_value(declaration, &name) {
                if !value.is_null() && is_true(&value) != supported {
                    self.note_unsupported(&name);
                }
            } else if !is_harmless(declaration, common, &name) {
                self.note_unknown(declaration, &name, &given_names, is_templated);
                self.variables.insert(name, value);
            }
        }
        if let Some(parameter) = self.parameters.iter().find(|it| it.takes_others()) {
            bound.insert(parameter.name.clone(), others.into());
        }
        bound
    }

    fn note_unsupported(&mut self, name: &str) {
        let message = format!("Brine does not support the argument `{name}` of {}", self.function);
        let hint = "remove it, or apply with strict=False to go on without it";
        // These are for Salt's engine, and not for its states, so its library cannot serve them.
        let list =
            if UNSUPPORTED.contains(&name) { &mut self.refused } else { &mut self.unsupported };
        list.push(name.into());
        self.findings.doubtful.push(self.chunk.error(name, message).hint(hint));
    }

    fn note_unknown(
        &mut self,
        declaration: &StateFunction,
        name: &str,
        given_names: &[String],
        is_templated: bool,
    ) {
        let Self { chunk, function, parameters, .. } = *self;
        let known = parameters
            .iter()
            .chain(Common::parameters())
            .map(|parameter| parameter.name.as_str())
            .chain(HANDLED.iter().copied())
            .chain(declaration.fixed_arguments().map(|(name, _)| name));
        // Never suggest an argument that the state already has: if it has `user`, then `users` is
        // no misspelling of that.
        let candidates =
            known.filter(|known| *known != "use" && !given_names.iter().any(|name| name == known));
        let error = chunk.error(name, format!("{function} has no argument `{name}`"));
        let findings = &mut self.findings;
        match (suggest::closest(name, candidates), declaration.unknown) {
            (Some(meant), _) => {
                self.refused.push(name.into());
                findings.doubtful.push(error.hint(format!("did you mean `{meant}`?")));
            }
            (None, _) if name == "user" && chunk.module == "cmd" => {
                findings.warnings.push(format!(
                    "{}: as in Salt, `user` has no effect on a command: write `runas`",
                    chunk.location_of(name)
                ))
            }
            (None, Unknown::Refused) => {
                self.refused.push(name.into());
                let hint = format!("`brine doc {function}` lists its arguments");
                findings.invalid.push(error.hint(hint));
            }
            (None, Unknown::Variables) if is_templated => {}
            (None, _) => findings.warnings.push(format!(
                "{}: {function} has no argument `{name}`, so it has no effect",
                chunk.location_of(name)
            )),
        }
    }
}
