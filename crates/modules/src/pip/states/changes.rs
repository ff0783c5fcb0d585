//! Salt's `changes` for Python packages, such as `{"flask==3.0.0": "Installed"}`.

use brine_module_api::state::plan::{Report, Result};
use serde_json::Value as Json;

use crate::pip::provider::{Packages, Transaction};

/// Each package as `name==version`.
pub fn keys(packages: &Packages) -> impl Iterator<Item = String> {
    packages.iter().map(|(name, version)| format!("{name}=={version}"))
}

pub fn labelled(packages: &Packages, label: &str) -> Json {
    keys(packages).map(|key| (key, label)).collect()
}

/// Adds a transaction's changes to the report even if it has failed, and returns its result.
pub fn record(transaction: Transaction, report: &mut Report) -> Result<()> {
    report.add(labelled(&transaction.installed, "Installed"));
    report.add(labelled(&transaction.removed, "Removed"));
    transaction.result
}
