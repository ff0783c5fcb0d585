//! The reference page, `brine doc` and `sys.*`, all made from the declarations.

use schemars::JsonSchema;
use serde::Deserialize;

use super::binding::{Declaration, Parameter};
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
        page += &in_markdown(&(group[0].parameters)());
    }
    page
}

pub fn in_markdown(parameters: &[Parameter]) -> String {
    let row = |parameter: &Parameter| {
        let required = if parameter.required { " (required)" } else { "" };
        format!("| `{}`{required} | {} |\n", parameter.name, parameter.description)
    };
    let head = if parameters.is_empty() { "" } else { "\n| Argument | Meaning |\n|---|---|\n" };
    [head.into()].into_iter().chain(parameters.iter().map(row)).collect()
}

/// Its first line is the summary.
pub fn in_plain_text(summary: &str, parameters: &[Parameter]) -> String {
    let mut text = format!("{summary}\n");
    let width = parameters.iter().map(|parameter| parameter.name.len()).max().unwrap_or(0);
    for parameter in parameters {
        let required = if parameter.required { "Required. " } else { "" };
        text += &format!("\n{:width$}  {required}{}", parameter.name, parameter.description);
    }
    text.trim_end().into()
}

/// Each name is a function, a module or a glob. With none, all fit.
pub fn fits(names: &[String], function: &str) -> bool {
    let fits = |name: &String| {
        function.split('.').next() == Some(name.trim_end_matches('.'))
            || glob::Pattern::new(name).is_ok_and(|glob| glob.matches(function))
    };
    names.is_empty() || names.iter().any(fits)
}

fn matching(names: &[String]) -> impl Iterator<Item = &'static Declaration> {
    FUNCTIONS.iter().filter(move |function| fits(names, function.name))
}

/// Each function's name and plain text.
pub fn manual(names: &[String]) -> Vec<(&'static str, String)> {
    matching(names).map(|it| (it.name, in_plain_text(it.summary, &(it.parameters)()))).collect()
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
