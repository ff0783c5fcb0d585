//! What a host is told of the tree whose template is calling it.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::Kwargs;
use serde_json::Value as Json;

use super::context::TreeContext;
use super::python::values;
use super::salt::Salt;
use super::{errors, fuel};
use crate::{Error, Facts, Keywords};

/// One environment of a tree. Unlike the [`Tree`](crate::Tree), it can be used while a file is
/// being rendered.
#[derive(Clone)]
pub struct TreeView {
    pub(super) context: Arc<TreeContext>,
    pub(super) saltenv: Arc<str>,
}

impl TreeView {
    pub(crate) fn new(context: Arc<TreeContext>, saltenv: &str) -> Self {
        Self { context, saltenv: saltenv.into() }
    }

    pub fn saltenv(&self) -> &str {
        &self.saltenv
    }

    pub fn facts(&self) -> &Facts {
        &self.context.facts
    }

    /// A number that no other tree of this process has. Equal numbers mean equal facts.
    pub fn tree_number(&self) -> u64 {
        self.context.number
    }

    /// The pillar with its [typed keys](crate::data::key_of), as templates have left it.
    pub fn typed_pillar(&self) -> Json {
        let pillar = values::to_json(&self.context.pillar);
        fuel::forget();
        pillar.unwrap_or_else(|_| self.facts().pillar.clone())
    }

    /// Calls one of the [template engine's own functions](crate::TEMPLATE_FUNCTIONS). The result
    /// may have typed keys.
    pub fn call(&self, function: &str, args: &[Json], keywords: &Keywords) -> Result<Json, Error> {
        let _guard = self.context.host.guard_render(function);
        let mut args: Vec<Value> = args.iter().map(values::from_json).collect();
        let keywords =
            keywords.iter().map(|(name, value)| (name.as_str(), values::from_json(value)));
        args.push(Kwargs::from_iter(keywords).into());
        let salt = Salt::new(self.clone());
        let result = salt.invoke_own(function, &args).and_then(|value| values::to_json(&value));
        fuel::forget();
        result.map_err(|error| errors::explain(&error, &BTreeMap::new(), None))
    }
}
