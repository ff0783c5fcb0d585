//! The `pkg` states. This file has the helpers that all of them use.

mod installed;
mod removal;
mod repositories;
mod selection;
mod upgrades;

use std::rc::Rc;

use brine_module_api::binder::wrong_argument;
use brine_module_api::state::plan::{Plan, Report, Result};
use brine_module_api::state::scope::Scope;

use super::cache::PackageCache;
use super::provider::{self, Inventory, Manager, Options, Transaction, Wanted};
use super::{arguments, changes};
pub use installed::Installed;
pub use removal::{Purged, Removed};
pub use upgrades::{Latest, UpToDate};

/// Asks the package manager something for which the state's options do not matter.
fn query<T>(scope: &Scope, work: impl FnOnce(&dyn Manager) -> brine_exec::Result<T>) -> Result<T> {
    Ok(provider::query(&scope.executor, &Options::default(), work)?)
}

fn inventory(scope: &Scope) -> Result<Rc<Inventory>> {
    Ok(scope.run.cache::<PackageCache>().inventory(&scope.executor)?)
}

/// Checks packages just before they go to the package manager, as `function` checks its arguments.
/// The names in `sources` have had no check yet, and others have lost their architecture since:
/// `vim-:amd64` has become `vim-`, which tells apt to remove vim.
fn validated(function: &str, packages: &[Wanted]) -> Result<Vec<Wanted>> {
    let validate = |package: &Wanted| {
        let argument = if matches!(package, Wanted::File(..)) { "sources" } else { "pkgs" };
        arguments::validate(package).map_err(|cause| wrong_argument(function, argument, &cause))
    };
    Ok(packages.iter().map(validate).collect::<std::result::Result<_, _>>()?)
}

/// Runs a transaction, and adds its changes to the report even if it fails.
fn transact(
    scope: &Scope,
    report: &mut Report,
    work: impl FnOnce() -> brine_exec::Result<Transaction>,
) -> Result<()> {
    scope.run.cache::<PackageCache>().forget_inventory();
    let transaction = work()?;
    report.add(changes::of(&transaction).into());
    Ok(transaction.result?)
}

/// The packages' names with commas between them, for a comment.
fn list_names(packages: &[Wanted]) -> String {
    packages.iter().map(Wanted::name).collect::<Vec<_>>().join(", ")
}

/// The packages that a state would change if they were not held.
struct KeptBack(Vec<String>);

impl KeptBack {
    fn among(scope: &Scope, names: Vec<String>) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self(names));
        }
        let held = query(scope, |manager| manager.held_among(&names))?;
        Ok(Self(held.into_iter().collect()))
    }

    fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|held| held == name)
    }

    /// If any package is kept back, makes the plan fail at its end. As in Salt, the other packages
    /// are installed first.
    fn fail(self, plan: Plan) -> Plan {
        if self.0.is_empty() { plan } else { plan.then_fail(provider::held_message(&self.0)) }
    }
}
