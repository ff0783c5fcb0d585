//! The engine's errors, in the author's terms.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::Arc;

use minijinja::ErrorKind;

use super::rewrite::BAD_IMPORT;
use super::{ALONE, FUEL};
use crate::Error;

const RAW: &str = "if this is not meant as Jinja, put it between `{% raw %}` and `{% endraw %}`";

/// `refusal` is about the last function that a template has looked for in vain.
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
    let place = chain.iter().rev().find_map(|error| Some((error.name()?, error.line()?)));
    let Some((name, mut line)) = place else { return error };
    let file = name.trim_start_matches(ALONE);
    let source = sources.get(file).map_or("", |text| text);
    if inner.detail().is_some_and(|detail| detail.contains("end of comment")) {
        let start = source.rfind("#}").unwrap_or(0);
        let opened = source[start..].find("{#").map_or(0, |at| start + at);
        line = 1 + source[..opened].matches('\n').count();
    }
    error.at(file, line, source)
}

fn is_call_of_nothing(error: &minijinja::Error) -> bool {
    error.detail().is_some_and(|detail| detail.contains("undefined is not callable"))
}

fn describe(error: &minijinja::Error) -> Error {
    let detail = error.detail().map(|detail| detail.replace("\\x00", ""));
    let plain = detail.clone().unwrap_or_else(|| error.kind().to_string());
    match error.kind() {
        ErrorKind::SyntaxError if plain.contains("end of comment") => {
            Error::new("`{#` begins a Jinja comment, and no `#}` ends it").hint(RAW)
        }
        ErrorKind::SyntaxError if plain.contains(BAD_IMPORT) => {
            Error::new("an import must end with `as` and one name")
                .hint("write `{% import 'FILE' as NAME %}`")
        }
        ErrorKind::SyntaxError | ErrorKind::BadEscape => {
            Error::new(format!("this is not valid Jinja: {plain}")).hint(RAW)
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
            Error::new(plain).hint("check its spelling: docs/states.md lists what templates have")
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
