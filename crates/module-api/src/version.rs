//! Catches a version that YAML has changed by reading it as a number in the pillar.

use serde_json::Value as Json;

use crate::state::plan::Result;
use crate::state::scope::Scope;

/// Fails if `version` may be a misreading. YAML reads an unquoted `3.10` in a pillar as the number
/// 3.1, and a template prints that. So `3.1` is refused if the pillar has that number, and
/// `available` lists another spelling of it, such as `3.10`.
pub fn check_unambiguous(
    scope: &Scope,
    version: &str,
    available: impl FnOnce() -> Result<Vec<String>>,
) -> Result<()> {
    let Ok(number) = version.parse::<f64>() else { return Ok(()) };
    // A template prints a number in its shortest form, so a version in any other form was text.
    let may_be_printed =
        version.contains('.') && Json::from(number).to_string().as_str() == version;
    if !may_be_printed || !contains_float(&scope.run.tree.borrow().facts().pillar, number) {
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

fn contains_float(data: &Json, number: f64) -> bool {
    match data {
        Json::Array(items) => items.iter().any(|item| contains_float(item, number)),
        Json::Object(entries) => entries.values().any(|value| contains_float(value, number)),
        scalar => scalar.is_f64() && scalar.as_f64() == Some(number),
    }
}
