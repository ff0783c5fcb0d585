//! The variable `salt` of templates. It serves the template engine's own functions, and passes
//! every other call to the host.

mod lookups;
mod merging;
mod rendering;
mod table;

use std::fmt;
use std::sync::{Arc, Mutex};

use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{State, Value};

use super::context::TreeContext;
use super::python::arguments::{bind, split};
use super::python::{repr, values};
use super::{Result, invalid, lock, wrap};
use crate::{Error, data};

pub use table::{TEMPLATE_FUNCTIONS, TemplateFunction, template_function};

/// The object behind `salt['a.b'](…)` and `salt.a.b(…)`.
pub struct Salt {
    pub context: Arc<TreeContext>,
    saltenv: String,
    /// Why the last function that was looked up is missing. The lookup itself must give an
    /// undefined value, so that `'a.b' in salt` works. If the template then calls that value, this
    /// is the error.
    refusal: Mutex<Option<Error>>,
}

impl Salt {
    pub fn new(context: Arc<TreeContext>, saltenv: &str) -> Self {
        Self { context, saltenv: saltenv.into(), refusal: Mutex::default() }
    }

    pub fn last_refusal(&self) -> Option<Error> {
        lock(&self.refusal).take()
    }

    fn find(&self, name: &str) -> Result<(), Error> {
        if template_function(name).is_some() {
            return Ok(());
        }
        let refuse = |advice| Error::new(format!("there is no function `{name}`")).hint(advice);
        self.context.host.find_function(name).map_err(refuse)
    }

    pub fn invoke(&self, name: &str, args: &[Value]) -> Result<Value> {
        if let Some(function) = template_function(name) {
            return (function.call)(self, args).map_err(|error| match error.detail() {
                Some(detail) if !detail.is_empty() => invalid(format!("{name}: {detail}")),
                _ => error,
            });
        }
        self.find(name).map_err(wrap)?;
        let (positional, named) = split(args)?;
        let json = |value: &Value| values::to_json(value).map(data::untyped);
        let keywords = named.iter().map(|(name, value)| Ok((name.clone(), json(value)?)));
        let result = self.context.host.call(
            name,
            positional.iter().map(json).collect::<Result<_>>()?,
            keywords.collect::<Result<_>>()?,
        );
        result
            .map(|value| values::from_json(&value))
            .map_err(|reason| invalid(format!("{name}: {reason}")))
    }

    fn log(&self, level: &str, args: &[Value]) -> Result<Value> {
        self.context.host.log(level, &repr::text(bind(args, ["message"])?[0].required()?)?);
        Ok(true.into())
    }
}

impl fmt::Debug for Salt {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("salt")
    }
}

impl Object for Salt {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        if name.contains('.') {
            self.find(name).map_err(|refusal| *lock(&self.refusal) = Some(refusal)).ok()?;
        }
        Some(Value::from_object(Part { salt: self.clone(), name: name.into() }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }
}

/// A module such as `salt.cmd`, or a function such as `salt.cmd.run`.
#[derive(Debug)]
struct Part {
    salt: Arc<Salt>,
    name: String,
}

impl Object for Part {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.salt.get_value(&format!("{}.{key}", self.name).into())
    }

    fn call(self: &Arc<Self>, _: &mut State, args: &[Value]) -> Result<Value> {
        self.salt.invoke(&self.name, args)
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        self.salt.invoke(&format!("{}.{method}", self.name), args)
    }
}
