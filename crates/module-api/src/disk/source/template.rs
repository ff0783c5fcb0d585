//! Rendering a source, or contents.

use brine_sls::Keywords;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Found, Place};
use crate::state::plan::Result;
use crate::state::scope::Scope;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Template {
    /// `jinja`, to render it.
    template: Option<Renderer>,
    /// Variables for the template.
    context: Option<Keywords>,
    /// Variables that `context` goes over.
    defaults: Option<Keywords>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Renderer(bool);

impl TryFrom<String> for Renderer {
    type Error = &'static str;

    fn try_from(name: String) -> std::result::Result<Self, Self::Error> {
        match name.as_str() {
            "jinja" => Ok(Self(true)),
            "" | "False" | "None" => Ok(Self(false)),
            _ => Err("Brine renders only `jinja`"),
        }
    }
}

impl Template {
    pub fn is_wanted(&self, default: bool) -> bool {
        self.template.as_ref().map_or(default, |renderer| renderer.0)
    }

    /// `own` has the state's own variables, such as `name`.
    pub fn render(
        &self,
        scope: &Scope,
        found: Option<&Found>,
        text: &str,
        own: Json,
    ) -> Result<String> {
        let mut variables = own;
        variables["source"] = found.map(|found| found.url.clone()).into();
        let given = [variables.as_object(), self.defaults.as_ref(), self.context.as_ref()];
        let variables = given.into_iter().flatten().flat_map(Keywords::clone).collect();
        let (saltenv, path) = match found {
            Some(Found { place: Place::Served(name, _), .. }) => (&*name.saltenv, &*name.path),
            Some(found) => (scope.saltenv, &*found.shown()),
            None => (scope.saltenv, "contents"),
        };
        scope.render(saltenv, path, text, variables)
    }
}
