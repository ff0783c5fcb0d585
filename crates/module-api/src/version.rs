//! Versions that a template has taken from the pillar.

use serde_json::Value as Json;

use crate::state::plan::Result;
use crate::state::scope::Scope;

/// YAML reads an unquoted `3.10` in a pillar as the number 3.1, and a template prints that. So a
/// version which the pillar has as a number is refused if `available` has another spelling of it.
pub fn check_unambiguous(
    scope: &Scope,
    version: &str,
    available: impl FnOnce() -> Result<Vec<String>>,
) -> Result<()> {
    let Ok(number) = version.parse::<f64>() else { return Ok(()) };
    // A number is printed in its shortest form, so any other form was text all along.
    let may_be_printed =
        version.contains('.') && Json::from(number).to_string().as_str() == version;
    if !may_be_printed || !holds(&scope.run.tree.borrow().facts().pillar, number) {
        return Ok(());
    }
    match available()?.iter().find(|other| *other != version && other.parse() == Ok(number)) {
        Some(other) => Err(format!(
            "The pillar has the number {version}, which is how YAML reads {other} too, and {other} is available. Put quotes around the version in the pillar."
        )
        .into()),
        None => Ok(()),
    }
}

fn holds(data: &Json, number: f64) -> bool {
    match data {
        Json::Array(items) => items.iter().any(|item| holds(item, number)),
        Json::Object(entries) => entries.values().any(|value| holds(value, number)),
        scalar => scalar.is_f64() && scalar.as_f64() == Some(number),
    }
}
