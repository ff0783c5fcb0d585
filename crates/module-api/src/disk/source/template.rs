//! Renders a file's source or its `contents` as a template.

use brine_sls::Keywords;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Location, ResolvedSource};
use crate::state::plan::Result;
use crate::state::scope::Scope;

/// The arguments of a state that can render its file as a template.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Template {
    /// The engine that renders the file's text as a template: `jinja`, `py`, or `False` for none. By
    /// default nothing is rendered, except for the sources of `file.append` and
    /// `file.blockreplace`.
    template: Option<Renderer>,
    /// A map of variables for the template. They override those of `defaults`.
    context: Option<Keywords>,
    /// A map of default variables for the template, which `context` can override.
    defaults: Option<Keywords>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
enum Renderer {
    None,
    Jinja,
    Python,
}

impl TryFrom<String> for Renderer {
    type Error = &'static str;

    fn try_from(name: String) -> std::result::Result<Self, Self::Error> {
        match name.as_str() {
            "jinja" => Ok(Self::Jinja),
            "py" => Ok(Self::Python),
            "" | "False" | "None" => Ok(Self::None),
            _ => Err("Brine renders only `jinja` and `py`"),
        }
    }
}

impl Template {
    /// Whether to render. `default` holds if the state has no `template` argument.
    pub fn is_wanted(&self, default: bool) -> bool {
        self.template.as_ref().map_or(default, |renderer| *renderer != Renderer::None)
    }

    /// Renders `text`, which is from the source `found`, or else from `contents`. `state_variables`
    /// is a map of what the state itself provides, such as `name`.
    pub fn render(
        &self,
        scope: &Scope,
        found: Option<&ResolvedSource>,
        text: &str,
        state_variables: Json,
    ) -> Result<String> {
        let mut variables = state_variables;
        variables["source"] = found.map(|found| found.url.clone()).into();
        let given = [variables.as_object(), self.defaults.as_ref(), self.context.as_ref()];
        let variables = given.into_iter().flatten().flat_map(Keywords::clone).collect();
        let (saltenv, path) = match found {
            Some(ResolvedSource { location: Location::Master(name, _), .. }) => {
                (&*name.saltenv, &*name.path)
            }
            Some(found) => (scope.saltenv, &*found.shown()),
            None => (scope.saltenv, "contents"),
        };
        match self.template {
            Some(Renderer::Python) => scope.render_python(saltenv, path, text, variables),
            _ => scope.render(saltenv, path, text, variables),
        }
    }
}
