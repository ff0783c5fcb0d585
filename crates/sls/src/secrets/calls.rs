//! Finds the secret arguments of a call, and leaves them out. The master runs [`without_secrets`]
//! on every job, so that function parses no YAML.

use brine_messages::v1::value::Kind;
use brine_messages::v1::{Call, Value};
use serde_json::Value as Json;

use super::{
    OMITTED, add_all, add_entry, add_named, assigned_secret, embedded, has_private_key,
    is_secret_name, value_after_name,
};
use crate::arguments::{self, split};

/// Whether the whole value of an argument with this name is secret.
pub fn is_secret_argument(name: &str) -> bool {
    // Also match a misspelt `pillar`: the minion rejects it, but the master has stored the job by
    // then.
    let is_pillar = strsim::osa_distance(name, "pillar") <= 1;
    is_pillar || matches!(name, "env" | "stdin" | "header_dict") || is_secret_name(name)
}

/// Knows the order of each function's arguments. The registry of functions implements it.
pub trait Signatures: Sync {
    /// The name of the argument that a value at this position is for.
    fn argument_at(&self, function: &str, position: usize) -> Option<&'static str>;
}

/// The name of a call's positional argument, if that argument is secret.
fn secret_at(call: &Call, position: usize, signatures: &dyn Signatures) -> Option<&'static str> {
    signatures.argument_at(&call.function, position).filter(|name| is_secret_argument(name))
}

/// How many more brackets of YAML a word opens than it closes, outside of quotes.
fn opened_brackets(word: &str) -> isize {
    let mut depth = 0;
    let mut quote = None;
    let mut previous = ' ';
    for c in word.chars() {
        match c {
            _ if quote.is_some() => quote = quote.filter(|it| *it != c || previous == '\\'),
            '"' | '\'' if " {[,:".contains(previous) => quote = Some(c),
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            _ => {}
        }
        previous = c;
    }
    depth
}

/// The argument's name and the text of each of a call's `words`. A positional word has a name only
/// if it is secret.
fn named_words<'a>(
    call: &'a Call,
    signatures: &dyn Signatures,
) -> impl Iterator<Item = (Option<&'a str>, &'a str)> {
    let mut positions = call.args.len()..;
    // Without quotes, the shell splits `pillar={a: b}` into two words, and both belong to that
    // argument. All later positional words are treated as part of it too, as a bracket inside a
    // secret could seem to close it early.
    let mut split_argument = None;
    let mut depth = 0;
    split(call).zip(&call.words).map(move |((keyword, text), word)| {
        let position = if keyword.is_none() { positions.next() } else { None };
        if depth > 0 {
            depth += opened_brackets(word);
            return (split_argument, word.as_str());
        }
        let name = keyword.or(split_argument).or_else(|| secret_at(call, position?, signatures));
        if name.is_some_and(is_secret_argument) && text.starts_with(['{', '[']) {
            depth = opened_brackets(text);
            split_argument = name.filter(|_| depth > 0).or(split_argument);
        }
        (name, text)
    })
}

/// The text with [`OMITTED`] for each secret in it, or `None` if it has no secret.
fn text_without_secrets(text: &str) -> Option<String> {
    let is_data = text.trim_start().starts_with(['{', '[']);
    if has_private_key(text) || (is_data && value_after_name(text).is_some()) {
        return Some(OMITTED.into());
    }
    let mut shown = String::new();
    let mut done = 0;
    for secret in embedded::ranges(text) {
        // Ranges may overlap, and then `before` does not exist.
        if let Some(before) = text.get(done..secret.start) {
            shown.extend([before, OMITTED]);
        }
        done = done.max(secret.end);
    }
    (done > 0).then(|| shown + &text[done..])
}

fn omit_secrets(name: Option<&str>, value: &mut Value) {
    match &mut value.kind {
        None | Some(Kind::Boolean(_)) => {}
        _ if name.is_some_and(is_secret_argument) => *value = OMITTED.into(),
        Some(Kind::Text(text)) => {
            if let Some(shown) = text_without_secrets(text) {
                *text = shown;
            }
        }
        Some(Kind::List(list)) => {
            for item in &mut list.items {
                match &item.kind {
                    Some(Kind::Text(text)) if assigned_secret(text).is_some() => {
                        *item = OMITTED.into()
                    }
                    _ => omit_secrets(None, item),
                }
            }
        }
        Some(Kind::Map(map)) => {
            for entry in &mut map.entries {
                let name = Some(entry.key.as_str()).filter(|key| is_secret_name(key));
                entry.value.iter_mut().for_each(|value| omit_secrets(name, value));
            }
        }
        Some(_) => {}
    }
}

/// The call, with [`OMITTED`] for each secret.
pub fn without_secrets(call: &Call, signatures: &dyn Signatures) -> Call {
    let word = |((name, text), whole): ((Option<&str>, &str), &String)| {
        let shown = match name.is_some_and(is_secret_argument) {
            true => Some(OMITTED.into()),
            false => text_without_secrets(text),
        };
        let keyword = &whole[..whole.len() - text.len()];
        shown.map_or_else(|| whole.clone(), |shown| format!("{keyword}{shown}"))
    };
    let mut shown = Call {
        function: call.function.clone(),
        words: named_words(call, signatures).zip(&call.words).map(word).collect(),
        args: call.args.clone(),
        kwargs: call.kwargs.clone(),
        ..Call::default()
    };
    for (position, value) in shown.args.iter_mut().enumerate() {
        omit_secrets(secret_at(call, position, signatures), value);
    }
    for entry in &mut shown.kwargs {
        entry.value.iter_mut().for_each(|value| omit_secrets(Some(&entry.key), value));
    }
    shown
}

/// Each argument with its name. A positional argument has a name only if it is secret.
fn named_values<'a>(
    call: &'a Call,
    signatures: &dyn Signatures,
) -> impl Iterator<Item = (Option<&'a str>, Json)> {
    let positional = (call.args.iter().enumerate()).map(|(position, value)| {
        (secret_at(call, position, signatures), value.clone().into_json())
    });
    let words = named_words(call, signatures).map(|(name, text)| (name, text.into()));
    let keywords = (call.kwargs.iter())
        .map(|entry| (Some(&*entry.key), entry.value.clone().unwrap_or_default().into_json()));
    positional.chain(words).chain(keywords)
}

/// Whether the call came from [`without_secrets`] and lost a secret there. Such a call must never
/// run.
pub fn has_omission(call: &Call, signatures: &dyn Signatures) -> bool {
    let mut texts = Vec::new();
    for (_, value) in named_values(call, signatures) {
        add_all(&value, &mut texts);
        add_named(&value, &mut texts);
    }
    texts.iter().any(|text| text == OMITTED)
}

/// The texts in a call that no result may show.
#[derive(Default)]
pub struct CallSecrets {
    /// Values that are secrets by their own name or shape, such as a `password` or a private key.
    pub named: Vec<String>,
    /// All that `pillar=`, `env=` and the other secret arguments hold.
    pub given: Vec<String>,
}

/// Collects the secrets in a call's arguments, so that the minion can mask them in results.
pub fn secrets_of(call: &Call, signatures: &dyn Signatures) -> CallSecrets {
    let mut found = CallSecrets::default();
    for (name, value) in named_values(call, signatures) {
        // A function may take text as it is, as YAML, or with `\n` for line breaks, so collect each
        // form.
        let parsed = value.as_str().map(arguments::untyped).filter(|parsed| *parsed != value);
        let with_line_breaks = value.as_str().map(|text| text.replace("\\n", "\n").into());
        for form in [Some(value), parsed, with_line_breaks].iter().flatten() {
            add_entry(name.unwrap_or_default(), form, &mut found.named);
            if name.is_some_and(is_secret_argument) {
                add_all(form, &mut found.given);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use brine_messages::v1::Entry;
    use serde_json::json;

    /// Knows only `cmd.run`.
    struct CmdRun;

    impl Signatures for CmdRun {
        fn argument_at(&self, function: &str, position: usize) -> Option<&'static str> {
            ["cmd", "cwd", "stdin"].get(position).copied().filter(|_| function == "cmd.run")
        }
    }

    fn without_secrets(call: &Call) -> Call {
        super::without_secrets(call, &CmdRun)
    }

    fn has_omission(call: &Call) -> bool {
        super::has_omission(call, &CmdRun)
    }

    fn call(words: &[&str]) -> Call {
        let arguments = words[1..].iter().map(|word| word.to_string()).collect();
        Call { function: words[0].into(), words: arguments, ..Call::default() }
    }

    #[test]
    fn secret_arguments_are_omitted_however_they_are_given() {
        let cases: &[(&[&str], &[&str])] = &[
            (&["cmd.run", "env=1 ls", "env={A: b}", "cwd=/"], &["env=1 ls", "env=…", "cwd=/"]),
            (&["cmd.run", "cat", "/", "text"], &["cat", "/", "…"]),
            (&["state.apply", "web", "pillar={a:", "b}"], &["web", "pillar=…", "…"]),
            (
                &["state.apply", "pillar={a:{b:1}", ",c:", "d=e}", "test=1"],
                &["pillar=…", "…", "…", "test=1"],
            ),
            (&["state.apply", "pillar={a: '['}", "web"], &["pillar=…", "web"]),
            (&["my.login", "api_token=x", "with={'db_pass': x}"], &["api_token=…", "with=…"]),
            (&["state.apply", "pilar={a: b}"], &["pilar=…"]),
            (
                &["http.query", "http://web/?token=x&a=b", "data=password=x"],
                &["http://web/?token=…&a=b", "data=password=…"],
            ),
            (&["http.query", "http://ann:x@web/"], &["http://ann:…@web/"]),
        ];
        for (given, expected) in cases {
            let shown = without_secrets(&call(given));
            assert_eq!(shown.words, *expected);
            assert_eq!(without_secrets(&shown), shown);
            assert!(has_omission(&shown) && !has_omission(&call(given)), "{given:?}");
        }

        let context = |value: Json| Call {
            kwargs: vec![Entry { key: "context".into(), value: Some(value.into()) }],
            ..call(&["state.single"])
        };
        let shown = without_secrets(&context(json!({"env": "prod", "db": {"password": "x"}})));
        assert_eq!(shown, context(json!({"env": "prod", "db": {"password": OMITTED}})));
        assert!(has_omission(&shown));
    }
}
