//! Finds what would make `state.apply` refuse a tree or fail, with no master. It runs nothing
//! of the tree.

mod dry;
mod inputs;
mod missing_grains;
mod pillar;
mod report;
mod states;
mod survey;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use brine_config::PythonConfig;
use brine_exec::Executor;
use brine_exec::context::MinionContext;
use brine_messages::MinionId;
use brine_module_api::calls::{Caller, Role};
use brine_modules::REGISTRY;
use brine_sls::target::Nodegroups;
use brine_sls::{Facts, Keywords, Matches};
use serde_json::json;
use tempfile::TempDir;

pub use brine_apply::needs::Needs;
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
    /// The interpreter in which to look for Salt's library.
    pub python: PythonConfig,
}

/// Checks a tree. `Err` means that the check could not be made; problems of the tree are in the
/// report.
pub fn lint(request: Request) -> Result<Report, String> {
    let _watch = brine_exec::memory_limit::watch("The tree");
    let report = Arc::new(Mutex::new(Report::default()));
    let mut facts = facts_without_pillar(&request);
    let cache = TempDir::with_prefix("brine-lint-")
        .map_err(|error| format!("lint needs a temporary folder: {error}"))?;
    let minion = MinionContext::of_roots(
        request.id.as_str(),
        std::slice::from_ref(&request.tree),
        cache.path(),
    );
    let executor = Executor::standalone().with_minion(minion);
    let caller = |is_pillar| {
        Caller::of_base(&REGISTRY, &executor, Role::Lint { is_pillar }, &request.python)
            .map_err(|it| it.reason)
    };
    let pillar = pillar::load(&request, || caller(true), &mut facts, &report)?;

    let host = DryRunHost::new(request.tree.clone(), caller(false)?, &report)?;
    missing_grains::check(&host, &request.grains, &report);
    let mut linter = Linter::new(host.clone(), facts, pillar, &report);
    let compiled = if request.names.is_empty() {
        linter.check_tree(request.is_real_id).map_err(|error| error.to_string())?
    } else {
        linter.check_applied(&Matches::named("base", request.names.clone()));
        request.names.len()
    };

    linter.survey(request.names.is_empty());

    let mut report = std::mem::take(&mut *lock(&report));
    report.remove_duplicates();
    let has_library = !report.needs.unserved.is_empty() && host.caller.python.has_library();
    Ok(Report { has_library, compiled, ..report })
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
