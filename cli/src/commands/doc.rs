//! `brine doc`: describes functions and states, from their declarations in the registry.

use brine_module_api::reference;
use brine_modules::REGISTRY;

use crate::display;
use crate::failure::{Exit, Failure};

/// The name and the help text of each function and state that matches. States are marked, because a
/// state may have the same name as a function.
fn manual(names: &[String]) -> Vec<(String, String)> {
    let of_states = reference::states::manual(&REGISTRY, names)
        .into_iter()
        .map(|(name, text)| (format!("{name} (state)"), text));
    reference::functions::manual(&REGISTRY, names)
        .into_iter()
        .map(|(name, text)| (name.into(), text))
        .chain(of_states)
        .collect()
}

fn first_sentence(text: &str) -> &str {
    let first_line = text.lines().next().unwrap_or_default();
    first_line.split_inclusive(". ").next().unwrap_or_default().trim()
}

pub fn run(names: &[String]) -> Result<(), Failure> {
    if names.iter().any(|name| ["_modules", "_grains", "_states"].contains(&name.as_str())) {
        return Ok(display::print(include_str!("../../../docs/extending.md"))?);
    }
    if let Some(name) = names.iter().find(|name| manual(std::slice::from_ref(name)).is_empty()) {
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
            format!("there is no function, state or module {name}: {advice}"),
        ));
    }
    let mut entries = manual(names);
    entries.sort();
    let width = entries.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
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
