//! Reads the sources of a tree for the report of what it needs.

use std::sync::Mutex;

use brine_apply::needs::Survey;
use brine_fileserver::python::{GRAINS, PILLAR};
use brine_module_api::state::task::Task;
use brine_sls::Tree;

use crate::dry::DryRunHost;
use crate::report::{Report, lock};

/// The endings of files that are templates, whether or not any state of this minion renders them.
const TEMPLATES: [&str; 3] = [".sls", ".jinja", ".j2"];

/// What was checked, which decides what is read.
pub struct Checked<'a> {
    /// Every SLS and all Python count, and not only those that were used.
    pub is_whole_tree: bool,
    pub is_pillar: bool,
    /// The files that hold states, as opposed to data, by their paths.
    pub holds_states: &'a dyn Fn(&str) -> bool,
    pub tasks: &'a [Task],
}

pub fn add_to_report(host: &DryRunHost, tree: &Tree, checked: Checked, report: &Mutex<Report>) {
    let view = tree.view("base");
    let mut survey = Survey::new(host.caller.at(&view));
    checked.tasks.iter().for_each(|task| survey.add_task(task));
    let rendered = lock(&host.rendered).clone();
    let is_template =
        |path: &str| checked.is_whole_tree && TEMPLATES.iter().any(|it| path.ends_with(it));
    for path in host.files_under("").filter(|path| rendered.contains(*path) || is_template(path)) {
        let text = host.text(path);
        match path.ends_with(".sls") {
            true => survey.add_sls(path, &text),
            false => survey.add_template(&text),
        }
        if (checked.holds_states)(path) {
            survey.add_states_in(&text);
        }
    }
    if checked.is_pillar {
        survey.add_files(|file| file.folder() == PILLAR);
    } else {
        survey.add_files(|file| file.folder() == GRAINS || checked.is_whole_tree);
    }
    let needs = survey.finish();
    lock(report).needs.extend(needs);
}
