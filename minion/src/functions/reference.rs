//! The reference page, made from the declarations.

use super::FUNCTIONS;

/// Markdown. Neighbours that take the same arguments share a table.
pub fn reference() -> String {
    let mut page = String::new();
    for group in FUNCTIONS.chunk_by(|a, b| (a.parameters)() == (b.parameters)()) {
        let names: Vec<&str> = group.iter().map(|function| function.name).collect();
        page += &format!("\n## {}\n\n", names.join(", "));
        for function in group {
            page += &match group {
                [_] => format!("{}\n", function.summary),
                _ => format!("- `{}`: {}\n", function.name, function.summary),
            };
        }
        let parameters = (group[0].parameters)();
        if !parameters.is_empty() {
            page += "\n| Argument | Meaning |\n|---|---|\n";
        }
        for parameter in parameters {
            let required = if parameter.required { " (required)" } else { "" };
            page += &format!("| `{}`{required} | {} |\n", parameter.name, parameter.description);
        }
    }
    page
}
