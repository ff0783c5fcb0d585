//! Functions of `salt` that read or render other files of the tree, and that serialize data.

use minijinja::Value;

use super::Salt;
use crate::Keywords;
use crate::jinja::context::SourceFile;
use crate::jinja::python::arguments::{bind, split};
use crate::jinja::python::values;
use crate::jinja::serializers::{self, JsonStyle};
use crate::jinja::{Result, invalid, lock, wrap};
use crate::yaml::Flow;

const MAX_NESTING: usize = 10;

fn unknown_serializer() -> minijinja::Error {
    invalid("the serializer must be yaml or json")
}

pub fn serialize(args: &[Value]) -> Result<Value> {
    let names = ["serializer", "obj", "default_flow_style", "allow_unicode", "indent", "sort_keys"];
    let [serializer, value, flow_style, _, indent, sorted] = bind(args, names)?;
    match serializer.text()? {
        "yaml" => {
            serializers::to_yaml(value.required()?, &flow_style, Flow::Innermost).map(Value::from)
        }
        "json" => JsonStyle::new(sorted.flag(false), &indent, false)?
            .text(value.required()?)
            .map(Value::from),
        _ => Err(unknown_serializer()),
    }
}

pub fn deserialize(args: &[Value]) -> Result<Value> {
    let [serializer, text] = bind(args, ["serializer", "stream_or_string"])?;
    match serializer.text()? {
        "yaml" => serializers::load_yaml(text.required()?),
        "json" => serializers::load_json(text.required()?),
        _ => Err(unknown_serializer()),
    }
}

/// The path in a `salt://` URL, and that file's text if it exists.
fn read<'a>(salt: &Salt, url: &'a str, saltenv: &str) -> Result<(&'a str, Option<String>)> {
    let path =
        url.strip_prefix("salt://").ok_or_else(|| invalid("the path must begin with salt://"))?;
    Ok((path, salt.context.read(saltenv, path).map_err(wrap)?))
}

/// `cp.get_file_str`. It returns `False` if there is no such file.
pub fn file_text(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [url, saltenv] = bind(args, ["path", "saltenv"])?;
    let (_, text) = read(salt, url.text()?, saltenv.text_or(&salt.saltenv)?)?;
    Ok(text.map_or(false.into(), Value::from))
}

pub fn exists(salt: &Salt, args: &[Value], is_folder: bool) -> Result<Value> {
    let [path, saltenv] = bind(args, ["path", "saltenv"])?;
    let files = salt.context.host.list(saltenv.text_or("base")?).map_err(invalid)?;
    let path = path.text()?;
    let fits = |rest: &str| if is_folder { rest.starts_with('/') } else { rest.is_empty() };
    Ok(files.iter().any(|file| file.strip_prefix(path).is_some_and(fits)).into())
}

/// `defaults.get`: looks up `FORMULA:KEY` in the formula's `defaults.yaml` or `defaults.json`.
pub fn defaults(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [key, default] = bind(args, ["key", "default"])?;
    let (formula, key) = key.text()?.split_once(':').unwrap_or((key.text()?, ""));
    let read = |ending| {
        salt.context.read(&salt.saltenv, &format!("{formula}/defaults.{ending}")).map_err(wrap)
    };
    let all = match read("yaml")? {
        Some(text) => serializers::load_yaml(&text.into())?,
        None => serializers::load_json(&read("json")?.unwrap_or_default().into())?,
    };
    let found = if key.is_empty() { Some(all) } else { values::traverse(&all, &key.into(), ":")? };
    Ok(found.unwrap_or_else(|| default.or("")))
}

/// `slsutil.renderer`. Any further keywords are variables for the template.
pub fn render(salt: &Salt, args: &[Value]) -> Result<Value> {
    const NAMES: [&str; 4] = ["path", "string", "default_renderer", "saltenv"];
    let (positional, named) = split(args)?;
    let (own, variables): (Vec<_>, Vec<_>) =
        named.into_iter().partition(|(name, _)| NAMES.contains(&name.as_str()));
    let own = [positional, &[minijinja::value::Kwargs::from_iter(own).into()]].concat();
    let [url, text, renderers, saltenv] = bind(&own, NAMES)?;
    let saltenv = saltenv.text_or("base")?;
    let (path, text) = match text.some() {
        Some(_) => ("<string>", Some(text.text()?.to_owned())),
        None => read(salt, url.text()?, saltenv)?,
    };
    let text = text.ok_or_else(|| invalid(format!("there is no file salt://{path}")))?;
    let extra = variables.iter().map(|(name, value)| Ok((name.clone(), values::to_json(value)?)));
    let file =
        SourceFile { name: "", path, text: &text, extra: &extra.collect::<Result<Keywords>>()? };
    let renderers = renderers.text_or("jinja|yaml")?;

    if *lock(&salt.context.nesting) == MAX_NESTING {
        return Err(invalid(format!("renders may be nested {MAX_NESTING} deep at most")));
    }
    *lock(&salt.context.nesting) += 1;
    let rendered = (salt.context.render_nested)(&salt.context, saltenv, &file, renderers);
    *lock(&salt.context.nesting) -= 1;
    rendered.map(|data| values::from_sls(&data)).map_err(wrap)
}
