//! Values to and from YAML and JSON, for templates.

use minijinja::{State, Value};
use serde_json::Value as Json;

use super::arguments::{Arg, bind};
use super::{Result, values, wrap};
use crate::yaml::{self, Flow, Node, YamlError};
use crate::{Error, data, render};

pub fn to_yaml(value: &Value, flow_style: &Arg, default: Flow) -> Result<Value> {
    let flow = match flow_style.given() {
        None => default,
        Some(style) if style.is_none() => Flow::Innermost,
        Some(style) if style.is_true() => Flow::Always,
        Some(_) => Flow::Never,
    };
    Ok(yaml::emit_with(&values::to_json(value)?, flow).trim_end_matches('\n').into())
}

/// As Python's `json.dumps` writes it.
pub struct JsonStyle {
    pub sorted: bool,
    pub indent: Option<usize>,
    pub ascii: bool,
}

impl JsonStyle {
    pub fn new(sorted: bool, indent: &Arg, ascii: bool) -> Result<Self> {
        Ok(Self { sorted, indent: indent.some().map(|_| indent.width_or(0)).transpose()?, ascii })
    }

    pub fn text(&self, value: &Value) -> Result<String> {
        let (mut value, mut text) = (data::untyped(values::to_json(value)?), String::new());
        if self.sorted {
            value.sort_all_objects();
        }
        self.write(&value, 0, &mut text);
        if !self.ascii || text.is_ascii() {
            return Ok(text);
        }
        let escaped = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..0x80) => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        Ok(text.encode_utf16().map(escaped).collect())
    }

    fn write(&self, value: &Json, depth: usize, out: &mut String) {
        let (children, open, close): (Vec<_>, _, _) = match value {
            Json::Array(items) if !items.is_empty() => {
                (items.iter().map(|item| (None, item)).collect(), '[', ']')
            }
            Json::Object(entries) if !entries.is_empty() => {
                (entries.iter().map(|(key, value)| (Some(key), value)).collect(), '{', '}')
            }
            _ => return out.push_str(&value.to_string()),
        };
        let new_line =
            |depth: usize| self.indent.map(|indent| format!("\n{}", " ".repeat(indent * depth)));
        out.push(open);
        for (index, (key, child)) in children.into_iter().enumerate() {
            *out += if index > 0 { "," } else { "" };
            *out += new_line(depth + 1).as_deref().unwrap_or(if index > 0 { " " } else { "" });
            out.extend(key.map(|key| format!("{}: ", Json::from(key.as_str()))));
            self.write(child, depth + 1, out);
        }
        out.extend(new_line(depth));
        out.push(close);
    }
}

pub fn json(args: &[Value]) -> Result<Value> {
    let [value, sorted, indent] = bind(args, ["value", "sort_keys", "indent"])?;
    Ok(JsonStyle::new(sorted.flag(true), &indent, false)?.text(value.required()?)?.into())
}

pub fn tojson(args: &[Value]) -> Result<Value> {
    let [value, indent, sorted, ascii] =
        bind(args, ["val", "indent", "sort_keys", "ensure_ascii"])?;
    let text =
        JsonStyle::new(sorted.flag(false), &indent, ascii.flag(true))?.text(value.required()?)?;
    let safe = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    Ok("<>&'".chars().fold(text, safe).into())
}

fn load(value: &Value, parse: fn(&str) -> Result<Node, YamlError>) -> Result<Value> {
    let text = values::text(value)?;
    let node = parse(&text).map_err(|YamlError { line, message }| {
        let error = Error::new(format!("in line {line} of the text that this loads, {message}"));
        wrap(error.quoting().rendered(text.lines().nth(line.saturating_sub(1))))
    })?;
    Ok(values::from_json(&node.to_data()))
}

/// For `import_yaml` and its kin. An error is placed in that file, if the line is there as it is.
pub fn imported(state: &State, module: &Value, file: &str, loader: &str) -> Result<Value> {
    let text = values::text(module)?;
    let parse = match loader {
        "load_text" => return Ok(text.into()),
        "load_json" => render::parse_json,
        _ => yaml::parse,
    };
    let YamlError { line, message } = match parse(&text) {
        Ok(node) => return Ok(values::from_json(&node.to_data())),
        Err(error) => error,
    };
    let (template, rendered) =
        (state.get_template(file)?, text.lines().nth(line.saturating_sub(1)));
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
    load(value, render::parse_json)
}

pub fn double_quoted(value: &Value) -> Result<String> {
    Ok(Json::from(values::text(value)?).to_string())
}

pub fn yaml_encode(value: &Value) -> Result<String> {
    match values::to_json(value)? {
        Json::String(_) => double_quoted(value),
        Json::Array(_) | Json::Object(_) => {
            Err(super::fault("`yaml_encode` takes no list or map: use `| yaml`"))
        }
        scalar => Ok(yaml::emit(&scalar).trim_end().into()),
    }
}
