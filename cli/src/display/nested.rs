//! Salt's `nested` layout.

use std::io::{self, Write};

use serde_json::Value as Json;

use super::escape_line;

pub fn write(out: &mut impl Write, value: &Json, indent: usize, prefix: &str) -> io::Result<()> {
    let mut line =
        |prefix: &str, text: &str| writeln!(out, "{:indent$}{prefix}{}", "", escape_line(text));
    match value {
        Json::Null => line(prefix, "None"),
        Json::Bool(true) => line(prefix, "True"),
        Json::Bool(false) => line(prefix, "False"),
        Json::Number(number) => line(prefix, &number.to_string()),
        Json::String(text) => {
            let blank = " ".repeat(prefix.len());
            let mut lines = text.lines().flat_map(|line| line.split('\r')).enumerate();
            lines.try_for_each(|(index, text)| line(if index == 0 { prefix } else { &blank }, text))
        }
        Json::Array(items) => items.iter().try_for_each(|item| match item {
            Json::Array(_) | Json::Object(_) => {
                writeln!(out, "{:indent$}|_", "")?;
                write(out, item, indent + 2, if item.is_array() { "- " } else { "" })
            }
            _ => write(out, item, indent, "- "),
        }),
        Json::Object(entries) => {
            if indent > 0 {
                line("", "----------")?;
            }
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            entries.into_iter().try_for_each(|(key, value)| {
                writeln!(out, "{:indent$}{prefix}{}:", "", escape_line(key))?;
                write(out, value, indent + 4, "")
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_layout_is_salts() {
        let value = json!({"m1": {"b": [1, "x\ny", [true], {"k": null}], "a": ""}});
        let mut out = Vec::new();
        super::write(&mut out, &value, 0, "").unwrap();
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
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
