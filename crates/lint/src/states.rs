//! Compiles the states of a tree and checks them, for this minion and for every other target.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use brine_apply::check::Checker;
use brine_module_api::state::task::Task;
use brine_sls::pillar::Merging;
use brine_sls::states::{Chunk, High};
use brine_sls::{Error, Errors, Facts, Matches, Tree};

use crate::dry::DryRunHost;
use crate::inputs::{self, Known};
use crate::pillar::Loaded;
use crate::report::{Report, lock};
use crate::survey::{self, Checked};

pub struct Linter<'a> {
    tree: Tree,
    /// The same tree with the pillars of all targets, for the states that are meant for other
    /// minions.
    tree_of_others: Option<Tree>,
    host: Arc<DryRunHost>,
    report: &'a Mutex<Report>,
    pillar: Loaded,
    /// The states whose inputs have been checked, by SLS and key.
    checked: HashSet<(String, String)>,
    /// Those states.
    tasks: Vec<Task>,
    /// The SLS files that hold no states, by name.
    data_files: HashSet<String>,
}

impl<'a> Linter<'a> {
    pub fn new(
        host: Arc<DryRunHost>,
        facts: Facts,
        mut pillar: Loaded,
        report: &'a Mutex<Report>,
    ) -> Self {
        let tree_of_others = pillar.of_all.take().map(|mut pillar| {
            Merging::default().merge(&mut pillar, facts.pillar.clone());
            Tree::new(host.clone(), Facts { pillar, ..facts.clone() })
        });
        let tree = Tree::new(host.clone(), facts);
        Self {
            tree,
            tree_of_others,
            host,
            report,
            pillar,
            checked: HashSet::new(),
            tasks: Vec::new(),
            data_files: HashSet::new(),
        }
    }

    /// Returns the result's value, or else adds its errors to the report.
    fn note<T>(&self, result: Result<T, impl Into<Errors>>) -> Option<T> {
        result.map_err(|errors| lock(self.report).errors.extend(errors.into().0)).ok()
    }

    /// Like [`note`](Self::note), for files that were rendered since calls were last taken. What
    /// they were rendered with may be to blame.
    fn note_rendered<T>(&self, result: Result<T, Errors>) -> Option<T> {
        let calls = self.host.take_calls();
        let errors = match result {
            Ok(value) => return Some(value),
            Err(errors) => errors.0,
        };
        let mut report = lock(self.report);
        for error in errors {
            let calls = self.host.calls_before(&error).unwrap_or(calls);
            match calls.has_failed {
                false if self.pillar.has_error => report.after_pillar_error += 1,
                false if calls.has_skipped_python || self.pillar.has_skipped_python => {
                    report.possible_errors.push(error)
                }
                _ => report.errors.push(error),
            }
        }
        None
    }

    fn check<T>(&self, check: impl FnOnce(Checker) -> T) -> T {
        check(Checker { site: self.host.caller.at(&self.tree.view("base")), is_strict: true })
    }

    /// Like [`note`](Self::note), for the check of `high`. A wrong argument may be a stand-in for
    /// what Python gives, but an unknown state is none.
    fn note_checked(&self, result: Result<Vec<Task>, Errors>, high: &High) -> Option<Vec<Task>> {
        let errors = match result {
            Ok(tasks) => return Some(tasks),
            Err(errors) => errors.0,
        };
        let lenient = self.check(|it| Checker { is_strict: false, ..it }.unordered(high));
        let certain = lenient.err().map(|errors| errors.0).unwrap_or_default();
        let mut report = lock(self.report);
        for error in errors {
            let has_stand_in =
                self.host.calls_before(&error).is_some_and(|it| it.has_skipped_python);
            match has_stand_in && !certain.contains(&error) {
                true => report.possible_errors.push(error),
                false => report.errors.push(error),
            }
        }
        None
    }

    /// Whether some states may be missing or wrong, for want of what Python or the pillar gives.
    fn may_lack_states(&self) -> bool {
        self.pillar.has_error || self.host.has_unknown_states.load(Ordering::Relaxed)
    }

    fn gather(&mut self, matches: &Matches) -> Option<High> {
        self.host.take_calls();
        let high = self.tree.high(matches);
        self.note_rendered(high)
    }

    /// Like [`gather`](Self::gather), for SLS files that may be meant for other minions. If they
    /// fail with this minion's pillar, they are tried with the pillars of all targets.
    fn gather_for_any(&mut self, matches: &Matches) -> Option<High> {
        self.host.take_calls();
        let high = self.tree.high(matches).or_else(|errors| match &mut self.tree_of_others {
            Some(tree) => tree.high(matches),
            None => Err(errors),
        });
        self.note_rendered(high)
    }

    /// Checks the states that this minion would apply in one run.
    pub fn check_applied(&mut self, matches: &Matches) {
        let tasks = self.gather(matches).and_then(|high| {
            match self.check(|it| it.tasks(high.clone(), None)) {
                Err(_) if self.may_lack_states() => {
                    self.note_checked(self.check(|it| it.unordered(&high)), &high)
                }
                tasks => self.note_checked(tasks, &high),
            }
        });
        self.check_inputs(tasks.unwrap_or_default(), true);
    }

    /// Checks what the top file gives this minion, what it gives each target, and each SLS on its
    /// own. Returns the number of SLS files.
    pub fn check_tree(&mut self, is_real_id: bool) -> Result<usize, Error> {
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
        // An imported file that does not compile is taken to hold data, and is left out.
        names.retain(|name| {
            !imported.contains(name.rsplit('.').next().unwrap_or(name))
                || self.tree.high(&alone(name)).is_ok()
        });
        self.data_files = self.tree.names("base")?.iter().cloned().collect();
        for name in &names {
            self.data_files.remove(name);
        }
        let highs: Vec<High> =
            names.iter().filter_map(|it| self.gather_for_any(&alone(it))).collect();

        let chunks: Vec<_> = highs.iter().filter_map(|high| self.note(high.chunks())).collect();
        // If an SLS does not compile, requisites cannot be checked: it may have the state that one
        // refers to.
        let is_complete = chunks.len() == names.len() && !self.may_lack_states();
        let mut seen = HashSet::new();
        let is_new =
            |it: &Chunk| seen.insert([&it.sls, &it.id, &it.module, &it.name].map(String::clone));
        let all: Vec<Chunk> = chunks.into_iter().flatten().filter(is_new).collect();
        let extended: HashSet<String> =
            highs.iter().flat_map(High::extended).map(String::from).collect();

        let sets = (by_target.into_iter().map(|high| (high, false)))
            .chain(highs.into_iter().map(|high| (high, true)));
        for (high, is_alone) in sets {
            let (mut tasks, is_resolved) = match self.check(|it| it.tasks(high.clone(), None)) {
                Ok(tasks) => (tasks, true),
                // Its requisites may refer to an SLS that another target brings in.
                Err(_) => (
                    self.note_checked(self.check(|it| it.unordered(&high)), &high)
                        .unwrap_or_default(),
                    false,
                ),
            };
            if !is_resolved && is_complete {
                self.note(high.check_requisites_among(&all));
            }
            // Skip the states whose arguments an `extend` or a `use` would change, where that is
            // not applied in this set of files.
            tasks.retain(|Task { chunk, .. }| {
                let is_extended = extended.contains(&chunk.id) || extended.contains(&chunk.name);
                (is_resolved || !chunk.data.contains_key("use"))
                    && (!is_extended || (is_resolved && !is_alone))
            });
            self.check_inputs(tasks, false);
        }
        let scope = match has_top {
            true => format!(
                "templates are rendered only for {}, and only `base` is checked: lint other kinds of minion too, with --id and --grains-file",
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

    /// Checks the top file and what it gives this minion. Returns the SLS files of each target.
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
        let Loaded { is_given, has_error, has_skipped_python, .. } = self.pillar;
        let known = Known { is_applied, has_pillar: is_given && !has_error && !has_skipped_python };
        for mut task in tasks {
            lock(self.report).warnings.extend(std::mem::take(&mut task.warnings));
            if self.checked.insert((task.chunk.sls.clone(), task.key().text())) {
                let found = inputs::check(&task, &mut self.tree, &self.host, known);
                let mut report = lock(self.report);
                report.errors.extend(found.errors);
                match has_error {
                    true => report.after_pillar_error += found.possible_errors.len(),
                    false => report.possible_errors.extend(found.possible_errors),
                }
                self.tasks.push(task);
            }
        }
    }

    /// Adds what the checked files need to the report.
    pub fn survey(&self, is_whole_tree: bool) {
        let holds_states = |path: &str| {
            let name = path.strip_suffix("/init.sls").or(path.strip_suffix(".sls"));
            name.is_some_and(|name| !self.data_files.contains(&name.replace('/', ".")))
        };
        let checked = Checked {
            is_whole_tree,
            is_pillar: false,
            holds_states: &holds_states,
            tasks: &self.tasks,
        };
        survey::add_to_report(&self.host, &self.tree, checked, self.report);
    }
}
