//! `pkg.removed` and `pkg.purged`

use brine_module_api::state::plan::{Plan, Report, Result, State, Step};
use brine_module_api::state::scope::{Scope, keywords};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Selection, as_argument, ask, inventory, names, predicted, satisfies, transact};
use crate::pkg::provider::{Options, Wanted};

/// Removes packages, or only these versions of them.
#[derive(Deserialize, JsonSchema)]
pub struct Removed(Selection);

/// Removes packages with their config files.
#[derive(Deserialize, JsonSchema)]
pub struct Purged(Selection);

fn removal<'a>(selection: &Selection, scope: &'a Scope, verb: &'a str) -> Result<Plan<'a>> {
    let inventory = inventory(scope)?;
    let mut present = inventory.present();
    if verb == "purge" {
        present.extend(inventory.removed.clone());
    }
    let mut doomed = Vec::new();
    for one in selection.wanted(scope)? {
        for (name, versions) in present
            .iter()
            .filter(|(name, _)| glob::Pattern::new(one.name()).is_ok_and(|glob| glob.matches(name)))
        {
            for had in versions {
                let is_meant = if let Wanted::Version(_, version) = &one {
                    satisfies(scope, had, version, false)?
                } else {
                    true
                };
                doomed.extend(is_meant.then(|| Wanted::Version(name.clone(), had.clone())));
            }
        }
    }
    let (changes, listed) =
        (predicted(&present, doomed.iter().map(|one| (one.name(), ""))), names(&doomed));
    if doomed.is_empty() {
        return Ok(Plan::unchanged("All specified packages are already absent"));
    }
    let arguments = keywords(json!({"pkgs": as_argument(&doomed)}));
    let step = Step::open(changes, move |report| {
        transact(scope, &format!("pkg.{verb}"), arguments, report)
    });
    let foresee_others = move |report: &mut Report| {
        match ask(scope, &Options::default(), |it| it.foresee_removal(&doomed, verb == "purge")) {
            Ok(all) => {
                report.add(predicted(&present, all.iter().map(|(name, new)| (&**name, &**new))))
            }
            // An earlier state may yet remove the cause.
            Err(fault) => {
                report.warnings.push(format!("Other packages may go too. {}", fault.reason))
            }
        }
        Ok(())
    };
    let plan = Plan::of(
        step,
        format!("The following packages will be {verb}d: {listed}."),
        format!("All targeted packages were {verb}d."),
    );
    Ok(plan.with_dry_run(foresee_others))
}

impl State for Removed {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        removal(&self.0, scope, "remove")
    }
}

impl State for Purged {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        removal(&self.0, scope, "purge")
    }
}
