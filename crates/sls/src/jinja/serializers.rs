//! Converts the values of templates to and from YAML and JSON text.

use std::collections::BTreeMap;

use minijinja::value::ValueKind;
use minijinja::{State, Value};
use serde_json::Value as Json;

use super::python::arguments::{Arg, bind};
use super::python::objects::Module;
use super::python::{Py, check_length, needs, operators, repr, values};
use super::{Result, errors, fuel, invalid, wrap};
use crate::yaml::{self, Flow, Node, YamlError};
use crate::{Error, python};

/// Writes YAML. `flow_style` is PyYAML's `default_flow_style`, and `default` applies if it is not
/// given.
pub fn to_yaml(value: &Value, flow_style: &Arg, default: Flow) -> Result<String> {
    let flow = match flow_style.given() {
        None => default,
        Some(style) if style.is_none() => Flow::Innermost,
        Some(style) if style.is_true() => Flow::Always,
        Some(_) => Flow::Never,
    };
    Ok(yaml::emit_in_order(&values::to_yaml_data(value)?, flow)
        .trim_matches(python::is_space)
        .into())
}

/// The options of Python's `json.dumps`.
pub struct JsonStyle {
    is_sorted: bool,
    is_ascii: bool,
    /// With no indent, the JSON is on one line.
    indent: Option<String>,
    /// What goes between items, and what goes after a key.
    separators: [String; 2],
}

impl JsonStyle {
    pub fn new(is_sorted: bool, indent: &Arg, is_ascii: bool) -> Result<Self> {
        let margin = |_| {
            indent
                .text()
                .map(String::from)
                .or_else(|_| indent.width_or(0).map(|width| " ".repeat(width)))
        };
        let indent = indent.some().map(margin).transpose()?;
        let separators = [if indent.is_some() { "," } else { ", " }, ": "].map(String::from);
        Ok(Self { is_sorted, is_ascii, indent, separators })
    }

    pub fn text(&self, value: &Value) -> Result<String> {
        let mut text = String::new();
        self.write(&values::own_new(value.clone())?, 0, &mut text).map(|()| text)
    }

    fn quoted(&self, text: &str) -> String {
        let quoted = Json::from(text).to_string();
        let escaped = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        if self.is_ascii { quoted.encode_utf16().map(escaped).collect() } else { quoted }
    }

    fn scalar(&self, value: &Value) -> Result<String> {
        Ok(match Py::of(value) {
            Py::None => "null".into(),
            Py::Int(_) => value.to_string().to_lowercase(),
            Py::Float(real) => python::float(real).replace("inf", "Infinity").replace("nan", "NaN"),
            Py::Text(text) => self.quoted(text),
            _ => return Err(needs("a value that JSON has", value)),
        })
    }

    fn write(&self, value: &Value, depth: usize, out: &mut String) -> Result<()> {
        check_length(out.len())?;
        let (children, [open, close]) = match Py::of(value) {
            Py::List | Py::Tuple => (values::items(value)?, ['[', ']']),
            Py::Dict if self.is_sorted => (
                operators::sorted(values::items(value)?, false, |key| Ok(key.clone()))?,
                ['{', '}'],
            ),
            Py::Dict => (values::items(value)?, ['{', '}']),
            _ => return self.scalar(value).map(|text| *out += &text),
        };
        let new_line =
            |depth| self.indent.as_ref().map(|indent| format!("\n{}", indent.repeat(depth)));
        out.push(open);
        for (index, child) in children.iter().enumerate() {
            *out += if index > 0 { &self.separators[0] } else { "" };
            out.extend(new_line(depth + 1));
            if open == '[' {
                self.write(child, depth + 1, out)?;
                continue;
            }
            let key = self.scalar(child)?;
            *out += &if child.kind() == ValueKind::String { key } else { self.quoted(&key) };
            *out += &self.separators[1];
            self.write(&value.get_item(child)?, depth + 1, out)?;
        }
        out.extend(new_line(depth).filter(|_| !children.is_empty()));
        out.push(close);
        Ok(())
    }
}

/// Writes data as Python's `json.dumps` does, outside any template. The arguments are as an SLS
/// has them, and mean what they do for the filter `json`.
pub fn to_json_text(data: &Json, sort_keys: &Json, indent: &Json) -> Result<String, Error> {
    let text = json(&[data, sort_keys, indent].map(values::from_json));
    fuel::forget();
    match text {
        Ok(text) => Ok(text.as_str().unwrap_or_default().into()),
        Err(error) => Err(errors::explain(&error, &BTreeMap::new(), None)),
    }
}

pub fn json(args: &[Value]) -> Result<Value> {
    let [value, sorted, indent] = bind(args, ["value", "sort_keys", "indent"])?;
    let style = JsonStyle::new(sorted.flag(true), &indent, false)?;
    style.text(value.required()?).map(Value::from_safe_string)
}

pub fn tojson(args: &[Value]) -> Result<Value> {
    let [value, indent, sorted, ascii, separators] =
        bind(args, ["val", "indent", "sort_keys", "ensure_ascii", "separators"])?;
    let mut style = JsonStyle::new(sorted.flag(false), &indent, ascii.flag(true))?;
    if let Some(pair) = separators.some() {
        let (between, after_key) = values::as_pair(pair)?;
        style.separators = [repr::text(&between)?, repr::text(&after_key)?];
    }
    let safe = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    Ok("<>&'".chars().fold(style.text(value.required()?)?, safe).into())
}

/// The filter `load_text`: the output of an imported file, or any other value unchanged.
pub fn load_text(value: &Value) -> Result<Value> {
    match value.downcast_object_ref::<Module>() {
        Some(_) => repr::text(value).map(Value::from),
        None => values::defined(value).map(|()| value.clone()),
    }
}

fn load(value: &Value, parse: fn(&str) -> Result<Node, YamlError>) -> Result<Value> {
    let text = load_text(value)?;
    let text = text.as_str().ok_or_else(|| needs("text", value))?;
    let node = parse(text).map_err(|YamlError { line, message, .. }| {
        let error = Error::new(format!("in line {line} of the text that this loads, {message}"));
        wrap(error.quoting().rendered(text.lines().nth(line.saturating_sub(1))))
    })?;
    Ok(values::from_json(&node.to_data()))
}

/// Parses an imported file's output, for `import_yaml`, `import_json` and `import_text`. An error
/// is located in that file, if its source has the offending line unchanged.
pub fn imported(state: &State, module: &Value, file: &str, format: &str) -> Result<Value> {
    let text = repr::text(module)?;
    let parse = match format {
        "text" => return Ok(text.into()),
        "json" => yaml::parse_json,
        _ => yaml::parse,
    };
    let YamlError { line, message, .. } = match parse(&text) {
        Ok(node) => return Ok(values::from_json(&node.to_data())),
        Err(error) => error,
    };
    let template = state.get_template(file)?;
    let rendered = text.lines().nth(line.saturating_sub(1));
    let same =
        template.source().lines().zip(1usize..).filter(|(source, _)| Some(*source) == rendered);
    Err(wrap(match same.map(|(_, number)| number).min_by_key(|number| number.abs_diff(line)) {
        Some(line) => Error::new(message).quoting().at(template.name(), line, template.source()),
        None => Error::new(format!("in line {line} of what {file} renders to, {message}"))
            .quoting()
            .rendered(rendered)
            .hint("a value that YAML could misread needs a filter, as in `{{ value | yaml }}`"),
    }))
}

pub fn load_yaml(value: &Value) -> Result<Value> {
    load(value, yaml::parse)
}

pub fn load_json(value: &Value) -> Result<Value> {
    load(value, yaml::parse_json)
}

/// The filter `yaml_squote`. In single quotes one line break reads as a space, so each run of line
/// breaks gets one more.
pub fn single_quoted(text: &str) -> String {
    let mut quoted = String::from("'");
    for c in text.replace('\'', "''").chars() {
        quoted += if c == '\n' && !quoted.ends_with('\n') { "\n" } else { "" };
        quoted.push(c);
    }
    quoted + "'"
}

pub fn yaml_encode(value: &Value) -> Result<String> {
    match values::to_yaml_data(value)? {
        Json::String(text) => Ok(yaml::ascii_double_quoted(&text)),
        Json::Array(_) | Json::Object(_) => {
            Err(invalid("`yaml_encode` takes no list or map: use `| yaml`"))
        }
        scalar => Ok(yaml::emit(&scalar).trim_end().into()),
    }
}
