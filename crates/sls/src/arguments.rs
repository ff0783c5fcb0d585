//! Parses the words after a function's name on a command line into arguments, as Salt does.

use std::time::Duration;

use brine_messages::duration;
use brine_messages::functions;
use brine_messages::v1::{Call, Value};
use serde_json::{Map, Value as Json};

use crate::yaml::{self, Kind, Node};
use crate::{data, versions};

/// Splits each word into its keyword, if it has one, and its text.
///
/// The first word of a `cmd.*` function is the command even if it looks like a keyword
/// (`FOO=1 env`), unless the command is given as `cmd=` or as a typed argument.
pub fn split(call: &Call) -> impl Iterator<Item = (Option<&str>, &str)> {
    let first_is_command = functions::runs_a_command(&call.function)
        && call.function != "cmd.script"
        && call.args.is_empty()
        && !call.kwargs.iter().any(|entry| entry.key == "cmd")
        && !call.words.iter().any(|word| word.starts_with("cmd="));
    call.words.iter().enumerate().map(move |(index, word)| match keyword(word) {
        Some((key, text)) if index > 0 || !first_is_command => (Some(key), text),
        _ => (None, word.as_str()),
    })
}

fn keyword(word: &str) -> Option<(&str, &str)> {
    let (key, text) = word.split_once('=')?;
    let is_name = key.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
    (is_name && !text.starts_with('=')).then_some((key, text))
}

/// The `timeout=` of a `cmd.*` job, which becomes that job's deadline. A value that is not a
/// duration gives `None` here, and the minion rejects the run.
pub fn timeout(call: &Call) -> Option<Duration> {
    if !functions::runs_a_command(&call.function) {
        return None;
    }
    let typed = call
        .kwargs
        .iter()
        .find(|entry| entry.key == "timeout")
        .and_then(|entry| entry.value.clone());
    let text = match typed.map(|value| value.into_json()) {
        Some(Json::String(text)) => text,
        Some(other) => other.to_string(),
        None => split(call).find(|(key, _)| *key == Some("timeout"))?.1.into(),
    };
    duration::parse(&text).ok()
}

/// A call's positional and named arguments, for a function that declares no types.
pub fn all_untyped(call: &Call) -> (Vec<Json>, Map<String, Json>) {
    let mut args: Vec<Json> = call.args.iter().cloned().map(Value::into_json).collect();
    let mut kwargs = Map::new();
    for (key, word) in split(call) {
        match key {
            Some(key) => drop(kwargs.insert(key.into(), untyped(word))),
            None => args.push(untyped(word)),
        }
    }
    for entry in call.kwargs.iter().cloned() {
        kwargs.insert(entry.key, entry.value.unwrap_or_default().into_json());
    }
    (args, kwargs)
}

/// The arguments as Salt's `arg` field shows them: a list, with the keywords in a map at its end.
pub fn as_salt_shows(call: &Call) -> Vec<Json> {
    let (mut args, kwargs) = all_untyped(call);
    if !kwargs.is_empty() {
        args.push([("__kwarg__".into(), true.into())].into_iter().chain(kwargs).collect());
    }
    args
}

/// Reads a word as Salt does when no type is declared: as YAML, except where that would surprise.
/// For example, `a: b` and `a #b` stay text.
pub fn untyped(word: &str) -> Json {
    yaml::parse(word).map_or_else(|_| word.into(), |node| data::untyped(value_of(word, &node)))
}

/// Like [`untyped`], for a keyword that `state.single` hands to a state: a version stays as
/// written,
/// and maps have [typed keys](data::key_of).
pub fn state_keyword(call: &Call, keyword: &str, word: &str) -> Json {
    let function = split(call).find(|(key, _)| key.is_none_or(|key| key == "fun"));
    let module = function.and_then(|(_, function)| function.split('.').next()).unwrap_or_default();
    let Ok(mut node) = yaml::parse(word) else { return word.into() };
    if versions::arguments_of(module).contains(&keyword) {
        versions::keep_as_written(&mut node);
    }
    value_of(word, &node)
}

/// The value of `word`, which YAML has parsed as `node`. YAML's reading counts only for brackets,
/// quotes and scalars that make up the whole word.
fn value_of(word: &str, node: &Node) -> Json {
    let trimmed = word.trim();
    match &node.kind {
        _ if trimmed == "None" => Json::Null,
        Kind::Map(_) if trimmed.starts_with('{') => node.to_data(),
        Kind::List(_) if trimmed.starts_with('[') => node.to_data(),
        Kind::Quoted(text) if trimmed.starts_with(['"', '\'']) => text.as_str().into(),
        Kind::Plain(text) if text == trimmed && !text.is_empty() && !text.contains('_') => {
            Some(node.to_json()).filter(|value| !value.is_string()).unwrap_or_else(|| word.into())
        }
        _ => word.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn call(function: &str, words: &[&str]) -> Call {
        let words = words.iter().map(|word| word.to_string()).collect();
        Call { function: function.into(), words, ..Call::default() }
    }

    #[test]
    fn the_first_word_of_a_command_is_never_a_keyword() {
        let run = call("cmd.run", &["timeout=1 env", "cwd=/tmp", "a==b"]);
        let expected = [(None, "timeout=1 env"), (Some("cwd"), "/tmp"), (None, "a==b")];
        assert_eq!(split(&run).collect::<Vec<_>>(), expected);
        assert_eq!(timeout(&run), None);

        let named = call("cmd.run", &["timeout=2", "cmd=ls"]);
        assert_eq!(timeout(&named), Some(Duration::from_secs(2)));
    }

    /// The expected values are what Salt 3008.4 makes of the same words.
    #[test]
    fn untyped_words_parse_as_in_salt() {
        let typed = [
            ("010", json!(10)),
            ("0x1f", json!(31)),
            ("1.10", json!(1.1)),
            (".5", json!(0.5)),
            ("16:10", json!(970)),
            ("-1", json!(-1)),
            ("yes", json!(true)),
            ("None", json!(null)),
            ("~", json!(null)),
            ("{a: 1}", json!({"a": 1})),
            ("[1,a]", json!([1, "a"])),
            ("'1'", json!("1")),
        ];
        for (word, value) in typed {
            assert_eq!(untyped(word), value, "{word}");
        }
        for text in [
            "1e3",
            "1_000",
            "0o7",
            "y",
            "a: b",
            "- a",
            "a #b",
            "#a",
            "",
            " ",
            "|",
            "{a",
            "a\nb",
            "2020-01-01",
        ] {
            assert_eq!(untyped(text), json!(text));
        }
    }
}
