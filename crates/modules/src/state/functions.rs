//! The `state` functions, which apply states, or show what a tree compiles to for this minion.

use brine_apply::tree::{self, Choice, Opened};
use brine_apply::{Request, Wanted};
use brine_exec::TRANSACTION_GRACE;
use brine_exec::spec::{CommandSpec, Returns};
use brine_messages::duration::millis;
use brine_module_api::binder::{STATE_KEYWORDS, TEXT_INSIDE};
use brine_module_api::{Prepared, in_worker, marked_schema};
use brine_sls::states::High;
use brine_sls::{Errors, Keywords, Matches, data};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::REGISTRY;

#[derive(Deserialize, JsonSchema)]
pub struct TreeOptions {
    /// The environment of `file_roots`. Default: the `saltenv` of the minion's config, or else
    /// `base` for SLS names and all environments for the top file.
    saltenv: Option<String>,
    /// The environment of `pillar_roots` to render. Default: the `pillarenv` of the minion's
    /// config, or else all environments.
    pillarenv: Option<String>,
    /// A map that is merged over the rendered pillar: `pillar='{port: 81}'`.
    pillar: Option<Keywords>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowOptions {
    #[serde(flatten)]
    options: TreeOptions,
    /// Do not blank secrets. Then only the job's submitter and users with full access see the
    /// return value. Default false.
    #[serde(default)]
    unmask: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Files {
    /// The SLS files to show: names or globs, with commas between them or as a list.
    mods: Names,
    #[serde(flatten)]
    options: ShowOptions,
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

/// Prepares a `state.show_*` function. `names_files` says whether the call names SLS files or uses
/// the top file.
fn show(
    ShowOptions { options: TreeOptions { saltenv, pillarenv, pillar }, unmask }: ShowOptions,
    names_files: bool,
    compile: impl FnOnce(&mut Opened) -> Result<Json, Errors> + 'static,
) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let choice = Choice { pillarenv, pillar, saltenv, names_files, ..Choice::default() };
        let compiled = compile(&mut tree::open(&REGISTRY, executor, choice)?);
        let compiled = data::untyped(compiled.map_err(|errors| errors.to_string())?);
        // Look for secrets within each state, and not at the top: the keys there are ids, and a
        // state with the id `db_password` is not itself a secret.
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

fn low(opened: &Opened, high: &High) -> Result<Json, Errors> {
    Ok(high
        .low_with(|module| opened.caller.has_mod_watch(module))?
        .into_iter()
        .map(|chunk| chunk.data)
        .collect())
}

fn compile_top(Opened { tree, saltenv, .. }: &mut Opened) -> Result<High, Errors> {
    let matches = tree.top(saltenv.as_deref())?;
    tree.high(&matches)
}

fn show_files(
    Files { mods, options }: Files,
    shape: fn(&Opened, &High) -> Result<Json, Errors>,
) -> Result<Prepared, String> {
    show(options, true, move |opened| {
        let high = opened
            .tree
            .high(&Matches::named(opened.saltenv.as_deref().unwrap_or("base"), mods.list()))?;
        shape(opened, &high)
    })
}

pub fn show_top(options: ShowOptions) -> Result<Prepared, String> {
    show(options, false, |opened| Ok(opened.tree.top(opened.saltenv.as_deref())?.to_json()))
}

pub fn show_highstate(options: ShowOptions) -> Result<Prepared, String> {
    show(options, false, |opened| Ok(compile_top(opened)?.to_json()))
}

pub fn show_lowstate(options: ShowOptions) -> Result<Prepared, String> {
    show(options, false, |opened| {
        let high = compile_top(opened)?.resolve()?;
        low(opened, &high)
    })
}

pub fn show_sls(files: Files) -> Result<Prepared, String> {
    show_files(files, |_, high| Ok(high.to_json()))
}

pub fn show_low_sls(files: Files) -> Result<Prepared, String> {
    show_files(files, low)
}

#[derive(Deserialize, JsonSchema)]
pub struct Lint {
    /// The SLS files to check: names or globs, with commas between them or as a list. Default: all
    /// that the top file gives this minion.
    mods: Option<Names>,
    #[serde(flatten)]
    options: TreeOptions,
}

pub fn lint(
    Lint { mods, options: TreeOptions { saltenv, pillarenv, pillar } }: Lint,
) -> Result<Prepared, String> {
    let choice =
        Choice { pillarenv, pillar, saltenv, names_files: mods.is_some(), ..Choice::default() };
    let wanted = mods.map_or(Wanted::Top, |mods| Wanted::Files(mods.list(), None));
    in_worker(move |executor| brine_apply::needs::of_minion(&REGISTRY, executor, choice, &wanted))
}

#[derive(Deserialize, JsonSchema)]
pub struct ApplyOptions {
    /// Only report what would change, and change nothing. Default: the `test` of the minion's
    /// config, or else false.
    test: Option<bool>,
    #[serde(flatten)]
    options: TreeOptions,
    /// What to leave out: SLS names or globs with commas between them, or a list such as `[{id:
    /// motd}, {sls: web.*}]`.
    exclude: Option<Json>,
    /// If another run is applying states, wait for its end. By default this run fails instead.
    #[serde(default)]
    queue: bool,
    /// Apply states even while another run does, and do not keep later runs from starting. Default
    /// false.
    #[serde(default)]
    concurrent: bool,
    /// Stop at the first state that fails. Default: the `failhard` of the minion's config, or else
    /// false.
    failhard: Option<bool>,
    /// If false, an unsupported or misspelt argument of a state is only a warning, and a wrong
    /// value fails only that state. Default true: either stops the run before any state is applied.
    strict: Option<bool>,
}

fn parse_exclude(exclude: Option<Json>) -> Result<Vec<Json>, String> {
    let is_exclusion =
        |item: &Json| item.is_string() || item.get("sls").or(item.get("id")).is_some();
    match exclude {
        None => Ok(Vec::new()),
        // With misplaced quotes, `exclude="motd test=True"` would lose its dry run.
        Some(Json::String(text)) if text.contains('=') => Err("The value of exclude has a `=`, so it seems to hold another argument: give each on its own.".into()),
        Some(Json::String(text)) => Ok(text.split(',').map(|name| json!(name.trim())).collect()),
        Some(Json::Array(items)) if items.iter().all(is_exclusion) => Ok(items),
        Some(_) => Err("For exclude, write SLS names with commas between them, or a list such as '[{id: motd}]'.".into()),
    }
}

impl ApplyOptions {
    fn prepare(self, wanted: Wanted) -> Result<Prepared, String> {
        let Self {
            test,
            options: TreeOptions { saltenv, pillarenv, pillar },
            exclude,
            queue,
            concurrent,
            failhard,
            strict,
        } = self;
        let exclude = parse_exclude(exclude)?;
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
        let spec = CommandSpec {
            returns: Returns::States.into(),
            // The output has diffs of files, which may hold secrets from the pillar.
            log_level: "quiet".into(),
            extra_grace_ms: millis(TRANSACTION_GRACE),
            ..CommandSpec::default()
        };
        Ok(Prepared::Work(
            spec,
            Box::new(|executor| brine_apply::apply(&REGISTRY, executor, request)),
        ))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Apply {
    /// The SLS files to apply: names or globs, with commas between them or as a list. Default: all
    /// that the top file gives this minion.
    mods: Option<Names>,
    #[serde(flatten)]
    options: ApplyOptions,
}

pub fn apply(Apply { mods, options }: Apply) -> Result<Prepared, String> {
    options.prepare(mods.map_or(Wanted::Top, |mods| Wanted::Files(mods.list(), None)))
}

pub fn highstate(options: ApplyOptions) -> Result<Prepared, String> {
    options.prepare(Wanted::Top)
}

#[derive(Deserialize, JsonSchema)]
pub struct Sls {
    /// The SLS files to apply: names or globs, with commas between them or as a list.
    mods: Names,
    #[serde(flatten)]
    options: ApplyOptions,
}

pub fn sls(Sls { mods, options }: Sls) -> Result<Prepared, String> {
    options.prepare(Wanted::Files(mods.list(), None))
}

#[derive(Deserialize, JsonSchema)]
pub struct SlsId {
    /// The id of the states to apply, which must be in the SLS files of `mods` or those that they
    /// include.
    id_: String,
    #[serde(flatten)]
    sls: Sls,
}

pub fn sls_id(SlsId { id_, sls }: SlsId) -> Result<Prepared, String> {
    sls.options.prepare(Wanted::Files(sls.mods.list(), Some(id_)))
}

#[derive(Deserialize, JsonSchema)]
pub struct Single {
    /// The state function to apply, such as `pkg.installed`.
    fun: String,
    /// The state's `name` argument, such as a package or a path.
    name: String,
    #[serde(flatten)]
    options: ApplyOptions,
    /// Any other keyword is an argument of the state.
    #[serde(default)]
    kwargs: StateArguments,
}

#[derive(Default, Deserialize)]
struct StateArguments(Keywords);

marked_schema!(StateArguments, STATE_KEYWORDS);

pub fn single(Single { fun, name, options, kwargs }: Single) -> Result<Prepared, String> {
    if !fun.contains('.') {
        return Err(format!("{fun:.80} is not a state: write one such as pkg.installed."));
    }
    options.prepare(Wanted::Single { function: fun, name, arguments: kwargs.0 })
}
