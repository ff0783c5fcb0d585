//! `module.*`: any function of the minion's, as a state.

use brine_messages::v1::Status;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::{calls, types};
use brine_sls::Keywords;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

/// Calls functions, which is a change in every run. It fails if one does, or returns `False`.
#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// In the old form, the function. Its arguments stand beside it, with `m_` before one whose name a state has too.
    name: String,
    /// In the new form, each key is a function, with a list of its arguments: `- test.echo: [text: hi]`.
    #[serde(default)]
    kwargs: types::Keywords,
}

struct Call<'a> {
    function: &'a str,
    args: Vec<Json>,
    keywords: Keywords,
    /// That of its return value among the changes.
    key: &'a str,
}

impl Call<'_> {
    fn check(&self) -> std::result::Result<(), String> {
        // The tree answers these, with arguments of its own.
        if brine_sls::template_functions().any(|name| name == self.function) {
            return Ok(());
        }
        calls::check_arguments(&REGISTRY, self.function, &self.args, &self.keywords)
    }
}

impl Run {
    fn all(&self) -> Vec<Call<'_>> {
        let listed =
            self.kwargs.0.iter().filter(|(key, _)| key.contains('.')).map(|(function, given)| {
                let items = given
                    .as_array()
                    .map_or(std::slice::from_ref(given), Vec::as_slice)
                    .iter()
                    .filter(|item| !item.is_null());
                let (maps, args): (Vec<_>, Vec<_>) = items.cloned().partition(Json::is_object);
                Call {
                    function,
                    args,
                    keywords: maps
                        .iter()
                        .filter_map(Json::as_object)
                        .flat_map(Keywords::clone)
                        .collect(),
                    key: function,
                }
            });
        let listed: Vec<Call> = listed.collect();
        if !listed.is_empty() {
            return listed;
        }
        let mut keywords: Keywords = self
            .kwargs
            .0
            .iter()
            .map(|(name, value)| (name.strip_prefix("m_").unwrap_or(name).into(), value.clone()))
            .collect();
        if let Some(Json::Object(more)) = keywords.shift_remove("kwargs") {
            keywords.extend(more);
        }
        vec![Call { function: &self.name, args: Vec::new(), keywords, key: "ret" }]
    }
}

impl State for Run {
    fn check(&self) -> std::result::Result<(), String> {
        match self.kwargs.0.keys().find(|key| !key.contains('.')) {
            Some(stray) if self.kwargs.0.keys().any(|key| key.contains('.')) => {
                Err(format!("`{stray}` is no function: indent it under the one that takes it"))
            }
            _ => self.all().iter().try_for_each(Call::check),
        }
    }

    fn calls(&self) -> Vec<&str> {
        self.all().into_iter().map(|call| call.function).collect()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        Ok(self.all().into_iter().fold(
            Plan::unchanged(""),
            |plan, Call { function, args, keywords, key }| {
                let step = Step::open(json!({key: "to be called"}), move |report| {
                    let outcome = scope.outcome(function, args, keywords)?;
                    let (status, value) =
                        (outcome.status(), outcome.value.map(|value| value.into_json()));
                    let is_false = value
                        .as_ref()
                        .is_some_and(|value| *value == false || value["result"] == false);
                    value.into_iter().for_each(|value| report.changes[key] = value);
                    match status {
                        Status::Succeeded if is_false => {
                            Err(format!("Module function {function} returned False").into())
                        }
                        Status::Succeeded => Ok(()),
                        _ => {
                            Err(format!("Module function {function} failed: {}", outcome.reason)
                                .into())
                        }
                    }
                });
                plan.or(
                    [step],
                    format!("Module function {function} is set to execute"),
                    format!("Module function {function} executed"),
                )
            },
        ))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        (!scope.is_planned_first).then(|| self.plan(scope))
    }
}

/// Calls functions only when a state that it watches has changed.
#[derive(Deserialize, JsonSchema)]
pub struct Wait(Run);

impl State for Wait {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn calls(&self) -> Vec<&str> {
        self.0.calls()
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        Ok(Plan::unchanged(""))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        Some(self.0.plan(scope))
    }
}
