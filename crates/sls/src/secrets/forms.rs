//! The forms that a secret takes after a template, YAML, a shell or an encoding has changed it.
//! Masking looks for these too.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use crate::{python, yaml};

const IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The other values that YAML may read, if a template inserts the secret without a filter: bare, in
/// quotes, or at the end of a longer text, where ` #` starts a comment.
pub fn yaml_readings(secret: &str) -> Vec<String> {
    if secret.contains('\n') {
        return Vec::new();
    }
    let read = |text: &String| {
        let node = yaml::parse(text).ok().filter(|node| node.text().is_some())?;
        Some(python::text(&node.to_json()))
    };
    let written = [secret.to_owned(), format!("\"{secret}\""), format!("'{secret}'")];
    let before_comment = secret.split_once(" #").map(|(start, _)| start.trim_end().to_owned());
    written.iter().filter_map(read).chain(before_comment).filter(|it| it != secret).collect()
}

/// The pieces that a shell makes of a password that a template has left unquoted. The shell splits
/// it into commands and removes what looks like a variable, so an error may show any piece.
pub fn shell_readings(secret: &str) -> Vec<String> {
    const SPECIAL: [char; 9] = [';', '&', '|', '<', '>', '(', ')', '`', '$'];
    // Don't split a sentence or a URL: its pieces are ordinary words, which must not be masked.
    if !secret.contains(SPECIAL) || secret.contains(char::is_whitespace) || secret.contains("://") {
        return Vec::new();
    }
    secret.split(SPECIAL).map(String::from).collect()
}

/// The secret itself, and its quoted and encoded forms. The list may have duplicates.
pub fn encodings(secret: &str) -> Vec<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let json = unquoted(Json::from(secret).to_string());
    let for_html = |c: char| match c {
        '<' | '>' | '&' | '\'' | '\u{80}'.. => {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        _ => c.to_string(),
    };
    let mut forms = vec![
        secret.into(),
        json.chars().map(for_html).collect(),
        json,
        unquoted(python::repr(&secret.into())),
        unquoted(yaml::double_quoted(secret)),
        unquoted(yaml::ascii_double_quoted(secret)),
        secret.replace('\'', "''"),
        secret.replace('\'', r#"'"'"'"#),
        secret.replace('\'', r"'\''"),
        BASE64_STANDARD_NO_PAD.encode(secret),
    ];
    let xml = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    if xml.contains(['\'', '"']) {
        for apostrophe in ["'", "&#39;", "&#039;", "&#x27;", "&apos;"] {
            let text = xml.replace('\'', apostrophe);
            forms.extend(["\"", "&#34;", "&quot;"].map(|quote| text.replace('"', quote)));
        }
    }
    forms.push(xml);
    let url = utf8_percent_encode(secret, IN_URLS).to_string();
    for url in [url.replace("%2F", "/"), url] {
        forms.extend([url.replace("%20", "+"), url]);
    }
    // Inside a longer text, such as `user:password`, the secret's base64 depends on its offset
    // modulo 3.
    for rest in (0..3).filter_map(|skipped| secret.as_bytes().get(skipped..)) {
        forms.push(BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
    }
    forms
}
