//! `state.show_*`: what a tree compiles to for this minion.

use brine_sls::states::High;
use brine_sls::{Errors, Keywords, Matches, Tree};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Prepared, in_worker};
use crate::trees::{self, Choice};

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
pub struct Files {
    /// SLS names or globs, with commas between them.
    mods: Names,
    #[serde(flatten)]
    options: Options,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Names {
    Text(String),
    List(Vec<String>),
}

fn show(
    Options { saltenv, pillarenv, pillar }: Options,
    compile: impl FnOnce(&mut Tree, Option<&str>) -> Result<Json, Errors> + 'static,
) -> Result<Prepared, String> {
    in_worker(move |shell| {
        let (mut tree, own_saltenv) = trees::open(shell, Choice { pillarenv, pillar })?;
        compile(&mut tree, saltenv.or(own_saltenv).as_deref())
            .map_err(|errors| errors.to_string().into())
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
    let names: Vec<String> = match mods {
        Names::Text(text) => text.split(',').map(|name| name.trim().into()).collect(),
        Names::List(names) => names,
    };
    show(options, move |tree, saltenv| {
        shape(&tree.high(&Matches::named(saltenv.unwrap_or("base"), names))?)
    })
}

pub fn show_top(options: Options) -> Result<Prepared, String> {
    show(options, |tree, saltenv| Ok(tree.top(saltenv)?.to_json()))
}

pub fn show_highstate(options: Options) -> Result<Prepared, String> {
    show(options, |tree, saltenv| Ok(of_top(tree, saltenv)?.to_json()))
}

pub fn show_lowstate(options: Options) -> Result<Prepared, String> {
    show(options, |tree, saltenv| low(&of_top(tree, saltenv)?.resolve()?))
}

pub fn show_sls(files: Files) -> Result<Prepared, String> {
    of_files(files, |high| Ok(high.to_json()))
}

pub fn show_low_sls(files: Files) -> Result<Prepared, String> {
    of_files(files, low)
}
