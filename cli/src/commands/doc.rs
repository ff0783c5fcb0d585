//! `brine doc`

use brine_minion::functions;

use crate::display;
use crate::failure::{Exit, Failure};

pub fn run(names: &[String]) -> Result<(), Failure> {
    if names.iter().any(|name| ["_modules", "_grains"].contains(&name.as_str())) {
        return Ok(display::print(include_str!("../../../docs/extending.md"))?);
    }
    if let Some(name) =
        names.iter().find(|name| functions::manual(std::slice::from_ref(name)).is_empty())
    {
        return Err(Failure::new(
            Exit::Failed,
            format!("there is no function or module {name}: {}", functions::advice(name)),
        ));
    }
    let mut entries = functions::manual(names);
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
            "`brine doc NAME` describes one, and `brine doc _modules` how to write your own.",
        );
    }
    Ok(())
}
