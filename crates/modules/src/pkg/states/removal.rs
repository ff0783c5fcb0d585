//! The states `pkg.removed` and `pkg.purged`.

use brine_module_api::state::plan::{Plan, Report, Result, State, Step};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;

use super::selection::Selection;
use super::{inventory, list_names, query, transact, validated};
use crate::pkg::changes;
use crate::pkg::provider::{self, Options, Versions, Wanted, matches_glob, versions};

/// Removes packages, whose names may be globs. If a version is given, only that version is removed.
#[derive(Deserialize, JsonSchema)]
pub struct Removed(Selection);

/// Removes packages as `pkg.removed` does. With apt, their config files go too.
#[derive(Deserialize, JsonSchema)]
pub struct Purged(Selection);

/// The packages in `present` that the state names, each with its exact version.
fn select(selection: &Selection, scope: &Scope, present: &Versions) -> Result<Vec<Wanted>> {
    let mut selected = Vec::new();
    for pattern in selection.wanted(scope)? {
        let named = present.iter().filter(|(name, _)| matches_glob(pattern.name(), name));
        for (name, installed) in named {
            for version in installed {
                let is_selected = match &pattern {
                    Wanted::Version(_, wanted) => {
                        versions::satisfies(&scope.executor, version, wanted, false)?
                    }
                    _ => true,
                };
                if is_selected {
                    selected.push(Wanted::Version(name.clone(), version.clone()));
                }
            }
        }
    }
    Ok(selected)
}

fn plan_removal<'a>(selection: &Selection, scope: &'a Scope, purge: bool) -> Result<Plan<'a>> {
    let inventory = inventory(scope)?;
    let mut present = inventory.present();
    if purge {
        present.extend(inventory.removed.clone());
    }
    let to_remove = select(selection, scope, &present)?;
    if to_remove.is_empty() {
        return Ok(Plan::unchanged("All specified packages are already absent"));
    }
    let (function, done) = if purge { ("pkg.purge", "purged") } else { ("pkg.remove", "removed") };
    let listed = list_names(&to_remove);
    let changes =
        changes::predicted(&present, to_remove.iter().map(|package| (package.name(), "")));
    let packages = to_remove.clone();
    let step = Step::reporting(changes, move |report| {
        let packages = validated(function, &packages)?;
        transact(scope, report, || {
            provider::remove(&scope.executor, &Options::default(), packages, purge)
        })
    });
    let predict_dependents = move |report: &mut Report| {
        match query(scope, |manager| manager.predict_removal(&to_remove, purge)) {
            Ok(all) => {
                let planned = all.iter().map(|(name, new)| (name.as_str(), new.as_str()));
                report.add(changes::predicted(&present, planned));
            }
            // Only a warning: in a real run, an earlier state may have removed the error's cause.
            Err(error) => {
                report.warnings.push(format!("Other packages may go too. {}", error.reason))
            }
        }
        Ok(())
    };
    let plan = Plan::of(
        step,
        format!("The following packages will be {done}: {listed}."),
        format!("All targeted packages were {done}."),
    );
    Ok(plan.with_dry_run(predict_dependents))
}

impl State for Removed {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        plan_removal(&self.0, scope, false)
    }
}

impl State for Purged {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        plan_removal(&self.0, scope, true)
    }
}
