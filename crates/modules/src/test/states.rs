//! The `test` states, which touch nothing on the host.

use brine_module_api::arguments::Texts;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::Keywords;
use brine_sls::data;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// A plan that touches nothing, and has the given result.
fn pretend<'a>(
    succeeds: bool,
    changes: bool,
    comment: &'a str,
    warnings: &[String],
) -> Result<Plan<'a>> {
    if !succeeds && !changes {
        return Err(comment.into());
    }
    let pretended =
        json!({"testing": {"old": "Unchanged", "new": "Something pretended to change"}});
    let step = Step::reporting(pretended.clone(), move |report| {
        report.add(pretended);
        if succeeds { Ok(()) } else { Err(comment.into()) }
    });
    let result = if succeeds { "successful" } else { "failed" };
    let predicted = format!("If we weren't testing, this would be {result} with changes");
    let plan = Plan::unchanged(comment).or(changes.then_some(step), predicted, comment);
    Ok(plan.warn(warnings.to_vec()))
}

/// The `mod_watch` of these states: it reports the watched states that have changed.
fn report_watched<'a>(scope: &Scope) -> Option<Result<Plan<'a>>> {
    let changed: Json =
        scope.changed.iter().map(|chunk| format!("{}: {}", chunk.module, chunk.id)).collect();
    let step = Step::new(json!({"Requisites with changes": changed}), || Ok(()));
    Some(Ok(Plan::of(step, "Watch statement fired.", "Watch statement fired.")))
}

/// Does nothing, and succeeds or fails, with or without changes, as its name says. `test.nop`
/// succeeds without changes.
#[derive(Deserialize, JsonSchema)]
pub struct Fixed<const SUCCEEDS: bool, const CHANGES: bool> {
    /// The comment of the state's result. Default `Success!` or `Failure!`.
    comment: Option<String>,
    /// Any other argument is accepted, and ignored.
    #[serde(default, rename = "kwargs")]
    _others: Keywords,
}

impl<const SUCCEEDS: bool, const CHANGES: bool> State for Fixed<SUCCEEDS, CHANGES> {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        pretend(
            SUCCEEDS,
            CHANGES,
            self.comment.as_deref().unwrap_or(if SUCCEEDS { "Success!" } else { "Failure!" }),
            &[],
        )
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        report_watched(scope)
    }
}

/// `True`, `False`, or `None` for `Random`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Chance(Option<bool>);

impl TryFrom<String> for Chance {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        match text.to_lowercase().as_str() {
            "random" => Ok(Self(None)),
            other => other
                .parse()
                .map(|flag| Self(Some(flag)))
                .map_err(|_| "write True, False or Random"),
        }
    }
}

/// Does nothing, and has the result that its arguments say.
#[derive(Deserialize, JsonSchema)]
pub struct Configurable {
    /// Whether the state succeeds: `True`, `False` or `Random`. Default true.
    result: Option<Chance>,
    /// Whether the state reports changes: `True`, `False` or `Random`. Default true.
    changes: Option<Chance>,
    /// The comment of the state's result. Default: empty.
    #[serde(default)]
    comment: String,
    /// A warning to add to the state's result, or a list of these.
    #[serde(default)]
    warnings: Texts,
}

impl State for Configurable {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let draw = |chance: &Option<Chance>| {
            chance.as_ref().is_none_or(|chance| chance.0.unwrap_or_else(fastrand::bool))
        };
        pretend(draw(&self.result), draw(&self.changes), &self.comment, &self.warnings.0)
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        report_watched(scope)
    }
}

/// Succeeds with the given text as its comment, and changes nothing.
#[derive(Deserialize, JsonSchema)]
pub struct Notification {
    /// The text to show as the comment of the state's result.
    text: String,
}

impl State for Notification {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        Ok(Plan::unchanged(&self.text))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        report_watched(scope)
    }
}

/// Fails unless the pillar has the given keys, with values of the given types. Colons separate the
/// levels of a nested key.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CheckPillar {
    /// A pillar key that must exist with any value, or a list of these.
    present: Texts,
    /// A pillar key whose value must be `True` or `False`, or a list of these.
    boolean: Texts,
    /// A pillar key whose value must be a whole number, or a list of these.
    integer: Texts,
    /// A pillar key whose value must be text, or a list of these.
    string: Texts,
    /// A pillar key whose value must be a list, or a list of such keys.
    listing: Texts,
    /// A pillar key whose value must be a map, or a list of these.
    dictionary: Texts,
}

impl State for CheckPillar {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let tree = scope.run.tree.borrow();
        let mut errors = Vec::new();
        let mut check = |keys: &Texts, kind: &str, fits: fn(&Json) -> bool| {
            errors.extend(keys.0.iter().filter_map(|key| {
                match data::traverse(&tree.facts().pillar, key, ":") {
                    None => Some(format!("Pillar key \"{key}\" is missing.")),
                    Some(value) => {
                        (!fits(value)).then(|| format!("Pillar key \"{key}\" is not {kind}."))
                    }
                }
            }))
        };
        check(&self.present, "", |_| true);
        check(&self.boolean, "a boolean", Json::is_boolean);
        check(&self.integer, "an integer", Json::is_i64);
        check(&self.string, "text", Json::is_string);
        check(&self.listing, "a list", Json::is_array);
        check(&self.dictionary, "a map", Json::is_object);
        if errors.is_empty() { Ok(Plan::unchanged("")) } else { Err(errors.join("\n").into()) }
    }
}
