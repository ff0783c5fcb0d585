//! Finds names in the text of an SLS, a template or a Python file, without rendering it.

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

/// The states that stand directly under an id, as `module.function`.
pub fn states(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    // The indentation of the states of the id above.
    let mut level = None;
    let mut is_under_id = false;
    for line in text.lines().map(str::trim_end) {
        let code = line.trim_start();
        let indentation = line.len() - code.len();
        if code.is_empty() || ["#", "{%", "{#"].iter().any(|mark| code.starts_with(mark)) {
            continue;
        }
        if indentation == 0 {
            (level, is_under_id) = (None, code.ends_with(':'));
        } else if is_under_id && *level.get_or_insert(indentation) == indentation {
            found.extend(
                leading_name(code).filter(|name| ["", ":", ": []"].contains(&&code[name.len()..])),
            );
        }
    }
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
        let text = "include:\n  - a.b\nnginx.conf:\n{% if x %}\n  file.managed:\n    - context:\n        example.com:\n{% else %}\n  alias.present\n{% endif %}";
        assert_eq!(states(text), ["file.managed", "alias.present"]);
    }
}
