//! Renders the pillar that the states are checked with, and checks the pillar's own tree.

use std::sync::{Arc, Mutex};

use brine_apply::needs::Needs;
use brine_module_api::calls::Caller;
use brine_sls::pillar::Merging;
use brine_sls::{Error, Facts, Host, InMemory, Tree};
use serde_json::{Value as Json, json};

use crate::dry::DryRunHost;
use crate::report::{Report, lock};
use crate::survey::{self, Checked};
use crate::{Request, inputs, missing_grains};

/// What is known of the pillar, beyond the minion's own.
#[derive(Default)]
pub struct Loaded {
    /// The user gave lint a pillar.
    pub is_given: bool,
    /// Part of the minion's pillar does not render, so states that read it may fail for that alone.
    pub has_error: bool,
    /// Python has a part in it, for which lint has only stand-ins.
    pub has_skipped_python: bool,
    /// If the whole tree is checked, the pillars of all targets merged, for the states that are
    /// meant for other minions.
    pub of_all: Option<Json>,
}

/// Puts the minion's pillar into `facts`.
pub fn load(
    request: &Request,
    caller: impl FnOnce() -> Result<Caller, String>,
    facts: &mut Facts,
    report: &Arc<Mutex<Report>>,
) -> Result<Loaded, String> {
    let is_given = request.pillar_tree.is_some() || request.pillar_file.is_some();
    let mut loaded = Loaded { is_given, ..Loaded::default() };
    if let Some(root) = &request.pillar_tree {
        let host = DryRunHost::new(root.clone(), caller()?, report)?;
        missing_grains::check(&host, &request.grains, report);
        let compiled = compile_pillar(host.clone(), facts);
        let calls = host.take_calls();
        loaded.has_skipped_python = calls.has_skipped_python;
        if request.names.is_empty() {
            loaded.of_all = Some(check_pillars_of_others(&host, facts, report));
        }
        survey(&host, facts, request.names.is_empty(), report);
        match compiled {
            Ok(pillar) => facts.pillar = pillar,
            Err(error) => {
                loaded.has_error = true;
                let mut report = lock(report);
                let is_doubtful = calls.has_skipped_python && !calls.has_failed;
                if is_doubtful { &mut report.possible_errors } else { &mut report.errors }
                    .insert(0, in_pillar(error));
            }
        }
    }
    if let Some((name, bytes)) = &request.pillar_file {
        // The file is rendered as a tree of its own. An error must show the user's name for it.
        let top = b"base: {'*': [given]}".into();
        let files = InMemory(vec![("top.sls".into(), top), ("given.sls".into(), bytes.clone())]);
        let pillar = compile_pillar(Arc::new(files), facts)
            .map_err(|error| error.to_string().replacen("given.sls", name, 1))?;
        Merging::default().merge(&mut facts.pillar, pillar);
    }
    if facts.pillar.get("schedule").is_some() {
        let warning = "the pillar has a `schedule`, and Brine reads only that of a minion's config: have a state write it to minion.d";
        lock(report).warnings.insert(warning.into());
    }
    Ok(loaded)
}

/// Adds what the pillar needs to the report, with each item marked as the pillar's.
fn survey(host: &Arc<DryRunHost>, facts: &Facts, is_whole_tree: bool, report: &Mutex<Report>) {
    let found = Mutex::default();
    let checked = Checked { is_whole_tree, is_pillar: true, holds_states: &|_| false, tasks: &[] };
    survey::add_to_report(host, &Tree::new(host.clone(), facts.clone()), checked, &found);
    let Needs { native, python, packages, library, unserved } =
        std::mem::take(&mut lock(&found).needs);
    let mut report = lock(report);
    if !python.is_empty() || !library.is_empty() {
        report.warnings.insert(
            "the pillar runs Python, which needs `pillar_allow_cmd: true` in the master's config"
                .into(),
        );
    }
    let marked = |item| format!("{item} (in the pillar)");
    report.needs.extend(Needs {
        native,
        packages,
        python: python.into_iter().map(marked).collect(),
        library: library.into_iter().map(marked).collect(),
        unserved: unserved.into_iter().map(|(item, advice)| (marked(item), advice)).collect(),
    });
}

fn compile_pillar(host: Arc<dyn Host>, facts: &Facts) -> Result<Json, Error> {
    let mut tree = Tree::new(host, facts.clone());
    brine_sls::pillar::compile(&mut tree, Some("base"), Merging::default())
}

/// Says that an error is in the pillar, whose files may have the same names as those of the states.
fn in_pillar(error: Error) -> Error {
    Error::new(format!("in the pillar, {error}"))
}

/// Renders each SLS of the pillar's top file, whichever minions it is for, since a minion whose
/// pillar does not render applies nothing. Returns the data of all these files, merged.
fn check_pillars_of_others(host: &Arc<DryRunHost>, facts: &Facts, report: &Mutex<Report>) -> Json {
    let mut all = json!({});
    let listed = Tree::new(host.clone(), facts.clone()).check_top("base", true);
    for entry in listed.unwrap_or_else(|error| vec![Err(error)]) {
        let name = match entry {
            Ok(name) => name,
            Err(error) => {
                lock(report).errors.push(in_pillar(error));
                continue;
            }
        };
        host.override_top(&name);
        host.take_calls();
        let error = match compile_pillar(host.clone(), facts) {
            Ok(pillar) => {
                Merging::default().merge(&mut all, pillar);
                continue;
            }
            Err(error) => in_pillar(error),
        };
        let stem = name.replace('.', "/");
        let text = [format!("{stem}.sls"), format!("{stem}/init.sls")]
            .iter()
            .find_map(|path| host.read("base", path).ok().flatten())
            .unwrap_or_default();
        // A template that fails for this minion may still render for the minions that it is meant
        // for.
        let is_template = text.windows(2).any(|pair| pair == b"{{" || pair == b"{%");
        let mut tree = Tree::new(host.clone(), facts.clone());
        if is_template
            && !host.take_calls().has_failed
            && inputs::parses(&mut tree, &name, &String::from_utf8_lossy(&text))
        {
            lock(report).possible_errors.push(error);
        } else {
            lock(report).errors.push(error);
        }
    }
    all
}
