//! `brine doc`

use brine_module_api::reference;
use brine_modules::REGISTRY;

use crate::display;
use crate::failure::{Exit, Failure};

/// A state may have the name of a function.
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
        display::print(&match names {
            [] => format!(
                "{name:width$}  {}\n",
                text.lines()
                    .next()
                    .unwrap_or_default()
                    .split_inclusive(". ")
                    .next()
                    .unwrap_or_default()
                    .trim()
            ),
            _ => format!(
                "{name}:\n\n    {}\n\n",
                text.replace('\n', "\n    ").replace("\n    \n", "\n\n")
            ),
        })?;
    }
    if names.is_empty() {
        display::note(
            "`brine doc NAME` describes one, and `brine doc _modules` or `_states` how to write your own.",
        );
    }
    Ok(())
}
