//! The reference pages, `brine doc` and `sys.doc`, all made from the declarations.

pub mod functions;
pub mod states;

use crate::binder::Parameter;

/// The table of arguments for a reference page.
pub fn in_markdown(parameters: &[Parameter]) -> String {
    let row = |parameter: &Parameter| {
        let required = if parameter.required { " (required)" } else { "" };
        format!("| `{}`{required} | {} |\n", parameter.name, parameter.description)
    };
    let head = if parameters.is_empty() { "" } else { "\n| Argument | Meaning |\n|---|---|\n" };
    [head.into()].into_iter().chain(parameters.iter().map(row)).collect()
}

/// The summary on the first line, and then a line for each argument.
pub fn in_plain_text(summary: &str, parameters: &[Parameter]) -> String {
    let mut text = format!("{summary}\n");
    let width = parameters.iter().map(|parameter| parameter.name.len()).max().unwrap_or(0);
    for parameter in parameters {
        let required = if parameter.required { "Required. " } else { "" };
        text += &format!("\n{:width$}  {required}{}", parameter.name, parameter.description);
    }
    text.trim_end().into()
}

/// Whether any of `names` selects the function. Each is a function's name, a module's name or a
/// glob. An empty list selects every function.
pub fn is_selected(names: &[String], function: &str) -> bool {
    let selects = |name: &String| {
        function.split('.').next() == Some(name.trim_end_matches('.'))
            || glob::Pattern::new(name).is_ok_and(|glob| glob.matches(function))
    };
    names.is_empty() || names.iter().any(selects)
}
