//! Looks up items and attributes as Jinja does.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{State, Value};

use super::{Py, methods, values};
use crate::jinja::Result;

/// `owner[key]`, or else the method of that name.
pub fn item(owner: &Value, key: &Value) -> Result<Value> {
    let found = values::defined(owner).and_then(|()| owner.get_item(key))?;
    if let Py::Text(character) = Py::of(&found)
        && owner.is_safe()
    {
        return Ok(Value::from_safe_string(character.into()));
    }
    let is_method = |name: &&str| found.is_undefined() && methods::has(owner, name);
    let Some(method) = key.as_str().filter(is_method).map(String::from) else { return Ok(found) };
    let owner = owner.clone();
    Ok(Value::from_function(move |state: &mut State, args: Rest<ValueOrKwargs>| {
        methods::call(state, &owner, &method, &args.into_values())
    }))
}

/// The key for one part of a path such as `ports.0`, where digits are an index.
pub fn key_of(part: &str) -> Value {
    let index = part.parse::<u64>().ok().filter(|_| !part.starts_with('+'));
    index.map_or(part.into(), Value::from)
}
