//! The reference page of functions, and their part of `brine doc`.

use brine_sls::TemplateFunction;

use super::{in_markdown, in_plain_text, is_selected};
use crate::Registry;

/// The page, in Markdown. Adjacent functions with equal arguments share a table.
pub fn page(registry: &Registry) -> String {
    let mut page = String::new();
    let functions: Vec<_> = registry.functions().collect();
    for group in functions.chunk_by(|a, b| (a.parameters)() == (b.parameters)()) {
        let names: Vec<&str> = group.iter().map(|function| function.name).collect();
        page += &format!("\n## {}\n\n", names.join(", "));
        for function in group {
            page += &match group {
                [_] => format!("{}\n", function.summary),
                _ => format!("- `{}`: {}\n", function.name, function.summary),
            };
        }
        page += &in_markdown((group[0].parameters)());
    }
    page += "\n## Functions of the template engine\n\nThese need only the minion's grains, its pillar and the tree's files. They are meant for templates, and a job can call them too.\n\n";
    for TemplateFunction { name, signature, summary, .. } in registry.template_functions() {
        page += &format!("- `{name}({signature})`: {summary}\n");
    }
    page
}

/// The name and the plain-text description of each function that `names` selects.
pub fn manual(registry: &Registry, names: &[String]) -> Vec<(&'static str, String)> {
    let declared = (registry.functions())
        .filter(|function| is_selected(names, function.name))
        .map(|function| (function.name, in_plain_text(function.summary, (function.parameters)())));
    let of_templates = (registry.template_functions())
        .filter(|function| is_selected(names, function.name))
        .map(|TemplateFunction { name, signature, summary, .. }| {
            (
                *name,
                format!(
                    "{summary}

{name}({signature})"
                ),
            )
        });
    declared.chain(of_templates).collect()
}
