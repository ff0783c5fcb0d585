//! Keeps control sequences in untrusted text, such as a minion's output, away from the terminal.

use std::borrow::Cow;

/// Control characters, and the bidirectional characters that reorder the text around them.
fn is_dangerous(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace<'a>(text: &'a str, keep: &[char], with: fn(u32) -> String) -> Cow<'a, str> {
    let must_go = |c: char| is_dangerous(c) && !keep.contains(&c);
    if !text.contains(must_go) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if must_go(c) {
            safe += &with(c.into());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

fn visible(code: u32) -> String {
    if code < 0x80 { format!("\\x{code:02x}") } else { unicode(code) }
}

fn unicode(code: u32) -> String {
    format!("\\u{code:04x}")
}

/// Escapes the dangerous characters, but keeps line breaks and tabs.
pub fn escape(text: &str) -> Cow<'_, str> {
    replace(text, &['\n', '\t'], visible)
}

/// Like [`escape`], but also escapes line breaks, so that the text cannot forge a line of output.
pub fn escape_line(text: &str) -> Cow<'_, str> {
    replace(text, &['\t'], visible)
}

/// Escapes the dangerous characters in JSON text. The serialiser escapes only those below U+0020.
pub fn escape_json(text: &str) -> Cow<'_, str> {
    replace(text, &['\n'], unicode)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::display::json_line;

    #[test]
    fn no_control_gets_through_and_json_keeps_its_value() {
        let text = "a\x1b[2J\u{9b}\x7f\u{202e}\r\té";
        assert_eq!(escape(text), "a\\x1b[2J\\u009b\\x7f\\u202e\\x0d\té");
        let line = json_line(&text.into());
        assert!(!line.contains(is_dangerous));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
    }
}
