//! Splits a template into text and tags, and a tag into tokens, by Jinja2's rules.

use crate::python;

/// Longer symbols come first, so that `**` is not read as two `*`.
const SYMBOLS: [&str; 25] = [
    "//", "**", "==", "!=", ">=", "<=", "+", "-", "*", "/", "%", "~", "[", "]", "(", ")", "{", "}",
    ">", "<", "=", ".", ":", "|", ",",
];

#[derive(Debug)]
pub struct SyntaxError {
    /// In bytes, from the start of the template.
    pub offset: usize,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    Symbol(&'static str),
    Text(String),
    Integer(i128),
    Real(f64),
    /// The end of the tag.
    End,
}

pub struct Tag<'a> {
    /// `{{` or `{%`, with its `-` or `+` if it has one.
    pub opening: &'a str,
    /// Each token with its offset in the source. The last is [`Token::End`].
    pub tokens: Vec<(Token<'a>, usize)>,
    pub closing: &'a str,
}

pub struct Lexer<'a> {
    source: &'a str,
    offset: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, offset: 0 }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    fn rest(&self) -> &'a str {
        &self.source[self.offset..]
    }

    fn take(&mut self, length: usize) -> &'a str {
        self.offset += length;
        &self.source[self.offset - length..self.offset]
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { offset: self.offset, message: message.into() }
    }

    /// Reads up to the next tag or the end: text, comments and `raw` blocks.
    pub fn text(&mut self) -> Result<&'a str, SyntaxError> {
        let start = self.offset;
        loop {
            self.offset += self.rest().find('{').unwrap_or(self.rest().len());
            let rest = self.rest();
            self.offset += if let Some(comment) = rest.strip_prefix("{#") {
                let unclosed = || self.error("`{#` begins a comment, and no `#}` ends it");
                comment.find("#}").ok_or_else(unclosed)? + "{##}".len()
            } else if bare_tag(rest, "raw").is_some() {
                let mut tags = rest.match_indices("{%");
                let end = tags.find_map(|(at, _)| Some(at + bare_tag(&rest[at..], "endraw")?));
                end.ok_or_else(|| self.error("no `{% endraw %}` ends this block"))?
            } else if rest.is_empty() || rest.starts_with("{{") || rest.starts_with("{%") {
                return Ok(&self.source[start..self.offset]);
            } else {
                1
            };
        }
    }

    /// The tag that follows [`text`](Self::text), unless the template ends there.
    pub fn tag(&mut self) -> Result<Option<Tag<'a>>, SyntaxError> {
        let closings: &[&str] = match self.rest() {
            "" => return Ok(None),
            rest if rest.starts_with("{{") => &["}}", "-}}"],
            _ => &["%}", "-%}", "+%}"],
        };
        let unclosed = self.error(format!("no `{}` ends this tag", closings[0]));
        let opening = self.take(2 + usize::from(self.rest()[2..].starts_with(['-', '+'])));
        let mut tokens = Vec::new();
        let mut awaited = Vec::new();
        loop {
            self.offset = self.source.len() - self.rest().trim_start().len();
            let start = self.offset;
            let closing = closings.iter().find(|closing| self.rest().starts_with(**closing));
            if let Some(closing) = closing.filter(|_| awaited.is_empty()) {
                tokens.push((Token::End, start));
                return Ok(Some(Tag { opening, tokens, closing: self.take(closing.len()) }));
            }
            if self.rest().is_empty() {
                return Err(unclosed);
            }
            let token = self.token()?;
            match token {
                Token::Symbol("(") => awaited.push(")"),
                Token::Symbol("[") => awaited.push("]"),
                Token::Symbol("{") => awaited.push("}"),
                Token::Symbol(bracket @ (")" | "]" | "}")) => match awaited.pop() {
                    Some(expected) if expected == bracket => {}
                    Some(expected) => {
                        return Err(self.error(format!("a `{expected}` is missing before here")));
                    }
                    None => return Err(self.error(format!("this `{bracket}` closes nothing"))),
                },
                _ => {}
            }
            tokens.push((token, start));
        }
    }

    fn token(&mut self) -> Result<Token<'a>, SyntaxError> {
        let rest = self.rest();
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
        match rest.chars().next().unwrap_or_default() {
            '0'..='9' => self.number(),
            quote @ ('\'' | '"') => self.string(quote),
            c if is_in_name(c) => {
                Ok(Token::Name(self.take(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()))))
            }
            c => {
                let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
                let symbol =
                    symbol.ok_or_else(|| self.error(format!("{c:?} cannot stand here")))?;
                self.offset += symbol.len();
                Ok(Token::Symbol(symbol))
            }
        }
    }

    fn number(&mut self) -> Result<Token<'a>, SyntaxError> {
        let rest = self.rest();
        let wrong = self.error("this number is wrong or too large: octal is written `0o644`");
        let length_of = |text: &str, radix| {
            text.find(|c: char| !c.is_digit(radix) && c != '_').unwrap_or(text.len())
        };
        let radix = python::radix_of(rest).unwrap_or(10);
        let whole =
            if radix == 10 { length_of(rest, 10) } else { 2 + length_of(&rest[2..], radix) };
        let mut length = whole;
        // In `list.0.1` each number is an index.
        if radix == 10 && !self.source[..self.offset].ends_with('.') {
            for marks in [&["."][..], &["e", "e+", "e-", "E", "E+", "E-"]] {
                let mut parts = marks.iter().filter_map(|mark| rest[length..].strip_prefix(mark));
                if let Some(part) =
                    parts.find(|part| part.starts_with(|c: char| c.is_ascii_digit()))
                {
                    length = rest.len() - part.len() + length_of(part, 10);
                }
            }
        }
        let text = self.take(length);
        match length == whole {
            true => python::parse_integer(text, 0).and_then(Result::ok).map(Token::Integer),
            false => python::parse_float(text).map(Token::Real),
        }
        .ok_or(wrong)
    }

    /// Reads a string literal with Python's escapes. A backslash that begins no escape stays.
    fn string(&mut self, quote: char) -> Result<Token<'a>, SyntaxError> {
        let mut rest = self.rest()[1..].chars();
        let mut text = String::new();
        loop {
            match rest.next().ok_or_else(|| self.error("no quote ends this text"))? {
                '\\' => {
                    let after = unescape(rest.as_str(), &mut text);
                    rest = after.ok_or_else(|| self.error(BAD_ESCAPE))?.chars();
                }
                c if c == quote => break,
                c => text.push(c),
            }
        }
        self.offset = self.source.len() - rest.as_str().len();
        Ok(Token::Text(text))
    }
}

const BAD_ESCAPE: &str =
    "`\\x`, `\\u` and `\\U` need a character's number in hex, and Brine has no `\\N{NAME}`";

/// Reads the escape at the start of `text`, which follows a backslash. Returns the rest.
fn unescape<'a>(text: &'a str, into: &mut String) -> Option<&'a str> {
    let first = text.chars().next()?;
    let rest = &text[first.len_utf8()..];
    let mut named = "\\'\"abfnrtv".chars().zip("\\'\"\x07\x08\x0c\n\r\t\x0b".chars());
    let ((digits, after), radix) = match first {
        'x' => (rest.split_at_checked(2)?, 16),
        'u' => (rest.split_at_checked(4)?, 16),
        'U' => (rest.split_at_checked(8)?, 16),
        '0'..='7' => (text.split_at(text.chars().take(3).take_while(|c| c.is_digit(8)).count()), 8),
        'N' => return None,
        '\n' => return Some(rest),
        _ => {
            match named.find(|(name, _)| *name == first) {
                Some((_, c)) => into.push(c),
                None if first.is_ascii() => into.extend(['\\', first]),
                None => *into += &python::escape(first),
            }
            return Some(rest);
        }
    };
    let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    into.push(char::from_u32(code)?);
    Some(after)
}

/// The length of the tag at the start of `text`, if it holds only `keyword`.
fn bare_tag(text: &str, keyword: &str) -> Option<usize> {
    fn without_sign(text: &str) -> &str {
        text.strip_prefix(['-', '+']).unwrap_or(text)
    }
    let after = without_sign(text.strip_prefix("{%")?).trim_start().strip_prefix(keyword)?;
    Some(text.len() - without_sign(after.trim_start()).strip_prefix("%}")?.len())
}
