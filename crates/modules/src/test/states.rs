//! `test.*`: states that touch nothing.

use brine_module_api::arguments::Texts;
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::Keywords;
use brine_sls::data;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

fn pretence<'a>(
    succeeds: bool,
    changes: bool,
    comment: &'a str,
    warnings: &[String],
) -> Result<Plan<'a>> {
    let pretended =
        json!({"testing": {"old": "Unchanged", "new": "Something pretended to change"}});
    let step = Step::open(pretended.clone(), move |report| {
        report.add(pretended);
        if succeeds { Ok(()) } else { Err(comment.into()) }
    });
    let predicted = format!(
        "If we weren't testing, this would be {} with changes",
        if succeeds { "successful" } else { "failed" }
    );
    match succeeds || changes {
        true => Ok(Plan::unchanged(comment)
            .or(changes.then_some(step), predicted, comment)
            .warn(warnings.to_vec())),
        false => Err(comment.into()),
    }
}

fn reaction<'a>(scope: &Scope) -> Option<Result<Plan<'a>>> {
    let changed: Json =
        scope.changed.iter().map(|chunk| format!("{}: {}", chunk.module, chunk.id)).collect();
    let step = Step::new(json!({"Requisites with changes": changed}), || Ok(()));
    Some(Ok(Plan::of(step, "Watch statement fired.", "Watch statement fired.")))
}

/// Does nothing, and has the result that its name says.
#[derive(Deserialize, JsonSchema)]
pub struct Fixed<const SUCCEEDS: bool, const CHANGES: bool> {
    /// Its comment.
    comment: Option<String>,
    /// Any other argument is passed over.
    #[serde(default, rename = "kwargs")]
    _others: Keywords,
}

impl<const SUCCEEDS: bool, const CHANGES: bool> State for Fixed<SUCCEEDS, CHANGES> {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        pretence(
            SUCCEEDS,
            CHANGES,
            self.comment.as_deref().unwrap_or(if SUCCEEDS { "Success!" } else { "Failure!" }),
            &[],
        )
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        reaction(scope)
    }
}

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
    /// `True`, `False` or `Random`. Default true.
    result: Option<Chance>,
    /// The same.
    changes: Option<Chance>,
    /// Its comment.
    #[serde(default)]
    comment: String,
    /// Its warnings.
    #[serde(default)]
    warnings: Texts,
}

impl State for Configurable {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let draw = |chance: &Option<Chance>| {
            chance.as_ref().is_none_or(|chance| chance.0.unwrap_or_else(fastrand::bool))
        };
        pretence(draw(&self.result), draw(&self.changes), &self.comment, &self.warnings.0)
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        reaction(scope)
    }
}

/// Succeeds, with a comment.
#[derive(Deserialize, JsonSchema)]
pub struct Notification {
    /// The comment.
    text: String,
}

impl State for Notification {
    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        Ok(Plan::unchanged(&self.text))
    }

    fn mod_watch<'a>(&'a self, scope: &'a Scope) -> Option<Result<Plan<'a>>> {
        reaction(scope)
    }
}

/// Fails unless the pillar has these keys, with values of these types.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CheckPillar {
    /// Keys with any value.
    present: Texts,
    /// Keys with `True` or `False`.
    boolean: Texts,
    /// Keys with whole numbers.
    integer: Texts,
    /// Keys with text.
    string: Texts,
    /// Keys with lists.
    listing: Texts,
    /// Keys with maps.
    dictionary: Texts,
}

impl State for CheckPillar {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let (tree, mut faults) = (scope.run.tree.borrow(), Vec::new());
        let mut check = |keys: &Texts, kind: &str, fits: fn(&Json) -> bool| {
            faults.extend(keys.0.iter().filter_map(|key| {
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
        if faults.is_empty() { Ok(Plan::unchanged("")) } else { Err(faults.join("\n").into()) }
    }
}
