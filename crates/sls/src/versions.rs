//! Arguments that are versions or the like. YAML would read `3.10` as the number 3.1, the commit
//! `0123456` as 123456 and the minutes `10:20` as 620, so these stay the text that was written.

use crate::yaml::{Kind, Node};

/// The arguments that keep their spelling, by the state's module. Anywhere else, such as among the
/// variables of a file's template, a key of the same name gets the value that it has in Salt.
const ARGUMENTS: [(&str, &[&str]); 6] = [
    ("pkg", &["version", "pkgs", "fromrepo"]),
    ("module", &["version", "pkgs", "fromrepo"]),
    ("pkgrepo", &["dist", "comps"]),
    ("git", &["rev", "branch"]),
    ("cron", &["minute", "hour", "daymonth", "month", "dayweek"]),
    ("virtualenv", &["python"]),
];

/// The arguments of a module's states that keep their spelling.
pub fn arguments_of(module: &str) -> &'static [&'static str] {
    ARGUMENTS.iter().find(|(own, _)| *own == module).map_or(&[], |(_, names)| names)
}

/// Applies [`keep_as_written`] to the value of each of these keys, at any depth.
pub(crate) fn keep_under(node: &mut Node, keys: &[&str]) {
    match &mut node.kind {
        Kind::List(items) => items.iter_mut().for_each(|item| keep_under(item, keys)),
        Kind::Map(entries) => {
            for (key, value) in entries {
                match keys.contains(&key.name.as_str()) {
                    true => keep_as_written(value),
                    false => keep_under(value, keys),
                }
            }
        }
        _ => {}
    }
}

/// Turns a number into text if it would not be printed as it was written, at any depth.
pub(crate) fn keep_as_written(node: &mut Node) {
    match &mut node.kind {
        Kind::List(items) => items.iter_mut().for_each(keep_as_written),
        Kind::Map(entries) => entries.iter_mut().for_each(|(_, value)| keep_as_written(value)),
        Kind::Plain(text) if loses_spelling(text) => node.kind = Kind::Quoted(std::mem::take(text)),
        _ => {}
    }
}

fn loses_spelling(text: &str) -> bool {
    crate::yaml::resolve(text).as_number().is_some_and(|number| number.to_string() != text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_versions_keep_their_spelling() {
        let text = "[version: 3.10, pkgs: [a: 1.20, b: 1:20, c: 010, d: 1.5, e], names: [f: [version: 2.50]], other: 3.10]";
        let mut node = crate::yaml::parse(text).unwrap();
        keep_under(&mut node, arguments_of("pkg"));
        let expected = json!([
            {"version": "3.10"},
            {"pkgs": [{"a": "1.20"}, {"b": "1:20"}, {"c": "010"}, {"d": 1.5}, "e"]},
            {"names": [{"f": [{"version": "2.50"}]}]},
            {"other": 3.1},
        ]);
        assert_eq!(node.to_json(), expected);
    }
}
