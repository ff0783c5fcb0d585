//! `brine doc`: describes functions and states, from their declarations in the registry, and from
//! the source of the Python in this host's `file_roots`.

use std::collections::BTreeMap;
use std::path::Path;

use brine_config::CommonConfig;
use brine_fileserver::local::LocalTree;
use brine_fileserver::python::{self, Definition, PythonFile};
use brine_module_api::reference;
use brine_modules::REGISTRY;

use crate::display;
use crate::failure::{Exit, Failure};

const STATE_MARK: &str = " (state)";

/// The functions and states of the tree's Python, in the form of [`manual`]. It is read, not run.
fn of_tree(config_dir: &Path) -> Vec<(String, String)> {
    let role = if config_dir.join("master").exists() { "master" } else { "minion" };
    let Ok(config) = CommonConfig::load(config_dir, role) else { return Vec::new() };
    let tree = LocalTree::new(config.file_roots);
    let mut found = Vec::new();
    for (folder, mark) in [(python::MODULES, ""), (python::STATES, STATE_MARK)] {
        for entry in tree.entries_from("base", &format!("{folder}/")).unwrap_or_default() {
            let Ok(Some(source)) = tree.read("base", &entry.path) else { continue };
            let Some(file) = PythonFile::scan(&entry.path, &source) else { continue };
            let module = file.modules.iter().find(|name| **name != file.name).unwrap_or(&file.name);
            for Definition { name, signature, docstring } in
                python::definitions(&String::from_utf8_lossy(&source))
            {
                let text = format!("{docstring}\n\n{module}.{name}{signature}, in {}", file.path);
                let text = Vec::from_iter(text.trim().lines().map(display::escape_line)).join("\n");
                found.push((format!("{}.{name}{mark}", display::escape_line(module)), text));
            }
        }
    }
    found
}

/// The name and the help text of each function and state that matches. States are marked, because a
/// state may have the same name as a function.
fn manual(names: &[String], of_tree: &[(String, String)]) -> BTreeMap<String, String> {
    let is_selected = |name: &str| reference::is_selected(names, name.trim_end_matches(STATE_MARK));
    let of_states = reference::states::manual(&REGISTRY, names)
        .into_iter()
        .map(|(name, text)| (format!("{name}{STATE_MARK}"), text));
    reference::functions::manual(&REGISTRY, names)
        .into_iter()
        .map(|(name, text)| (name.into(), text))
        .chain(of_states)
        .chain(of_tree.iter().filter(|(name, _)| is_selected(name)).cloned())
        .collect()
}

fn first_sentence(text: &str) -> &str {
    let first_line = text.lines().next().unwrap_or_default();
    first_line.split_inclusive(". ").next().unwrap_or_default().trim()
}

pub fn run(config_dir: &Path, names: &[String]) -> Result<(), Failure> {
    if names.iter().any(|name| ["_modules", "_grains", "_states"].contains(&name.as_str())) {
        return Ok(display::print(include_str!("../../../docs/extending.md"))?);
    }
    let of_tree = of_tree(config_dir);
    if let Some(name) =
        names.iter().find(|name| manual(std::slice::from_ref(name), &of_tree).is_empty())
    {
        let meant = brine_sls::suggest::closest(
            name,
            reference::states::manual(&REGISTRY, &[]).into_iter().map(|(name, _)| name),
        );
        let advice = meant.map_or_else(
            || REGISTRY.function_advice(name),
            |meant| format!("did you mean `{meant}`?"),
        );
        return Err(Failure::new(
            Exit::Failed,
            format!(
                "there is no function, state or module {name}: {advice} For what only a minion has, such as Salt's library, call sys.doc."
            ),
        ));
    }
    let entries = manual(names, &of_tree);
    let width = entries.keys().map(String::len).max().unwrap_or(0);
    for (name, text) in entries {
        let entry = if names.is_empty() {
            format!("{name:width$}  {}\n", first_sentence(&text))
        } else {
            let indented = text.replace('\n', "\n    ").replace("\n    \n", "\n\n");
            format!("{name}:\n\n    {indented}\n\n")
        };
        display::print(&entry)?;
    }
    if names.is_empty() {
        display::note(
            "`brine doc NAME` describes one, and `brine doc _modules` or `_states` how to write your own.",
        );
    }
    Ok(())
}
