//! The source files whose text `file.append` and `file.blockreplace` put into a file.

use brine_module_api::disk::source::{Source, Sources, Template};
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
pub struct Fragments {
    #[serde(flatten)]
    pub source: Source,
    /// A list of files whose texts are used in this order, after that of `source`. Each is
    /// `salt://PATH` or an absolute path on the host.
    #[serde(default)]
    sources: Sources,
    #[serde(flatten)]
    template: Template,
}

impl Fragments {
    pub fn is_given(&self) -> bool {
        self.source.is_given() || !self.sources.0.is_empty()
    }

    /// The text of each source. As in Salt, they are rendered unless `template` is `False`.
    pub fn texts(&self, scope: &Scope) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        if self.source.is_given() {
            texts.push(self.text_of(scope, &self.source)?);
        }
        for (url, _) in &self.sources.0 {
            texts.push(self.text_of(scope, &Source::strict(url))?);
        }
        Ok(texts)
    }

    fn text_of(&self, scope: &Scope, source: &Source) -> Result<String> {
        let found = source.find(scope)?;
        let text = found.text(scope)?;
        if self.template.is_wanted(true) {
            self.template.render(scope, Some(&found), &text, json!({}))
        } else {
            Ok(text)
        }
    }
}
