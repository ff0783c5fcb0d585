//! Functions that read, render and write other files and text.

use minijinja::Value;

use super::Salt;
use crate::Keywords;
use crate::jinja::arguments::{bind, split};
use crate::jinja::serial::{self, JsonStyle};
use crate::jinja::{Result, Templates, fault, lock, values, wrap};
use crate::render::{Pipeline, Subject};
use crate::yaml::Flow;

const MAX_NESTING: usize = 10;

fn unknown_serializer() -> minijinja::Error {
    fault("the serializer must be yaml or json")
}

pub fn serialize(args: &[Value]) -> Result<Value> {
    let names = ["serializer", "obj", "default_flow_style", "allow_unicode", "indent", "sort_keys"];
    let [serializer, value, flow_style, _, indent, sorted] = bind(args, names)?;
    match serializer.text()? {
        "yaml" => serial::to_yaml(value.required()?, &flow_style, Flow::Innermost).map(Value::from),
        "json" => JsonStyle::new(sorted.flag(false), &indent, false)?
            .text(value.required()?)
            .map(Value::from),
        _ => Err(unknown_serializer()),
    }
}

pub fn deserialize(args: &[Value]) -> Result<Value> {
    let [serializer, text] = bind(args, ["serializer", "stream_or_string"])?;
    match serializer.text()? {
        "yaml" => serial::load_yaml(text.required()?),
        "json" => serial::load_json(text.required()?),
        _ => Err(unknown_serializer()),
    }
}

fn read<'a>(salt: &Salt, url: &'a str, saltenv: &str) -> Result<(&'a str, Option<String>)> {
    let path =
        url.strip_prefix("salt://").ok_or_else(|| fault("the path must begin with salt://"))?;
    Ok((path, salt.world.read(saltenv, path).map_err(wrap)?))
}

pub fn file_text(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [url, saltenv] = bind(args, ["path", "saltenv"])?;
    Ok(read(salt, url.text()?, saltenv.text_or(&salt.saltenv)?)?
        .1
        .map_or(false.into(), Value::from))
}

pub fn exists(salt: &Salt, args: &[Value], is_folder: bool) -> Result<Value> {
    let [path, saltenv] = bind(args, ["path", "saltenv"])?;
    let files = salt.world.host.list(saltenv.text_or("base")?).map_err(fault)?;
    let path = path.text()?;
    let fits = |rest: &str| if is_folder { rest.starts_with('/') } else { rest.is_empty() };
    Ok(files.iter().any(|file| file.strip_prefix(path).is_some_and(fits)).into())
}

/// `FORMULA:KEY`, from the formula's `defaults.yaml` or `defaults.json`.
pub fn defaults(salt: &Salt, args: &[Value]) -> Result<Value> {
    let [key, default] = bind(args, ["key", "default"])?;
    let (formula, key) = key.text()?.split_once(':').unwrap_or((key.text()?, ""));
    let read = |ending| {
        salt.world.read(&salt.saltenv, &format!("{formula}/defaults.{ending}")).map_err(wrap)
    };
    let all = match read("yaml")? {
        Some(text) => serial::load_yaml(&text.into())?,
        None => serial::load_json(&read("json")?.unwrap_or_default().into())?,
    };
    let found = if key.is_empty() { Some(all) } else { values::traverse(&all, &key.into(), ":")? };
    Ok(found.unwrap_or_else(|| default.or("")))
}

/// Keywords that it does not know are variables for the template.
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
    let text = text.ok_or_else(|| fault(format!("there is no file salt://{path}")))?;
    let extra = variables.iter().map(|(name, value)| Ok((name.clone(), values::to_json(value)?)));
    let subject =
        Subject { name: "", path, text: &text, extra: &extra.collect::<Result<Keywords>>()? };
    let pipeline = Pipeline::of(&subject, renderers.text_or("jinja|yaml")?).map_err(wrap)?;

    if *lock(&salt.world.nesting) == MAX_NESTING {
        return Err(fault(format!("renders may be nested {MAX_NESTING} deep at most")));
    }
    *lock(&salt.world.nesting) += 1;
    let templates = Templates::new(salt.world.clone(), saltenv);
    let rendered = match pipeline.makes_text() {
        true => pipeline.text(&templates, &subject).map(|output| output.text.into()),
        false => pipeline
            .document(&templates, &subject)
            .map(|document| values::from_sls(&document.node.to_data())),
    };
    *lock(&salt.world.nesting) -= 1;
    rendered.map_err(wrap)
}
