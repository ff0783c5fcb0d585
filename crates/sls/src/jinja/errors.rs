//! Turns minijinja's errors into errors for a template's author, with a location and a hint.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::Arc;

use minijinja::ErrorKind;

use super::fuel::FUEL;
use super::python::arguments::UndefinedArgument;
use super::syntax::{MODULE, RAW_HINT};
use crate::Error;

/// Describes the innermost cause of an error. `refusal` says why the last function that a template
/// looked up in `salt` is missing. It is used if the template then called that function.
pub fn explain(
    outer: &minijinja::Error,
    sources: &BTreeMap<String, Arc<str>>,
    refusal: Option<Error>,
) -> Error {
    let chain: Vec<&minijinja::Error> =
        std::iter::successors(Some(outer), |error| (*error).source()?.downcast_ref()).collect();
    let inner = chain[chain.len() - 1];
    let error = match inner.source().and_then(|source| source.downcast_ref::<Error>()) {
        Some(own) => own.clone(),
        None => refusal.filter(|_| is_call_of_nothing(inner)).unwrap_or_else(|| describe(inner)),
    };
    let location = chain.iter().rev().find_map(|error| Some((error.name()?, error.line()?)));
    let Some((file, line)) = location else { return error };
    error.at(file, line, sources.get(file).map_or("", |text| text))
}

/// minijinja has no kind of error for this case, so only its text tells.
fn is_call_of_nothing(error: &minijinja::Error) -> bool {
    error.detail().is_some_and(|detail| detail.contains("undefined is not callable"))
}

fn describe(error: &minijinja::Error) -> Error {
    let detail = error.detail().map(|detail| detail.replace(&format!("{MODULE}."), ""));
    let plain = detail.clone().unwrap_or_else(|| error.kind().to_string());
    match error.kind() {
        ErrorKind::SyntaxError | ErrorKind::BadEscape => {
            Error::new(format!("this is not valid Jinja: {plain}")).hint(RAW_HINT)
        }
        ErrorKind::UndefinedError
            if error.source().is_some_and(|cause| cause.is::<UndefinedArgument>()) =>
        {
            Error::new(plain).hint(UndefinedArgument.to_string())
        }
        ErrorKind::UndefinedError => {
            Error::new(detail.unwrap_or_else(|| "a value is undefined".into()))
                .hint("check its spelling, or give it a default with `| default(…)`")
        }
        ErrorKind::OutOfFuel => Error::new(format!(
            "rendering has passed its limit of {} million steps",
            FUEL / 1_000_000
        ))
        .hint("look for a loop or a value that grows without end"),
        ErrorKind::TemplateNotFound => Error::new(plain)
            .hint("a path is from the top of the tree, unless it begins with `./` or `../`"),
        _ if plain.contains("recursion limit") => {
            Error::new("templates or macros are nested too deep")
                .hint("look for one that includes, imports or calls itself")
        }
        ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownFunction => {
            Error::new(plain)
                .hint("check its spelling: docs/templates.md lists what templates have")
        }
        ErrorKind::UnknownMethod => {
            Error::new(plain).hint("check its spelling, and the type of the value before the dot")
        }
        ErrorKind::MissingArgument | ErrorKind::TooManyArguments => {
            Error::new(plain).hint("check the call's arguments")
        }
        _ => Error::new(plain)
            .quoting()
            .hint("to see a value, put `{{ raise(VALUE | json) }}` before this line"),
    }
}
