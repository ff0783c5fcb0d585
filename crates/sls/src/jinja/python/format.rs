//! `str.format`, and the padding and digits that it shares with `%`.

use minijinja::Value;

use super::{Py, check_length, escape, lookup, needs, repr, text_like, values};
use crate::jinja::{Result, invalid};
use crate::python;

/// A format such as `>10.2f`.
#[derive(Default)]
pub struct Spec {
    pub fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    /// The flag `#`.
    pub is_alternate: bool,
    pub width: usize,
    /// What goes between groups of digits.
    pub separator: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

/// Takes the first character of `text`, if it is one of `wanted`.
pub fn take(text: &mut &str, wanted: &str) -> Option<char> {
    let first = text.chars().next().filter(|c| wanted.contains(*c))?;
    *text = &text[first.len_utf8()..];
    Some(first)
}

/// Takes a width or a precision from the start of `text`.
pub fn take_number(text: &mut &str) -> Result<Option<usize>> {
    let digits;
    (digits, *text) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then(|| bounded(digits.parse().unwrap_or(i128::MAX))).transpose()
}

/// Checks a width or a precision against its limit.
pub fn bounded(width: i128) -> Result<usize> {
    match width {
        ..=9_999_999 => Ok(width.max(0) as usize),
        _ => Err(invalid("a width in a format may have 7 digits at most")),
    }
}

/// Formats a real number that has no sign, in the style `e`, `f` or `g`, or else in Python's
/// default style.
fn real_digits(size: f64, style: char, precision: usize, is_alternate: bool) -> String {
    let scientific = |precision: usize| {
        let text = format!("{size:.precision$e}");
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        (mantissa.to_owned(), exponent.parse::<i64>().unwrap_or_default())
    };
    let (mut digits, exponent) = match style {
        'f' => (format!("{size:.precision$}"), None),
        'e' => {
            let (digits, power) = scientific(precision);
            (digits, Some(power))
        }
        _ => {
            let decimals = precision.max(1) as i64 - 1;
            // The default style always shows a digit after the point, so it switches to an exponent
            // one digit sooner.
            let largest = decimals - i64::from(style != 'g');
            match scientific(decimals as usize) {
                (_, power) if (-4..=largest).contains(&power) => {
                    (format!("{size:.*}", (decimals - power) as usize), None)
                }
                (digits, power) => (digits, Some(power)),
            }
        }
    };
    if !is_alternate && !"ef".contains(style) && digits.contains('.') {
        digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
    }
    if !digits.contains('.') && !"efg".contains(style) && exponent.is_none() {
        digits += ".0";
    } else if !digits.contains('.') && is_alternate {
        digits += ".";
    }
    digits + &exponent.map(|power| format!("e{power:+03}")).unwrap_or_default()
}

impl Spec {
    fn parse(mut text: &str, is_number: bool) -> Result<Self> {
        let wrong = invalid(format!("`{text:.80}` is not a format"));
        let mut spec = Self::default();
        let mut rest = text.chars();
        if let Some(fill) = rest.next().filter(|_| rest.as_str().starts_with(['<', '>', '^', '=']))
        {
            spec.fill = Some(fill);
            text = rest.as_str();
        }
        spec.align = take(&mut text, "<>^=");
        spec.sign = take(&mut text, "+- ");
        spec.is_alternate = take(&mut text, "#").is_some();
        if spec.fill.is_none() && take(&mut text, "0").is_some() {
            spec.fill = Some('0');
            spec.align = spec.align.or(is_number.then_some('='));
        }
        spec.width = take_number(&mut text)?.unwrap_or(0);
        spec.separator = take(&mut text, ",_");
        let has_point = take(&mut text, ".").is_some();
        spec.precision = if has_point { take_number(&mut text)? } else { None };
        spec.kind = take(&mut text, "bcdeEfFgGosxX%");
        if text.is_empty() && has_point == spec.precision.is_some() { Ok(spec) } else { Err(wrong) }
    }

    /// Pads to the width. `prefix` is a sign or a mark such as `0x`; the alignment `=` puts the
    /// fill after it.
    pub fn pad(&self, prefix: &str, body: &str, default_align: char) -> String {
        let missing = self.width.saturating_sub(prefix.len() + body.chars().count());
        let fill = |count| String::from(self.fill.unwrap_or(' ')).repeat(count);
        match self.align.unwrap_or(default_align) {
            '<' => format!("{prefix}{body}{}", fill(missing)),
            '>' => format!("{}{prefix}{body}", fill(missing)),
            '=' => format!("{prefix}{}{body}", fill(missing)),
            _ => format!("{}{prefix}{body}{}", fill(missing / 2), fill(missing - missing / 2)),
        }
    }

    pub fn text(&self, text: &str) -> String {
        let shown: String = text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        self.pad("", &shown, '<')
    }

    /// Adds the sign, the separators and the padding. `body` begins with `whole` digits, which are
    /// the ones to group.
    fn number(&self, is_negative: bool, radix_mark: &str, body: &str, whole: usize) -> String {
        let sign = if is_negative { Some('-') } else { self.sign.filter(|sign| *sign != '-') };
        let prefix = String::from_iter(sign) + radix_mark;
        let (digits, rest) = body.split_at(whole);
        let group = if self.kind.is_some_and(|kind| "boxX".contains(kind)) { 4 } else { 3 };
        let is_zero_padded = self.fill == Some('0') && self.align == Some('=') && whole > 0;
        let least =
            if is_zero_padded { self.width.saturating_sub(prefix.len() + rest.len()) } else { 0 };
        let mut reversed = Vec::new();
        for (index, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
            if index >= whole && reversed.len() >= least {
                break;
            }
            reversed.extend(self.separator.filter(|_| index > 0 && index % group == 0));
            reversed.push(digit);
        }
        let body = String::from_iter(reversed.into_iter().rev()) + rest;
        match self.kind {
            Some('E' | 'F' | 'G' | 'X') => {
                self.pad(&prefix.to_uppercase(), &body.to_uppercase(), '>')
            }
            _ => self.pad(&prefix, &body, '>'),
        }
    }

    /// Formats a whole number. A precision, which only the `%` operator allows, is the least number
    /// of digits.
    pub fn integer(&self, number: i128) -> String {
        let size = number.unsigned_abs();
        let (mark, digits) = match self.kind {
            Some('b') => ("0b", format!("{size:b}")),
            Some('o') => ("0o", format!("{size:o}")),
            Some('x' | 'X') => ("0x", format!("{size:x}")),
            _ => ("", size.to_string()),
        };
        let digits = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len())) + &digits;
        self.number(number < 0, if self.is_alternate { mark } else { "" }, &digits, digits.len())
    }

    pub fn real(&self, real: f64) -> Result<String> {
        if self.precision > Some(1000) {
            return Err(invalid("a real number may have a precision of 1000 at most"));
        }
        let is_percent = self.kind == Some('%');
        let size = real.abs() * if is_percent { 100.0 } else { 1.0 };
        let style = if is_percent { 'f' } else { self.kind.unwrap_or('r').to_ascii_lowercase() };
        let mut body = match (self.kind, self.precision) {
            _ if !size.is_finite() => python::float(size),
            (None, None) => match python::float(size) {
                text if self.is_alternate && !text.contains('.') => text.replace('e', ".e"),
                text => text,
            },
            (_, precision) => real_digits(size, style, precision.unwrap_or(6), self.is_alternate),
        };
        body.extend(is_percent.then_some('%'));
        let whole = body.bytes().take_while(u8::is_ascii_digit).count();
        Ok(self.number(real.is_sign_negative() && !real.is_nan(), "", &body, whole))
    }
}

pub fn character(code: i128) -> Result<String> {
    let c = u32::try_from(code).ok().and_then(char::from_u32);
    c.map(String::from).ok_or_else(|| invalid("no character has this number"))
}

/// Python's `format(value, spec)`.
fn format_value(value: &Value, text: &str) -> Result<String> {
    if text.is_empty() {
        return repr::text(value);
    }
    let spec = Spec::parse(text, Py::of(value).real().is_some())?;
    let is_unsigned = spec.sign.is_none() && !spec.is_alternate && spec.separator.is_none();
    match (Py::of(value), spec.kind, spec.precision) {
        (Py::Text(text), None | Some('s'), _) if is_unsigned && spec.align != Some('=') => {
            Ok(spec.text(text))
        }
        (Py::Int(code), Some('c'), None) if is_unsigned => Ok(spec.pad("", &character(code)?, '>')),
        (Py::Int(number), None | Some('d'), None) => Ok(spec.integer(number)),
        (Py::Int(number), Some('b' | 'o' | 'x' | 'X'), None) if spec.separator != Some(',') => {
            Ok(spec.integer(number))
        }
        (Py::Float(real), None, _) => spec.real(real),
        (number @ (Py::Int(_) | Py::Float(_)), Some(kind), _) if "eEfFgG%".contains(kind) => {
            spec.real(number.real().unwrap_or_default())
        }
        _ => Err(needs(&format!("a value that fits the format `{text:.80}`"), value)),
    }
}

/// The arguments of one call of `format`.
struct Fields<'a> {
    positional: &'a [Value],
    named: &'a Value,
    /// How many `{}` fields have been filled.
    counted: usize,
    has_numbered: bool,
    /// The format is `Markup`, so the values are escaped as HTML.
    escapes: bool,
}

/// `template.format(*positional, **named)`.
pub fn format(template: &Value, positional: &[Value], named: &Value) -> Result<Value> {
    let escapes = template.is_safe();
    let mut fields = Fields { positional, named, counted: 0, has_numbered: false, escapes };
    Ok(text_like(template, fields.fill(&repr::text(template)?, true)?))
}

impl Fields<'_> {
    fn fill(&mut self, mut template: &str, may_nest: bool) -> Result<String> {
        let unmatched = || invalid("a brace in this format has no partner: write `{{` or `}}`");
        let mut out = String::new();
        while let Some(at) = template.find(['{', '}']) {
            out += &template[..at];
            template = &template[at..];
            if template.starts_with("{{") || template.starts_with("}}") {
                out += &template[..1];
                template = &template[2..];
                continue;
            }
            let mut open = 0;
            let end = template.find(|c| {
                open += i32::from(c == '{') - i32::from(c == '}');
                open <= 0
            });
            let end = end.filter(|end| *end > 0).ok_or_else(unmatched)?;
            out += &self.field(&template[1..end], may_nest)?;
            check_length(out.len())?;
            template = &template[end + 1..];
        }
        Ok(out + template)
    }

    /// Formats one field, given the text between its braces: `name!conversion:spec`.
    fn field(&mut self, field: &str, may_nest: bool) -> Result<String> {
        let (name, spec) = field.split_once(':').unwrap_or((field, ""));
        let value = match name.split_once('!') {
            None => self.look_up(name)?,
            Some((name, "s")) => repr::text(&self.look_up(name)?)?.into(),
            Some((name, "r")) => repr::repr(&self.look_up(name)?)?.into(),
            Some((name, "a")) => repr::ascii(&repr::repr(&self.look_up(name)?)?).into(),
            Some(_) => return Err(invalid("after `!` a format takes `s`, `r` or `a`")),
        };
        let spec = if may_nest { self.fill(spec, false)? } else { spec.into() };
        let text = format_value(&value, &spec)?;
        if self.escapes && !value.is_safe() {
            Ok(escape(&text.into())?.to_string())
        } else {
            Ok(text)
        }
    }

    /// The value for a field's name, such as `0`, `user.name` or `ports[0]`.
    fn look_up(&mut self, name: &str) -> Result<Value> {
        let (first, mut path) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
        self.counted += usize::from(name.is_empty());
        self.has_numbered |= name.parse::<usize>().is_ok();
        if self.counted > 0 && self.has_numbered {
            return Err(invalid("a format cannot have both `{}` and numbered fields"));
        }
        let found = match first.parse::<usize>() {
            _ if name.is_empty() => self.positional.get(self.counted - 1).cloned(),
            Ok(index) => self.positional.get(index).cloned(),
            Err(_) => values::Dict::of(self.named)?.get(&first.into()),
        };
        let mut value =
            found.ok_or_else(|| invalid(format!("no argument fills `{{{name:.80}}}`")))?;
        while let Some(mark) = take(&mut path, ".[") {
            let key;
            (key, path) = match mark {
                '[' => path
                    .split_once(']')
                    .ok_or_else(|| invalid("a `]` is missing in this format"))?,
                _ => path.split_at(path.find(['.', '[']).unwrap_or(path.len())),
            };
            value = lookup::item(&value, &lookup::key_of(key))?;
        }
        Ok(value)
    }
}
