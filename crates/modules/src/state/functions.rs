//! `state.*`: applying states, and showing what a tree compiles to for this minion.

use brine_apply::tree::{self, Choice};
use brine_apply::{Request, Wanted};
use brine_exec::TRANSACTION_GRACE;
use brine_exec::spec::{CommandSpec, Returns};
use brine_messages::duration::millis;
use brine_module_api::binder::TEXT_INSIDE;
use brine_module_api::{Prepared, in_worker, marked_schema, types};
use brine_sls::states::High;
use brine_sls::{Errors, Keywords, Matches, Tree, data};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

#[derive(Deserialize, JsonSchema)]
pub struct Options {
    /// The environment of `file_roots`. Default: the config's `saltenv`, or else `base` for SLS names and all for the top file.
    saltenv: Option<String>,
    /// The environment of `pillar_roots`. Default: all of them.
    pillarenv: Option<String>,
    /// A map that goes over the pillar: `pillar='{port: 81}'`.
    pillar: Option<Keywords>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Showing {
    #[serde(flatten)]
    options: Options,
    /// Do not blank secrets. Only the job's submitter and full access then see any value.
    #[serde(default)]
    unmask: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Files {
    /// SLS names or globs, with commas between them.
    mods: Names,
    #[serde(flatten)]
    options: Showing,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write names with commas between them")]
enum Names {
    Text(String),
    List(Vec<String>),
}

marked_schema!(Names, TEXT_INSIDE);

impl Names {
    fn list(self) -> Vec<String> {
        match self {
            Self::Text(text) => text.split(',').map(|name| name.trim().into()).collect(),
            Self::List(names) => names,
        }
    }
}

fn show(
    Showing { options: Options { saltenv, pillarenv, pillar }, unmask }: Showing,
    names_files: bool,
    compile: impl FnOnce(&mut Tree, Option<&str>) -> Result<Json, Errors> + 'static,
) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let choice = Choice { pillarenv, pillar, saltenv, names_files, is_test: false };
        let (mut tree, saltenv) = tree::open(&REGISTRY, executor, choice)?;
        let compiled = compile(&mut tree, saltenv.as_deref());
        let compiled = data::untyped(compiled.map_err(|errors| errors.to_string())?);
        // The keys at the top are ids, and a state with the id `db_password` is no secret.
        let by_id = compiled.as_object().into_iter().flat_map(Keywords::values);
        for state in by_id.chain(compiled.as_array().into_iter().flatten()) {
            brine_exec::secrets::learn_named(state.as_object().into_iter().flatten());
        }
        if unmask {
            brine_exec::secrets::unmask_return_value();
        }
        Ok(compiled)
    })
}

fn low(high: &High) -> Result<Json, Errors> {
    Ok(high.low()?.into_iter().map(|chunk| chunk.data).collect())
}

fn of_top(tree: &mut Tree, saltenv: Option<&str>) -> Result<High, Errors> {
    let matches = tree.top(saltenv)?;
    tree.high(&matches)
}

fn of_files(
    Files { mods, options }: Files,
    shape: fn(&High) -> Result<Json, Errors>,
) -> Result<Prepared, String> {
    show(options, true, move |tree, saltenv| {
        shape(&tree.high(&Matches::named(saltenv.unwrap_or("base"), mods.list()))?)
    })
}

pub fn show_top(options: Showing) -> Result<Prepared, String> {
    show(options, false, |tree, saltenv| Ok(tree.top(saltenv)?.to_json()))
}

pub fn show_highstate(options: Showing) -> Result<Prepared, String> {
    show(options, false, |tree, saltenv| Ok(of_top(tree, saltenv)?.to_json()))
}

pub fn show_lowstate(options: Showing) -> Result<Prepared, String> {
    show(options, false, |tree, saltenv| low(&of_top(tree, saltenv)?.resolve()?))
}

pub fn show_sls(files: Files) -> Result<Prepared, String> {
    of_files(files, |high| Ok(high.to_json()))
}

pub fn show_low_sls(files: Files) -> Result<Prepared, String> {
    of_files(files, low)
}

#[derive(Deserialize, JsonSchema)]
pub struct Applying {
    /// Only tell what would change. Default: the config's `test`, or else false.
    test: Option<bool>,
    #[serde(flatten)]
    options: Options,
    /// SLS names or globs to leave out, with commas between them, or a list such as `[{id: motd}, {sls: web.*}]`.
    exclude: Option<Json>,
    /// If states are being applied already, wait for that run's end, and do not fail.
    #[serde(default)]
    queue: bool,
    /// Neither wait for another run nor hold one up.
    #[serde(default)]
    concurrent: bool,
    /// Stop at the first state that fails. Default: the config's `failhard`, or else false.
    failhard: Option<bool>,
    /// If false, an unsupported or misspelt argument is a warning, and a wrong one fails only its own state. Default true.
    strict: Option<bool>,
}

impl Applying {
    fn of(self, wanted: Wanted) -> Result<Prepared, String> {
        let Self {
            test,
            options: Options { saltenv, pillarenv, pillar },
            exclude,
            queue,
            concurrent,
            failhard,
            strict,
        } = self;
        let is_exclusion =
            |item: &Json| item.is_string() || item.get("sls").or(item.get("id")).is_some();
        let exclude = match exclude {
            None => Vec::new(),
            // `exclude="motd test=True"` would apply for real.
            Some(Json::String(text)) if text.contains('=') => return Err("The value of exclude has a `=`, so it seems to hold another argument: give each on its own.".into()),
            Some(Json::String(text)) => text.split(',').map(|name| json!(name.trim())).collect(),
            Some(Json::Array(items)) if items.iter().all(is_exclusion) => items,
            Some(_) => return Err("For exclude, write SLS names with commas between them, or a list such as '[{id: motd}]'.".into()),
        };
        let request = Request {
            wanted,
            test,
            saltenv,
            pillarenv,
            pillar,
            exclude,
            queue,
            concurrent,
            failhard,
            is_strict: strict != Some(false),
        };
        let plan = CommandSpec {
            returns: Returns::States.into(),
            // Its output has diffs, and so may have pillar.
            log_level: "quiet".into(),
            extra_grace_ms: millis(TRANSACTION_GRACE),
            ..CommandSpec::default()
        };
        Ok(Prepared::Work(
            plan,
            Box::new(|executor| brine_apply::apply(&REGISTRY, executor, request)),
        ))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Apply {
    /// SLS names or globs, with commas between them. Default: all that the top file gives this minion.
    mods: Option<Names>,
    #[serde(flatten)]
    applying: Applying,
}

pub fn apply(Apply { mods, applying }: Apply) -> Result<Prepared, String> {
    applying.of(mods.map_or(Wanted::Top, |mods| Wanted::Files(mods.list(), None)))
}

pub fn highstate(applying: Applying) -> Result<Prepared, String> {
    applying.of(Wanted::Top)
}

#[derive(Deserialize, JsonSchema)]
pub struct Sls {
    /// SLS names or globs, with commas between them.
    mods: Names,
    #[serde(flatten)]
    applying: Applying,
}

pub fn sls(Sls { mods, applying }: Sls) -> Result<Prepared, String> {
    applying.of(Wanted::Files(mods.list(), None))
}

#[derive(Deserialize, JsonSchema)]
pub struct SlsId {
    /// The id of a state.
    id_: String,
    #[serde(flatten)]
    sls: Sls,
}

pub fn sls_id(SlsId { id_, sls }: SlsId) -> Result<Prepared, String> {
    sls.applying.of(Wanted::Files(sls.mods.list(), Some(id_)))
}

#[derive(Deserialize, JsonSchema)]
pub struct Single {
    /// For example `pkg.installed`.
    fun: String,
    /// The state's `name`.
    name: String,
    #[serde(flatten)]
    applying: Applying,
    /// Any other keyword is an argument of the state.
    #[serde(default)]
    kwargs: types::Keywords,
}

pub fn single(Single { fun, name, applying, kwargs }: Single) -> Result<Prepared, String> {
    if !fun.contains('.') {
        return Err(format!("{fun:.80} is not a state: write one such as pkg.installed."));
    }
    applying.of(Wanted::Single { function: fun, name, arguments: kwargs.0 })
}
