//! The state `file.serialize`.

use brine_module_api::arguments::merged;
use brine_module_api::disk::{Content, Text};
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::data;
use brine_sls::pillar::Merging;
use brine_sls::yaml::{self, Flow};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::writing::Writing;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    #[serde(alias = "YAML")]
    Yaml,
    #[serde(alias = "JSON")]
    Json,
}

impl Format {
    fn unknown_option(self, options: &Json) -> Option<String> {
        let known: &[&str] =
            if self == Self::Json { &["indent", "sort_keys"] } else { &["default_flow_style"] };
        merged(options)
            .into_iter()
            .map(|(name, _)| name)
            .find(|name| !known.contains(&name.as_str()))
    }
}

/// Writes data to a file as YAML or JSON, by default with sorted keys.
#[derive(Deserialize, JsonSchema)]
pub struct Serialize {
    /// The absolute path of the file.
    name: HostPath,
    /// The data to write: a map, a list or any other value. Give either this or `dataset_pillar`.
    dataset: Option<Json>,
    /// A pillar key, such as `app:config`, whose value is the data to write.
    dataset_pillar: Option<String>,
    /// The file's format: `yaml` or `json`. Default `yaml`.
    serializer: Option<Format>,
    /// The file's format, as an alias of `serializer`. It is ignored if `serializer` is given.
    formatter: Option<Format>,
    /// Options for the format, as a map or a list of maps. JSON has `indent`, by default 2, and
    /// `sort_keys`, by default true. YAML has `default_flow_style`, by default false.
    #[serde(default)]
    serializer_opts: Json,
    /// Merge the data into the data of an existing file. If that changes no value, the file keeps
    /// its text. Default false.
    #[serde(default)]
    merge_if_exists: bool,
    #[serde(flatten)]
    writing: Writing,
}

/// A whole number that has no room in 64 bits is read as a float, and loses digits.
fn has_huge_number(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.iter().any(has_huge_number),
        Json::Object(entries) => entries.values().any(has_huge_number),
        _ => value.is_f64() && value.as_f64().is_some_and(|number| number.abs() >= i64::MAX as f64),
    }
}

impl Serialize {
    /// Names a format or an option that is left to Salt's library.
    pub fn lacks(arguments: &brine_sls::Keywords) -> Option<String> {
        let name = ["serializer", "formatter"]
            .iter()
            .find_map(|key| arguments.get(*key).filter(|it| it.is_string()));
        match name.map_or(Ok(Format::Yaml), Format::deserialize) {
            Ok(format) => Some(format!(
                "the option {}",
                format.unknown_option(arguments.get("serializer_opts")?)?
            )),
            Err(_) => Some(format!("the serializer {}", name?.as_str()?)),
        }
    }

    fn format(&self) -> Format {
        self.serializer.or(self.formatter).unwrap_or_default()
    }

    /// Makes sure that the values which `data` has kept from the file's `text` are written back
    /// unchanged, or else says why they cannot be.
    fn keep_meaning(&self, data: &mut Json, text: &str) -> std::result::Result<(), String> {
        match self.format() {
            Format::Yaml => yaml::parse(text)
                .and_then(|original| yaml::keep_spelling(data, &original))
                .map_err(|error| format!("In line {}, {error}", error.line)),
            Format::Json if has_huge_number(data) => Err("A huge number would lose digits".into()),
            Format::Json => Ok(()),
        }
    }

    fn dataset(&self, scope: &Scope) -> Result<Json> {
        let Some(key) = &self.dataset_pillar else {
            return Ok(self.dataset.clone().unwrap_or_default());
        };
        let tree = scope.run.tree.borrow();
        let value = data::traverse(&tree.facts().pillar, key, ":");
        Ok(value.ok_or_else(|| format!("Pillar {key} does not exist"))?.clone())
    }

    fn emit(&self, data: Json) -> Result<String> {
        let given = merged(&self.serializer_opts);
        if self.format() == Format::Yaml {
            return Ok(match given.get("default_flow_style") {
                Some(Json::Bool(true)) => yaml::emit_with(&data, Flow::Always),
                Some(Json::Null) => yaml::emit_with(&data, Flow::Innermost),
                _ => yaml::emit(&data),
            });
        }
        let sort_keys = given.get("sort_keys").cloned().unwrap_or(true.into());
        let indent = given.get("indent").cloned().unwrap_or(2.into());
        let text = brine_sls::to_json_text(&data, &sort_keys, &indent);
        Ok(text.map_err(|error| error.to_string())?
            + "
")
    }

    /// `file` is the existing file, if the data is to be merged into it.
    fn content(&self, scope: &Scope, file: Option<Text>) -> Result<Content> {
        let mut data = self.dataset(scope)?;
        if let Some(text) = file.as_ref().map(Text::with_lf).filter(|text| !text.trim().is_empty())
        {
            let old = match self.format() {
                Format::Yaml => yaml::parse(&text)
                    .map(|node| node.to_data())
                    .map_err(|error| format!("line {}: {error}", error.line)),
                Format::Json => serde_json::from_str(&text).map_err(|error| error.to_string()),
            };
            let old =
                old.map_err(|cause| format!("Failed to deserialize existing data: {cause}"))?;
            let given = std::mem::replace(&mut data, old.clone());
            Merging::default().merge(&mut data, given);
            if data == old {
                return Ok(Content::Any);
            }
            self.keep_meaning(&mut data, &text).map_err(|cause| {
                format!("{cause} if the file were written anew: use file.replace.")
            })?;
        }
        let text = self.emit(data)?;
        let Some(mut file) = file else { return Ok(Content::Bytes(text.into())) };
        file.splice_all([(0..usize::MAX, text)]);
        Ok(Content::Edited(file.to_bytes()))
    }
}

impl State for Serialize {
    fn check(&self) -> std::result::Result<(), String> {
        if let Some(name) = self.format().unknown_option(&self.serializer_opts) {
            return Err(format!("Brine does not support `{name}` in serializer_opts"));
        }
        if self.dataset.is_some() == self.dataset_pillar.is_some() {
            return Err("give either dataset or dataset_pillar".into());
        }
        self.writing.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        self.writing.plan(scope, &path, None, |_| {
            self.content(scope, if self.merge_if_exists { Text::read(&path)? } else { None })
        })
    }
}
