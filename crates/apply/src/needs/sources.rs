//! Finds names in the text of an SLS, a template or a Python file, without rendering it.

/// The values that switch an argument off.
const OFF: [&str; 6] = ["False", "false", "None", "null", "[]", "{}"];

/// The `module.function` at the start of `text`.
fn leading_name(text: &str) -> Option<&str> {
    let name = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c)).next()?;
    let is_word =
        |word: &str| word.starts_with(|c: char| c.is_ascii_alphabetic()) && !word.contains('.');
    name.split_once('.')
        .filter(|(module, function)| is_word(module) && is_word(function))
        .map(|_| name)
}

/// The functions that are called as `TABLE['a.b'](` or `TABLE.a.b(`.
pub fn names_in<'a>(table: &str, text: &'a str) -> Vec<&'a str> {
    let called = |(at, _): (usize, &str)| {
        let (before, after) = (&text[..at], &text[at + table.len()..]);
        let line = before.rsplit('\n').next().unwrap_or_default();
        if line.ends_with(|c: char| c.is_alphanumeric() || "._/".contains(c))
            || line.trim_start().starts_with('#') && !line.contains('{')
        {
            return None;
        }
        let (rest, endings): (_, &[&str]) = match after.strip_prefix('.') {
            Some(rest) => (rest, &["("]),
            None => (after.strip_prefix('[')?.strip_prefix(['\'', '"'])?, &["'](", "\"]("]),
        };
        leading_name(rest)
            .filter(|name| endings.iter().any(|it| rest[name.len()..].starts_with(it)))
    };
    text.match_indices(table).filter_map(called).collect()
}

/// The states that stand directly under an id, as `module.function`, each with the names of the
/// arguments that are not switched off.
pub fn states(text: &str) -> Vec<(String, Vec<&str>)> {
    let is_word =
        |text: &str| text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let mut found: Vec<(String, Vec<&str>)> = Vec::new();
    let mut is_under_id = false;
    // The indentation of the states of the id above, and of the items of the state above.
    let (mut of_states, mut of_items) = (None, None);
    let mut is_under_state = false;
    for line in text.lines().map(str::trim_end) {
        let code = line.trim_start();
        let indentation = line.len() - code.len();
        if code.is_empty() || ["#", "{%", "{#"].iter().any(|mark| code.starts_with(mark)) {
            continue;
        }
        if indentation == 0 {
            (of_states, is_under_id, is_under_state) = (None, code.ends_with(':'), false);
        } else if let Some(item) = code.strip_prefix("- ") {
            let is_own = is_under_state && *of_items.get_or_insert(indentation) == indentation;
            match (found.last_mut().filter(|_| is_own), item.split_once(':')) {
                (Some((name, _)), None) if !name.contains('.') && is_word(item) => {
                    *name += &format!(".{item}")
                }
                (Some((_, arguments)), Some((key, value))) if !OFF.contains(&value.trim()) => {
                    arguments.push(key)
                }
                _ => {}
            }
        } else if is_under_id && *of_states.get_or_insert(indentation) == indentation {
            let name = code.trim_end_matches(": []").trim_end_matches(':');
            (of_items, is_under_state) = (None, leading_name(name) == Some(name) || is_word(name));
            found.extend(is_under_state.then(|| (name.into(), Vec::new())));
        }
    }
    found.retain(|(name, _)| name.contains('.'));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_found_in_both_forms_and_not_in_comments_or_names() {
        let text = "{{ salt['a.b'](1) }} {{ salt.c.d() }} {{ salt[\"e.f\"]() }}\n# salt['no.pe']()\n'g.h' in salt, my_salt.i.j(), salt://k.l, salt.m.n";
        assert_eq!(names_in("salt", text), ["a.b", "c.d", "e.f"]);
    }

    #[test]
    fn states_are_found_in_every_branch_and_not_among_arguments() {
        let text = "include:\n  - a.b\nnginx.conf:\n{% if x %}\n  file.managed:\n    - context:\n        example.com:\n{% else %}\n  alias:\n    - present\n    - force: false\n{% endif %}\nb:\n  test.nop";
        assert_eq!(
            states(text),
            [
                ("file.managed".into(), vec!["context"]),
                ("alias.present".into(), vec![]),
                ("test.nop".into(), vec![])
            ]
        );
    }
}
