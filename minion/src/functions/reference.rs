//! The reference page, `brine doc` and `sys.*`, all made from the declarations.

use schemars::JsonSchema;
use serde::Deserialize;

use super::binding::Declaration;
use super::types::Words;
use super::{FUNCTIONS, Prepared};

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

/// Each name is a function, a module or a glob. With none, all match.
fn matching(names: &[String]) -> impl Iterator<Item = &'static Declaration> {
    let fits = |name: &String, function: &str| {
        function.split('.').next() == Some(name.trim_end_matches('.'))
            || glob::Pattern::new(name).is_ok_and(|glob| glob.matches(function))
    };
    FUNCTIONS.iter().filter(move |function| {
        names.is_empty() || names.iter().any(|name| fits(name, function.name))
    })
}

/// Each function's name and plain text. Its first line is a summary, and its arguments follow.
pub fn manual(names: &[String]) -> Vec<(&'static str, String)> {
    let describe = |function: &Declaration| {
        let (mut text, parameters) = (format!("{}\n", function.summary), (function.parameters)());
        let width = parameters.iter().map(|parameter| parameter.name.len()).max().unwrap_or(0);
        for parameter in parameters {
            let required = if parameter.required { "Required. " } else { "" };
            text += &format!("\n{:width$}  {required}{}", parameter.name, parameter.description);
        }
        text.trim_end().to_owned()
    };
    matching(names).map(|function| (function.name, describe(function))).collect()
}

#[derive(Deserialize, JsonSchema)]
pub struct Names {
    /// Every positional argument: functions, modules or globs. Default: all.
    #[serde(default)]
    names: Words,
}

pub fn doc(Names { names }: Names) -> Result<Prepared, String> {
    Ok(Prepared::value(serde_json::Value::from_iter(manual(&names.0))))
}

pub fn list_functions(Names { names }: Names) -> Result<Prepared, String> {
    let mut names: Vec<&str> = matching(&names.0).map(|function| function.name).collect();
    names.sort();
    Ok(Prepared::value(names))
}
