//! Turns Salt's Jinja into minijinja's. It changes only what is inside tags, and keeps every line
//! where it was. What does not parse is left for the engine to report.

use std::ops::Range;

use minijinja::machinery::{Token, tokenize};
use minijinja::value::{Kwargs, Rest, Tuple, ValueOrKwargs};
use minijinja::{Environment, State, Value};

use super::arguments::split;
use super::operators::{self, KEYWORDS, expressions};
use super::{ALONE, Result, serial, syntax, values, variables_of_file};

/// The variables that a render began with.
pub const GIVEN: &str = "__given";
/// A tag that there is not, so that the engine reports it with its line.
pub const BAD_IMPORT: &str = "__bad_import";

pub struct Word<'a> {
    pub token: Token<'a>,
    range: Range<usize>,
    pub before: String,
    pub replacement: Option<&'static str>,
}

impl Word<'_> {
    pub fn name(&self) -> Option<&str> {
        if let Token::Ident(name) = self.token { Some(name) } else { None }
    }
}

/// A macro that is being read.
struct Macro {
    name: String,
    parameters: Vec<String>,
    /// The word that closes its parameters.
    close: usize,
}

pub fn rewrite(source: &str) -> String {
    let mut words: Vec<Word> = tokenize(source, false, syntax())
        .map_while(Result::ok)
        .map(|(token, span)| {
            let range = span.start_offset as usize..span.end_offset as usize;
            Word { token, range, before: String::new(), replacement: None }
        })
        .collect();
    let (mut start, mut macros) = (0, Vec::new());
    for end in 0..words.len() {
        match words[end].token {
            Token::BlockStart | Token::VariableStart => start = end + 1,
            Token::VariableEnd if start < end => {
                expressions(&mut words[start..=end]);
                // For a tuple with no parentheses.
                words[start].before.insert(0, '(');
                words[end].before += ") ";
            }
            Token::BlockEnd if start < end => {
                expressions(&mut words[start + 1..=end]);
                statement(&mut words[start..=end]);
                variadic(&mut words[..=end], start, &mut macros);
            }
            _ => {}
        }
    }
    let (mut text, mut copied) = (String::with_capacity(source.len()), 0);
    for word in words.iter().filter(|word| !word.before.is_empty() || word.replacement.is_some()) {
        text.extend([&source[copied..word.range.start], &word.before]);
        text += word.replacement.unwrap_or(&source[word.range.clone()]);
        copied = word.range.end;
    }
    text + &source[copied..]
}

/// `words` are a tag's, from its keyword to its end.
fn statement(words: &mut [Word]) {
    let end = words.len() - 1;
    let find = |words: &[Word], name| words.iter().rposition(|word| word.name() == Some(name));
    let has_context = end > 2
        && words[end - 2].name() == Some("with")
        && words[end - 1].name() == Some("context");
    let isolate = |words: &mut [Word], after_name: usize| {
        if !has_context && after_name > 1 {
            words[1].before.insert_str(0, " __alone(");
            words[after_name].before += ") ";
        }
    };
    // The engine parses any expression there, and then panics unless it is a name.
    if words[0].name().is_some_and(|keyword| keyword.starts_with("import"))
        && !ends_with_alias(words)
    {
        return words[0].before.push_str(&format!(" {BAD_IMPORT} "));
    }
    let keyword = words[0].name().unwrap_or_default().to_owned();
    let (replacement, ending) = match keyword.as_str() {
        "do" => ("set __done = (", ")".into()),
        "for" => {
            let Some(at) = words.iter().position(|word| word.name() == Some("in")) else { return };
            let mut depth = 0;
            let is_after = |word: &Word| {
                match word.token {
                    Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
                    Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
                    _ => {}
                }
                depth == 0 && matches!(word.name(), Some("if" | "recursive"))
            };
            let after = words[at + 1..end]
                .iter()
                .position(is_after)
                .filter(|count| *count > 0)
                .map_or(end, |count| at + 1 + count);
            words[at].replacement = Some("in __each((");
            return words[after].before.push_str(")) ");
        }
        "endload" => ("endset", String::new()),
        // What an included file sets stays in it.
        "include" => ("with %}{% include", " %}{% endwith ".into()),
        "set" => {
            let is_target = |word: &Word| {
                matches!(
                    word.token,
                    Token::Ident(_)
                        | Token::Dot
                        | Token::Comma
                        | Token::ParenOpen
                        | Token::ParenClose
                )
            };
            match words.iter().position(|word| !is_target(word)) {
                Some(at) if matches!(words[at].token, Token::Assign) && at + 1 < end => {
                    words[at].replacement = Some("= __own((");
                    ("set", "))".into())
                }
                _ => return,
            }
        }
        "import" | "from" => {
            let after_name = find(&words[1..], if keyword == "from" { "import" } else { "as" });
            return after_name.into_iter().for_each(|at| isolate(words, at + 1));
        }
        "load_yaml" | "load_json" | "load_text" if words[1].name() == Some("as") => {
            words[1].replacement = Some("");
            ("set", format!(" | {keyword} "))
        }
        "import_yaml" | "import_json" | "import_text" => {
            let Some(at) = find(words, "as") else { return };
            let Some(name) = words[at + 1].name().map(String::from) else { return };
            words[at].before += if has_context {
                ") %}{% import __file "
            } else {
                ") %}{% import __alone(__file) "
            };
            let load = keyword.replace("import", "load");
            (
                "set __file = (",
                format!(" %}}{{% set {name} = __imported({name}, __file, '{load}') "),
            )
        }
        _ => return,
    };
    words[0].replacement = Some(replacement);
    words[end].before += &ending;
}

/// Whether the tag's first `as` has one name after it, and at most a word about context.
fn ends_with_alias(words: &[Word]) -> bool {
    let names: Vec<_> =
        words.iter().map(Word::name).skip_while(|name| *name != Some("as")).collect();
    match names[..] {
        [_, Some(alias), None]
        | [_, Some(alias), Some("with" | "without"), Some("context"), None] => {
            !["true", "True", "false", "False", "none", "None", "not"].contains(&alias)
        }
        _ => false,
    }
}

/// Gives a macro `varargs` and `kwargs`, if it uses them. The last tag begins at `start`.
fn variadic(words: &mut [Word], start: usize, macros: &mut Vec<Macro>) {
    let end = words.len() - 1;
    match words[start].name() {
        Some("macro") => {
            let (mut depth, mut parameters) = (0, Vec::new());
            for pair in words[start..].windows(2) {
                match pair[0].token {
                    Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
                    Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
                    _ => {}
                }
                if depth == 1 && matches!(pair[0].token, Token::ParenOpen | Token::Comma) {
                    parameters.extend(pair[1].name().map(String::from));
                }
            }
            let name = words[start + 1].name().unwrap_or_default().into();
            macros.push(Macro { name, parameters, close: end - 1 });
        }
        Some("endmacro") => {
            let Some(Macro { name, parameters, close }) = macros.pop() else { return };
            if words[close..].windows(2).any(|pair| {
                matches!(pair[0].token, Token::BlockStart) && pair[1].name().is_some_and(is_loading)
            }) {
                let mention = mention_all(&words[..close]);
                words[close + 1].before += &mention;
            }
            let is_used = |extra: &&str| {
                !parameters.iter().any(|parameter| parameter == extra)
                    && words[close..].windows(2).any(|pair| {
                        pair[1].name() == Some(extra) && !matches!(pair[0].token, Token::Dot)
                    })
            };
            let extras: Vec<&str> = ["varargs", "kwargs"].into_iter().filter(is_used).collect();
            if extras.is_empty() {
                return;
            }
            let needs_comma = !matches!(words[close - 1].token, Token::ParenOpen | Token::Comma);
            words[close].before += if needs_comma { ", " } else { "" };
            words[close].before.extend(extras.iter().map(|extra| format!("{extra}=none, ")));
            words[end].before +=
                &format!(" %}}{{% set {name} = __variadic({name}, {parameters:?}, {extras:?}) ");
        }
        _ => {}
    }
}

fn is_loading(keyword: &str) -> bool {
    keyword.starts_with("import") || ["include", "from"].contains(&keyword)
}

/// A macro keeps only the variables that it names, and a file that it includes may need any of
/// those that were set before it. This text names them, inside the macro's first tag.
fn mention_all(words: &[Word]) -> String {
    let mut names = std::collections::BTreeSet::new();
    for tag in words.split(|word| matches!(word.token, Token::BlockStart)) {
        let keyword = tag.first().and_then(Word::name).unwrap_or_default();
        let tag =
            tag.iter().take_while(|word| !matches!(word.token, Token::BlockEnd | Token::Assign));
        if keyword == "set" || keyword.starts_with("load_") || is_loading(keyword) {
            names.extend(tag.skip(1).filter_map(Word::name));
        } else if keyword == "macro" {
            names.extend(tag.skip(1).take(1).filter_map(Word::name));
        }
    }
    names.retain(|name| !KEYWORDS.contains(name) && *name != "is");
    format!(" %}}{{% if false %}}{{{{ [{}] }}}}{{% endif ", Vec::from_iter(names).join(", "))
}

/// For a template that is imported without context: it does not see its importer's variables.
pub fn isolate(source: &str) -> String {
    let engine = Environment::empty();
    let used =
        engine.template_from_str(source).map(|template| template.undeclared_variables(false));
    let mut names = used.unwrap_or_default();
    names.retain(|name| {
        !name.starts_with("__") && !["loop", "self", "caller", "super"].contains(&name.as_str())
    });
    // For the files that it imports with context.
    names.extend(variables_of_file("").map(|(name, _)| name.into()));
    let settings = names.iter().map(|name| format!("{{% set {name} = __global('{name}') %}}"));
    settings.chain([source.to_owned()]).collect()
}

/// The functions that rewritten templates call.
pub fn add_to(engine: &mut Environment) {
    engine.add_function("__own", values::own_paid);
    engine.add_function("__alone", |name: &str| format!("{ALONE}{name}"));
    engine.add_function("__imported", serial::imported);
    engine.add_function("__global", global);
    engine.add_function("__mod", operators::modulo);
    engine.add_function("__order", operators::order);
    engine.add_function("__each", |state: &State, value: &Value| match value.is_none() {
        true => values::items(value).map(Value::from),
        false => values::own_paid(state, value),
    });
    engine.add_function(
        "__variadic",
        |inner: Value, parameters: Vec<String>, extras: Vec<String>| {
            Value::from_function(move |state: &mut State, args: Rest<ValueOrKwargs>| {
                inner.call(state, &spread(&args.into_values(), &parameters, &extras)?)
            })
        },
    );
}

fn global(state: &State, name: &str) -> Value {
    let mut of_file = variables_of_file(state.name().trim_start_matches(ALONE)).into_iter();
    let given = || state.lookup(GIVEN)?.get_attr(name).ok().filter(|value| !value.is_undefined());
    (of_file.find(|(key, _)| *key == name).map(|(_, text)| text.into()))
        .or_else(given)
        .or_else(|| state.env().globals().find(|(key, _)| *key == name).map(|(_, value)| value))
        .unwrap_or_default()
}

/// Puts the arguments that a macro does not name into its `extras`.
fn spread(args: &[Value], parameters: &[String], extras: &[String]) -> Result<Vec<Value>> {
    let (mut positional, mut named) = split(args)?;
    if extras.iter().any(|extra| extra == "kwargs") {
        let others: Vec<_> = named
            .extract_if(.., |(name, _)| name != "caller" && !parameters.contains(name))
            .collect();
        named.push((
            "kwargs".into(),
            values::dict(others.into_iter().map(|(name, value)| (name.into(), value))),
        ));
    }
    if extras.iter().any(|extra| extra == "varargs") {
        let others;
        (positional, others) = positional.split_at(positional.len().min(parameters.len()));
        named.push(("varargs".into(), Tuple::from(others.to_vec()).into()));
    }
    Ok(positional.iter().cloned().chain([Kwargs::from_iter(named).into()]).collect())
}
