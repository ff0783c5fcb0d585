//! The states `module.run` and `module.wait`, which call any of the minion's functions.

use brine_messages::v1::Status;
use brine_module_api::state::plan::{NamedCall, Plan, Report, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types;
use brine_sls::Keywords;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// Calls functions, which counts as a change in every run. The state fails if a function fails, or
/// returns `False` or a map whose `result` is `False`.
#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// In Salt's old form, the function to call. Its arguments stand beside it, with `m_` before
    /// any whose name the state itself uses, such as `m_name`.
    name: String,
    /// In Salt's new form, each other key is a function to call, with a list of its arguments: `-
    /// test.echo: [text: hi]`.
    #[serde(default)]
    kwargs: types::Keywords,
}

struct Call<'a> {
    function: &'a str,
    args: Vec<Json>,
    keywords: Keywords,
    /// The key under which the changes have the return value.
    key: &'a str,
}

impl Call<'_> {
    fn run(self, scope: &Scope, report: &mut Report) -> Result<()> {
        let Self { function, args, keywords, key } = self;
        let outcome = scope.outcome(function, args, keywords)?;
        let status = outcome.status();
        let mut is_false = false;
        if let Some(value) = outcome.value.map(|value| value.into_json()) {
            is_false = value == false || value["result"] == false;
            report.changes[key] = value;
        }
        match status {
            Status::Succeeded if is_false => {
                Err(format!("Module function {function} returned False").into())
            }
            Status::Succeeded => Ok(()),
            _ => Err(format!("Module function {function} failed: {}", outcome.reason).into()),
        }
    }
}

/// A call in the new form: a function with a list, in which maps are keywords, and any other item
/// is a positional argument.
fn new_form_call<'a>(function: &'a str, given: &Json) -> Call<'a> {
    let mut call = Call { function, args: Vec::new(), keywords: Keywords::new(), key: function };
    for item in given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice) {
        match item {
            Json::Null => {}
            Json::Object(keywords) => call.keywords.extend(keywords.clone()),
            other => call.args.push(other.clone()),
        }
    }
    call
}

impl Run {
    /// The state's calls, in either of Salt's two forms.
    fn all(&self) -> Vec<Call<'_>> {
        let functions = self.kwargs.0.iter().filter(|(key, _)| key.contains('.'));
        let calls: Vec<Call> =
            functions.map(|(function, given)| new_form_call(function, given)).collect();
        if calls.is_empty() { vec![self.old_form_call()] } else { calls }
    }

    fn old_form_call(&self) -> Call<'_> {
        let mut keywords = Keywords::new();
        for (name, value) in &self.kwargs.0 {
            keywords.insert(name.strip_prefix("m_").unwrap_or(name).into(), value.clone());
        }
        if let Some(Json::Object(more)) = keywords.shift_remove("kwargs") {
            keywords.extend(more);
        }
        Call { function: &self.name, args: Vec::new(), keywords, key: "ret" }
    }
}

impl State for Run {
    fn check(&self) -> std::result::Result<(), String> {
        match self.kwargs.0.keys().find(|key| !key.contains('.')) {
            Some(stray) if self.kwargs.0.keys().any(|key| key.contains('.')) => {
                Err(format!("`{stray}` is no function: indent it under the one that takes it"))
            }
            _ => Ok(()),
        }
    }

    fn calls(&self) -> Vec<NamedCall<'_>> {
        self.all()
            .into_iter()
            .map(|Call { function, args, keywords, .. }| NamedCall { function, args, keywords })
            .collect()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let mut plan = Plan::unchanged("");
        for call in self.all() {
            let Call { function, key, .. } = call;
            plan = plan.or(
                [Step::reporting(json!({key: "to be called"}), move |report| {
                    call.run(scope, report)
                })],
                format!("Module function {function} is set to execute"),
                format!("Module function {function} executed"),
            );
        }
        Ok(plan)
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        scope.is_listener.then(|| self.plan(scope))
    }
}

/// Calls functions as `module.run` does, but only when a watched state has changed.
#[derive(Deserialize, JsonSchema)]
pub struct Wait(Run);

impl State for Wait {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn calls(&self) -> Vec<NamedCall<'_>> {
        self.0.calls()
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        Ok(Plan::unchanged(""))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        Some(self.0.plan(scope))
    }
}
