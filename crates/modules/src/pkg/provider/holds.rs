//! Holds packages at their versions or releases them, and checks that the package manager did so.

use brine_exec::{Executor, Result};

use super::{Family, Options, Wanted, with_lock};

/// What became of one package's hold.
#[derive(PartialEq)]
pub enum HoldChange {
    /// The package was already held, or already released.
    Unchanged,
    Changed,
    /// With the reason.
    Failed(String),
}

pub struct HoldReport {
    pub family: Family,
    /// By name, in the order in which the packages were given.
    pub packages: Vec<(String, HoldChange)>,
}

impl HoldReport {
    /// Fails with the reason of the last package that failed.
    pub fn result(&self) -> Result<()> {
        for (_, change) in self.packages.iter().rev() {
            if let HoldChange::Failed(reason) = change {
                return Err(reason.as_str().into());
            }
        }
        Ok(())
    }
}

/// Holds or releases each package. A failure for one package does not stop the others.
pub fn set_held(
    executor: &Executor,
    options: &Options,
    packages: Vec<Wanted>,
    hold: bool,
) -> Result<HoldReport> {
    with_lock(executor, options, |manager| {
        let held = manager.held()?;
        let installed = manager.installed()?;
        let mut report = HoldReport { family: manager.family(), packages: Vec::new() };
        for name in manager.with_canonical_names(packages)?.iter().map(Wanted::name) {
            let change = if held.contains(name) == hold {
                HoldChange::Unchanged
            } else if hold && !installed.contains_key(name) {
                HoldChange::Failed(format!("Package {name} is not installed."))
            } else {
                match manager.set_held(name, hold) {
                    Ok(()) => HoldChange::Changed,
                    Err(failure) => HoldChange::Failed(failure.reason),
                }
            };
            report.packages.push((name.into(), change));
        }

        let has_changes = report.packages.iter().any(|(_, change)| *change == HoldChange::Changed);
        if has_changes && report.result().is_ok() {
            let held = manager.held()?;
            let state = if hold { "not" } else { "still" };
            for (name, change) in &mut report.packages {
                if held.contains(name) != hold {
                    *change = HoldChange::Failed(format!(
                        "The package manager has succeeded, yet {name} is {state} held."
                    ));
                }
            }
        }
        Ok(report)
    })
}
