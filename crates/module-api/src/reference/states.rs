//! The reference page of states, and their part of `brine doc`, from the declarations.

use super::{in_markdown, in_plain_text, is_selected};
use crate::state::common::Common;
use crate::{Registry, StateFunction};

/// The sentences that list Salt's arguments which the state ignores or does not support.
fn remarks(state: &StateFunction) -> String {
    let unsupported = state.fixed_arguments().map(|(name, _)| name).collect();
    let parts = [("Without effect", state.ignored.to_vec()), ("Not supported", unsupported)];
    let parts = parts.iter().filter(|(_, names)| !names.is_empty());
    let sentences = parts.map(|(label, names)| format!("{label}: `{}`.", names.join("`, `")));
    sentences.collect::<Vec<_>>().join(" ")
}

/// The page, in Markdown. Adjacent states with equal arguments share a table.
pub fn page(registry: &Registry) -> String {
    let mut page = format!("\n## Every state\n{}", in_markdown(Common::parameters()));
    let is_alike = |a: &&StateFunction, b: &&StateFunction| {
        (a.describe)().1 == (b.describe)().1 && remarks(a) == remarks(b)
    };
    let states: Vec<_> = registry.states().collect();
    for group in states.chunk_by(is_alike) {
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
        let remarks = remarks(group[0]);
        if !remarks.is_empty() {
            page += &format!("\n{remarks}\n");
        }
    }
    page
}

/// The name and the plain-text description of each state that `names` selects.
pub fn manual(registry: &Registry, names: &[String]) -> Vec<(&'static str, String)> {
    let common: Vec<&str> = Common::parameters().iter().map(|parameter| &*parameter.name).collect();
    let common = format!("Like every state, it also takes requisites, and {}.", common.join(", "));
    let describe = |state: &StateFunction| {
        let (summary, parameters) = (state.describe)();
        let rest = format!("{}\n{common}", remarks(state));
        (state.name, format!("{}\n\n{}", in_plain_text(summary, parameters), rest.trim()))
    };
    registry.states().filter(|state| is_selected(names, state.name)).map(describe).collect()
}
