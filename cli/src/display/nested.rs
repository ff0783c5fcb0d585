//! Salt's `nested` layout.

use brine_sls::python;
use serde_json::Value as Json;

use super::escape_line;
use super::screen::Colour::{self, Cyan, Green, Red, Yellow};

/// Splits a text into lines. A carriage return ends a line too, as it does in Python.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

pub fn text(value: &Json, indent: usize) -> String {
    let mut out = String::new();
    write(&mut out, value, indent, "");
    out
}

/// Like [`text`], for a run that did not succeed: a string is red, not green.
pub fn failure(value: &Json, indent: usize) -> String {
    let Json::String(value) = value else { return text(value, indent) };
    let mut out = String::new();
    lines(value).for_each(|text| line(&mut out, indent, Red, "", text));
    out
}

fn line(out: &mut String, indent: usize, colour: Colour, prefix: &str, text: &str) {
    out.extend(std::iter::repeat_n(' ', indent));
    out.extend([&colour.paint(&[prefix, &escape_line(text)].concat()), "\n"]);
}

fn write(out: &mut String, value: &Json, indent: usize, prefix: &str) {
    match value {
        Json::Null | Json::Bool(_) | Json::Number(_) => {
            line(out, indent, Yellow, prefix, &python::repr(value))
        }
        Json::String(text) => {
            let blank = " ".repeat(prefix.len());
            for (index, text) in lines(text).enumerate() {
                line(out, indent, Green, if index == 0 { prefix } else { &blank }, text);
            }
        }
        Json::Array(items) => items.iter().for_each(|item| match item {
            Json::Array(_) | Json::Object(_) => {
                line(out, indent, Green, "", "|_");
                write(out, item, indent + 2, if item.is_array() { "- " } else { "" })
            }
            _ => write(out, item, indent, "- "),
        }),
        Json::Object(entries) => {
            if indent > 0 {
                line(out, indent, Cyan, "", "----------");
            }
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            for (key, value) in entries {
                line(out, indent, Cyan, prefix, &format!("{key}:"));
                write(out, value, indent + 4, "");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_layout_is_salts() {
        let value = json!({"m1": {"b": [1, "x\ny", [true], {"k": null}], "a": ""}});

        let expected = "\
m1:
    ----------
    a:
    b:
        - 1
        - x
          y
        |_
          - True
        |_
          ----------
          k:
              None
";
        assert_eq!(super::text(&value, 0), expected);
    }
}
