//! Finds what would make `state.apply` refuse a tree or fail, with no master. It runs nothing.

mod dry;
mod inputs;
mod missing_grains;
mod pillar;
mod report;
mod states;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use brine_exec::context::MinionContext;
use brine_messages::MinionId;
use brine_sls::target::Nodegroups;
use brine_sls::{Facts, Keywords, Matches};
use serde_json::json;

use dry::DryRunHost;
pub use report::Report;
use report::lock;
use states::Linter;

/// What to check, and the minion to check it for.
pub struct Request {
    /// The folder of the states.
    pub tree: PathBuf,
    pub pillar_tree: Option<PathBuf>,
    /// The SLS files to check together. If empty, the top file and every SLS are checked.
    pub names: Vec<String>,
    pub id: MinionId,
    /// The user chose `id`, so it is an error if the top file gives that minion nothing.
    pub is_real_id: bool,
    /// The minion's config, for `config.get`.
    pub opts: Keywords,
    /// Grains that add to or replace those of this host.
    pub grains: Keywords,
    /// One more pillar SLS, as its file name and its contents.
    pub pillar_file: Option<(String, Vec<u8>)>,
    pub nodegroups: Nodegroups,
}

/// Checks a tree. `Err` means that the check could not be made; problems of the tree are in the
/// report.
pub fn lint(request: Request) -> Result<Report, String> {
    let _watch = brine_exec::memory_limit::watch("The tree");
    let report = Arc::new(Mutex::new(Report::default()));
    let mut facts = facts_without_pillar(&request);
    let pillar_of_all = pillar::load(&request, &mut facts, &report)?;

    let host = DryRunHost::new(request.tree, false, &report)?;
    missing_grains::check(&host, &request.grains, &report);
    let is_python =
        |path: &&String| path.starts_with('_') && path.contains('/') && path.ends_with(".py");
    let python = host.entries.iter().map(|entry| &entry.path).filter(is_python).cloned().collect();
    let has_pillar = request.pillar_tree.is_some() || request.pillar_file.is_some();
    let mut linter = Linter::new(host, facts, pillar_of_all, has_pillar, &report);
    let compiled = if request.names.is_empty() {
        linter.check_tree(request.is_real_id).map_err(|error| error.to_string())?
    } else {
        linter.check_applied(&Matches::named("base", request.names.clone()));
        request.names.len()
    };

    let mut report = std::mem::take(&mut *lock(&report));
    report.remove_duplicates();
    Ok(Report { python, compiled, ..report })
}

fn facts_without_pillar(request: &Request) -> Facts {
    let mut minion = MinionContext::default();
    minion.id = request.id.to_string();
    let own_opts = [
        ("id", json!(minion.id)),
        ("__cli", json!("salt-minion")),
        ("file_client", json!("remote")),
        ("test", json!(false)),
    ];
    let own_opts = own_opts.map(|(key, value)| (key.to_owned(), value));
    Facts {
        grains: brine_grains::core(&minion).into_iter().chain(request.grains.clone()).collect(),
        opts: request.opts.clone().into_iter().chain(own_opts).collect(),
        id: request.id.clone(),
        pillar: json!({}),
        nodegroups: request.nodegroups.clone(),
    }
}
