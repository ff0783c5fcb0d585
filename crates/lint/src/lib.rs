//! Finds what would make `state.apply` refuse a tree or fail, with no master. It runs nothing.

mod dry;
mod inputs;
mod lacking_grains;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use brine_apply::check::Checker;
use brine_exec::context::MinionContext;
use brine_messages::MinionId;
use brine_module_api::state::task::Task;
use brine_modules::REGISTRY;
use brine_sls::pillar::Merging;
use brine_sls::states::{Chunk, High};
use brine_sls::target::Nodegroups;
use brine_sls::{Error, Errors, Facts, Host, InMemory, Keywords, Matches, Tree};
use serde_json::{Value as Json, json};

use dry::{Dry, lock};
use inputs::Known;

pub struct Request {
    pub tree: PathBuf,
    pub pillar_tree: Option<PathBuf>,
    /// With none, the top file and every SLS.
    pub names: Vec<String>,
    pub id: MinionId,
    /// The user has named that minion, so the top file must give it something.
    pub is_real_id: bool,
    /// The minion's config, for `config.get`.
    pub opts: Keywords,
    pub grains: Keywords,
    /// A pillar SLS: its name, and what it holds.
    pub pillar_file: Option<(String, Vec<u8>)>,
    pub nodegroups: Nodegroups,
}

#[derive(Default)]
pub struct Report {
    pub errors: Vec<Error>,
    /// These may come of lint's stand-ins, or of a pillar or an environment that it was not given.
    pub doubts: Vec<Error>,
    /// Functions that templates call, each with what to use instead.
    pub lacking: BTreeMap<String, String>,
    pub python: Vec<String>,
    /// Functions that got a stand-in result.
    pub not_run: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
    pub compiled: usize,
}

pub fn lint(request: Request) -> Result<Report, String> {
    let _watch = brine_exec::memory_limit::watch("The tree");
    let report = Arc::new(Mutex::new(Report::default()));
    let mut minion = MinionContext::default();
    minion.id = request.id.to_string();
    let own_opts = [
        ("id", json!(minion.id)),
        ("__cli", json!("salt-minion")),
        ("file_client", json!("remote")),
        ("test", json!(false)),
    ];
    let mut facts = Facts {
        grains: brine_grains::core(&minion).into_iter().chain(request.grains.clone()).collect(),
        opts: request.opts.into_iter().chain(own_opts.map(|(key, it)| (key.into(), it))).collect(),
        id: request.id,
        pillar: json!({}),
        nodegroups: request.nodegroups,
    };
    let has_pillar = request.pillar_tree.is_some() || request.pillar_file.is_some();
    let mut pillar_of_all = None;
    if let Some(root) = request.pillar_tree {
        let host = Dry::new(root, true, &report)?;
        lacking_grains::check(&host, &request.grains, &report);
        let compiled = compile_pillar(host.clone(), &facts);
        if request.names.is_empty() {
            pillar_of_all = Some(check_pillars_of_others(&host, &facts, &report));
        }
        match compiled {
            Ok(pillar) => facts.pillar = pillar,
            Err(error) => lock(&report).errors.insert(0, in_pillar(error)),
        }
    }
    if let Some((name, bytes)) = request.pillar_file {
        let top = b"base: {'*': [given]}".into();
        let files = InMemory(vec![("top.sls".into(), top), ("given.sls".into(), bytes)]);
        let pillar = compile_pillar(Arc::new(files), &facts)
            .map_err(|error| error.to_string().replacen("given.sls", &name, 1))?;
        Merging::default().merge(&mut facts.pillar, pillar);
    }
    if facts.pillar.get("schedule").is_some() {
        lock(&report).warnings.insert("the pillar has a `schedule`, and Brine reads only that of a minion's config: have a state write it to minion.d".into());
    }

    let host = Dry::new(request.tree, false, &report)?;
    lacking_grains::check(&host, &request.grains, &report);
    let is_python =
        |path: &&String| path.starts_with('_') && path.contains('/') && path.ends_with(".py");
    let python = host.entries.iter().map(|entry| &entry.path).filter(is_python).cloned().collect();
    let tree_of_others = pillar_of_all.map(|mut pillar| {
        Merging::default().merge(&mut pillar, facts.pillar.clone());
        Tree::new(host.clone(), Facts { pillar, ..facts.clone() })
    });
    let tree = Tree::new(host.clone(), facts);
    let mut linter =
        Linter { tree, tree_of_others, host, report: &report, has_pillar, checked: HashSet::new() };
    let compiled = if request.names.is_empty() {
        linter.check_tree(request.is_real_id).map_err(|error| error.to_string())?
    } else {
        linter.check_applied(&Matches::named("base", request.names.clone()));
        request.names.len()
    };

    let mut report = std::mem::take(&mut *lock(&report));
    // One fault is met in each set of SLS files that has it, perhaps with another hint.
    let mut seen = HashSet::new();
    let mut is_new =
        |error: &Error| seen.insert(error.to_string().lines().next().map(String::from));
    report.errors.retain(&mut is_new);
    report.doubts.retain(is_new);
    Ok(Report { python, compiled, ..report })
}

fn compile_pillar(host: Arc<dyn Host>, facts: &Facts) -> Result<Json, Error> {
    brine_sls::pillar::compile(
        &mut Tree::new(host, facts.clone()),
        Some("base"),
        Merging::default(),
    )
}

/// The pillar's files may have the same names as those of the states.
fn in_pillar(error: Error) -> Error {
    Error::new(format!("in the pillar, {error}"))
}

/// A minion whose pillar does not render applies nothing, so this tries each SLS of the top file.
/// Returns them all merged.
fn check_pillars_of_others(host: &Arc<Dry>, facts: &Facts, report: &Mutex<Report>) -> Json {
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
        host.give_only(&name);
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
        // A template may well render for the minions that it is meant for.
        let is_template = text.windows(2).any(|pair| pair == b"{{" || pair == b"{%");
        let mut tree = Tree::new(host.clone(), facts.clone());
        if is_template
            && !host.take_calls().has_failed
            && inputs::parses(&mut tree, &name, &String::from_utf8_lossy(&text))
        {
            lock(report).doubts.push(error);
        } else {
            lock(report).errors.push(error);
        }
    }
    all
}

struct Linter<'a> {
    tree: Tree,
    /// With the pillar of every target, for the states that are meant for other minions.
    tree_of_others: Option<Tree>,
    host: Arc<Dry>,
    report: &'a Mutex<Report>,
    has_pillar: bool,
    /// The states whose inputs have been checked, by SLS and key.
    checked: HashSet<(String, String)>,
}

impl Linter<'_> {
    /// Records the errors, if there are any.
    fn note<T>(&self, result: Result<T, impl Into<Errors>>) -> Option<T> {
        result.map_err(|errors| lock(self.report).errors.extend(errors.into().0)).ok()
    }

    fn checker(&self) -> Checker<'_> {
        Checker {
            registry: &REGISTRY,
            tree: &self.tree,
            programs: &self.host.entries,
            is_strict: true,
        }
    }

    fn gather(&mut self, matches: &Matches) -> Option<High> {
        self.host.take_calls();
        let high = self.tree.high(matches);
        self.note(high)
    }

    /// For SLS files that this minion may not get.
    fn gather_for_any(&mut self, matches: &Matches) -> Option<High> {
        self.host.take_calls();
        let high = self.tree.high(matches).or_else(|errors| match &mut self.tree_of_others {
            Some(tree) => tree.high(matches),
            None => Err(errors),
        });
        self.note(high)
    }

    /// Checks all that this minion would apply in one run.
    fn check_applied(&mut self, matches: &Matches) {
        let tasks = self.gather(matches).and_then(|it| self.note(self.checker().tasks(it, None)));
        self.check_inputs(tasks.unwrap_or_default(), true);
    }

    /// Checks what the top file gives this minion, what it gives each target, and each SLS on its
    /// own. Returns the number of SLS files.
    fn check_tree(&mut self, is_real_id: bool) -> Result<usize, Error> {
        let mut names = self.tree.names("base")?.to_vec();
        let has_top = names.iter().any(|name| name == "top");
        // Formulas keep the pillar of their tests beside their states.
        names.retain(|name| {
            name != "top" && !name.split('.').any(|part| ["pillar", "_pillar"].contains(&part))
        });
        let by_target = if has_top { self.check_top(is_real_id) } else { Vec::new() };
        let by_target: Vec<High> =
            by_target.iter().filter_map(|it| self.gather_for_any(it)).collect();
        let alone = |name: &String| Matches::named("base", [name.clone()]);
        let imported = self.host.imported_sls_files();
        names.retain(|name| {
            !imported.contains(name.rsplit('.').next().unwrap_or(name))
                || self.tree.high(&alone(name)).is_ok()
        });
        let highs: Vec<High> =
            names.iter().filter_map(|it| self.gather_for_any(&alone(it))).collect();

        let chunks: Vec<_> = highs.iter().filter_map(|high| self.note(high.chunks())).collect();
        // An SLS that does not compile may have the state that a requisite refers to.
        let is_complete = chunks.len() == names.len();
        let mut seen = HashSet::new();
        let is_new =
            |it: &Chunk| seen.insert([&it.sls, &it.id, &it.module, &it.name].map(String::clone));
        let all: Vec<Chunk> = chunks.into_iter().flatten().filter(is_new).collect();
        let extended: HashSet<String> =
            highs.iter().flat_map(High::extended).map(String::from).collect();

        let sets = (by_target.into_iter().map(|high| (high, false)))
            .chain(highs.into_iter().map(|high| (high, true)));
        for (high, is_alone) in sets {
            let (mut tasks, is_resolved) = match self.checker().tasks(high.clone(), None) {
                Ok(tasks) => (tasks, true),
                // It may rely on an SLS that another target brings in.
                Err(_) => (self.note(self.checker().unordered(&high)).unwrap_or_default(), false),
            };
            if !is_resolved && is_complete {
                self.note(high.check_requisites_among(&all));
            }
            // An `extend` or a `use` that is not in force here may give a state other arguments.
            tasks.retain(|Task { chunk, .. }| {
                let is_extended = extended.contains(&chunk.id) || extended.contains(&chunk.name);
                (is_resolved || !chunk.data.contains_key("use"))
                    && (!is_extended || (is_resolved && !is_alone))
            });
            self.check_inputs(tasks, false);
        }
        let scope = match has_top {
            true => format!(
                "templates are rendered only for {}, and only `base` is checked: try --id and --grains-file too",
                self.tree.facts().id
            ),
            false => {
                "with no top.sls, a requisite may refer to any SLS: name the files that go together"
                    .into()
            }
        };
        lock(self.report).warnings.insert(scope);
        Ok(names.len())
    }

    /// Returns the SLS files of each target.
    fn check_top(&mut self, is_real_id: bool) -> Vec<Matches> {
        let listed = self.tree.check_top("base", false);
        let Some(listed) = self.note(listed) else { return Vec::new() };
        lock(self.report).errors.extend(listed.into_iter().filter_map(Result::err));
        let own = self.tree.top(Some("base"));
        match self.note(own) {
            Some(matches) if matches.is_empty() && is_real_id => {
                let message = format!("top.sls gives {} no state in `base`", self.tree.facts().id);
                let error = Error::new(message).hint("match it there, or give --grains-file");
                lock(self.report).errors.push(error);
            }
            Some(matches) => self.check_applied(&matches),
            None => {}
        }
        self.tree.top_by_target("base").unwrap_or_default()
    }

    fn check_inputs(&mut self, tasks: Vec<Task>, is_applied: bool) {
        let known = Known { is_applied, has_pillar: self.has_pillar };
        for task in tasks {
            if self.checked.insert((task.chunk.sls.clone(), task.key().text())) {
                let found = inputs::check(&task, &mut self.tree, &self.host, known);
                let mut report = lock(self.report);
                report.errors.extend(found.errors);
                report.doubts.extend(found.doubts);
            }
            lock(self.report).warnings.extend(task.warnings);
        }
    }
}
