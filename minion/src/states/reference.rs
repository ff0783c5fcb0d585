//! The reference page of states, and their part of `brine doc`, from the declarations.

use super::table::{self, Declaration, STATES};
use crate::functions::reference::{fits, in_markdown, in_plain_text};

fn remarks(state: &Declaration) -> String {
    let list = |names: &str| {
        names
            .split_whitespace()
            .map(|name| format!("`{}`", name.trim_start_matches('!')))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let parts = [("Without effect", state.idle), ("Not supported", state.lacks)];
    let parts = parts
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(label, names)| format!("{label}: {}.", list(names)));
    parts.collect::<Vec<_>>().join(" ")
}

/// Markdown.
pub fn reference() -> String {
    let mut page = format!("\n## Every state\n{}", in_markdown(table::common()));
    let is_alike = |a: &Declaration, b: &Declaration| {
        (a.describe)().1 == (b.describe)().1 && remarks(a) == remarks(b)
    };
    for group in STATES.chunk_by(is_alike) {
        page += &format!(
            "\n## {}\n\n",
            group.iter().map(|state| state.name).collect::<Vec<_>>().join(", ")
        );
        for state in group {
            let label =
                if group.len() > 1 { format!("- `{}`: ", state.name) } else { String::new() };
            page += &format!("{label}{}\n", (state.describe)().0);
        }
        page += &in_markdown(&(group[0].describe)().1);
        page.extend(
            Some(remarks(&group[0]))
                .filter(|text| !text.is_empty())
                .map(|text| format!("\n{text}\n")),
        );
    }
    page
}

/// Each state's name and plain text. A name is a state, a module or a glob.
pub fn manual(names: &[String]) -> Vec<(&'static str, String)> {
    let common: Vec<&str> = table::common().iter().map(|parameter| &*parameter.name).collect();
    let common = format!("Like every state, it also takes requisites, and {}.", common.join(", "));
    let describe = |state: &Declaration| {
        let (summary, parameters) = (state.describe)();
        let rest = format!("{}\n{common}", remarks(state));
        (state.name, format!("{}\n\n{}", in_plain_text(summary, parameters), rest.trim()))
    };
    STATES.iter().filter(|state| fits(names, state.name)).map(describe).collect()
}
