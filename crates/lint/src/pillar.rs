//! Renders the pillar that the states are checked with, and checks the pillar's own tree.

use std::sync::{Arc, Mutex};

use brine_sls::pillar::Merging;
use brine_sls::{Error, Facts, Host, InMemory, Tree};
use serde_json::{Value as Json, json};

use crate::dry::DryRunHost;
use crate::report::{Report, lock};
use crate::{Request, inputs, missing_grains};

/// Puts the minion's pillar into `facts`. If the whole tree is checked and has a pillar tree, this
/// returns the pillars of all targets merged, for the states that are meant for other minions.
pub fn load(
    request: &Request,
    facts: &mut Facts,
    report: &Arc<Mutex<Report>>,
) -> Result<Option<Json>, String> {
    let mut pillar_of_all = None;
    if let Some(root) = &request.pillar_tree {
        let host = DryRunHost::new(root.clone(), true, report)?;
        missing_grains::check(&host, &request.grains, report);
        let compiled = compile_pillar(host.clone(), facts);
        if request.names.is_empty() {
            pillar_of_all = Some(check_pillars_of_others(&host, facts, report));
        }
        match compiled {
            Ok(pillar) => facts.pillar = pillar,
            Err(error) => lock(report).errors.insert(0, in_pillar(error)),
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
    Ok(pillar_of_all)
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
