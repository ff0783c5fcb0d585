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
use super::python::arguments::bind;
use super::python::{repr, values};
use super::{Result, TreeView, extensions, invalid, lock, wrap};
use crate::Error;

pub use table::{TEMPLATE_FUNCTIONS, TemplateFunction, template_function};

/// The object behind `salt['a.b'](…)` and `salt.a.b(…)`.
pub struct Salt {
    pub context: Arc<TreeContext>,
    saltenv: Arc<str>,
    /// Why the last function that was looked up is missing. The lookup itself must give an
    /// undefined value, so that `'a.b' in salt` works. If the template then calls that value, this
    /// is the error.
    refusal: Mutex<Option<Error>>,
}

impl Salt {
    pub fn new(TreeView { context, saltenv }: TreeView) -> Self {
        Self { context, saltenv, refusal: Mutex::default() }
    }

    pub fn view(&self) -> TreeView {
        TreeView { context: self.context.clone(), saltenv: self.saltenv.clone() }
    }

    pub fn last_refusal(&self) -> Option<Error> {
        lock(&self.refusal).take()
    }

    fn find(&self, name: &str) -> Result<(), Error> {
        if template_function(name).is_some() {
            return Ok(());
        }
        let refuse = |advice| Error::new(format!("there is no function `{name}`")).hint(advice);
        self.context.host.find_function(&self.view(), name).map_err(refuse)
    }

    fn invoke(&self, name: &str, args: &[Value]) -> Result<Value> {
        let host = &self.context.host;
        let is_overridden =
            || host.extensions().is_some_and(|it| it.overrides_function(&self.view(), name));
        if template_function(name).is_some() && !is_overridden() {
            return self.invoke_own(name, args);
        }
        self.find(name).map_err(wrap)?;
        let (positional, keywords) = extensions::to_json(args)?;
        host.call(&self.view(), name, positional, keywords)
            .map(|value| values::from_json(&value))
            .map_err(|reason| invalid(format!("{name}: {reason}")))
    }

    /// Calls one of the template engine's own functions.
    pub fn invoke_own(&self, name: &str, args: &[Value]) -> Result<Value> {
        let function = template_function(name)
            .ok_or_else(|| invalid(format!("there is no function `{name}`")))?;
        (function.call)(self, args).map_err(|error| match error.detail() {
            Some(detail) if !detail.is_empty() => invalid(format!("{name}: {detail}")),
            _ => error,
        })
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
