//! The state `file.managed`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use brine_exec::secrets;
use brine_module_api::arguments::{Texts, yes};
use brine_module_api::disk::source::{Source, Template};
use brine_module_api::disk::{self, Content, Links, text};
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::data;
use brine_sls::secrets::is_secret_name;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::writing::Writing;

/// Gives a file its contents, owner and mode. The file is replaced atomically.
#[derive(Deserialize, JsonSchema)]
pub struct Managed {
    /// The absolute path of the file.
    name: HostPath,
    #[serde(flatten)]
    source: Source,
    /// The file's contents, as text, a list of lines or `!!binary` data. Give only one of `source`,
    /// `contents`, `contents_pillar` and `contents_grains`. With none, an existing file keeps its
    /// contents, and a new one is empty.
    contents: Option<Contents>,
    /// A pillar key, such as `app:config`, whose value is the file's contents. The values of a list
    /// of keys follow one another.
    contents_pillar: Option<Texts>,
    /// A grain's key whose value is the file's contents. The values of a list of keys follow one
    /// another.
    contents_grains: Option<Texts>,
    /// The separator between the levels of a key in `contents_pillar` and `contents_grains`.
    /// Default `:`.
    contents_delimiter: Option<String>,
    /// End the text of `contents`, `contents_pillar` or `contents_grains` with a line break. If
    /// false, any at its end are removed. Default true.
    #[serde(default = "yes")]
    contents_newline: bool,
    /// Accept an empty text from `contents`, `contents_pillar` or `contents_grains`. If false, the
    /// state fails on one. Default true.
    #[serde(default = "yes")]
    allow_empty: bool,
    #[serde(flatten)]
    template: Template,
    /// Replace the contents of an existing file. If false, only its owner and mode are managed.
    /// Default true.
    #[serde(default = "yes")]
    replace: bool,
    #[serde(flatten)]
    writing: Writing,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
enum Contents {
    Lines(Texts),
    /// From YAML's `!!binary`.
    Binary(Vec<u8>),
}

impl TryFrom<Json> for Contents {
    type Error = &'static str;

    fn try_from(value: Json) -> std::result::Result<Self, Self::Error> {
        match data::binary(&value) {
            Some(bytes) => Ok(Self::Binary(bytes)),
            None => Texts::try_from(value).map(Self::Lines),
        }
    }
}

/// The texts that these keys have in `all`, which is the pillar or the grains. `kind` says which,
/// for errors.
fn look_up(keys: &Texts, all: &Json, delimiter: &str, kind: &str) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for key in &keys.0 {
        let value = data::traverse(all, key, delimiter)
            .ok_or_else(|| format!("{kind} {key} does not exist"))?;
        match Texts::try_from(value.clone()) {
            Ok(found) if !value.is_null() => texts.extend(found.0),
            _ => {
                return Err(format!(
                    "{kind} {key} is not text or a list of text: use file.serialize."
                )
                .into());
            }
        }
    }
    Ok(texts)
}

impl Managed {
    fn delimiter(&self) -> &str {
        self.contents_delimiter.as_deref().unwrap_or(":")
    }

    /// Binary contents from `contents` or `contents_pillar`, which are written as they are.
    fn given_bytes(&self, scope: &Scope) -> Option<Vec<u8>> {
        if let Some(Contents::Binary(bytes)) = &self.contents {
            return Some(bytes.clone());
        }
        let [key] = self.contents_pillar.as_ref()?.0.as_slice() else { return None };
        let tree = scope.run.tree.borrow();
        data::binary(data::traverse(&tree.facts().pillar, key, self.delimiter())?)
    }

    /// The text from `contents`, `contents_pillar` or `contents_grains`, if one is given.
    fn given_text(&self, scope: &Scope) -> Result<Option<String>> {
        let tree = scope.run.tree.borrow();
        let parts = match (&self.contents, &self.contents_pillar, &self.contents_grains) {
            (Some(Contents::Lines(texts)), ..) => texts.0.clone(),
            (_, Some(keys), _) => look_up(keys, &tree.facts().pillar, self.delimiter(), "Pillar")?,
            (.., Some(keys)) => look_up(keys, &tree.facts().grains, self.delimiter(), "Grain")?,
            _ => return Ok(None),
        };
        if !self.allow_empty && parts.iter().all(String::is_empty) {
            return Err("The contents are empty, and allow_empty is False.".into());
        }
        let text = text::of_lines(parts.iter().flat_map(|part| part.lines()));
        Ok(Some(if self.contents_newline { text } else { text.trim_end_matches('\n').into() }))
    }

    /// Fails if the template and the managed file are one file, by whatever paths: the output would
    /// overwrite the template.
    fn check_not_own_template(&self, template: &Path, path: &Path) -> Result<()> {
        let files = disk::metadata(template, Links::Follow)?
            .zip(disk::metadata(path, self.writing.links())?);
        if files.is_some_and(|(one, other)| (one.dev(), one.ino()) == (other.dev(), other.ino())) {
            return Err(format!(
                "The source is {} itself, so the template would be overwritten: keep it in another file.",
                path.display()
            )
            .into());
        }
        Ok(())
    }

    /// Whether the contents come from the pillar and count as secret: a part of the key is named
    /// like a secret, or the file's old or new mode keeps others from reading it.
    fn has_private_pillar(&self, scope: &Scope, path: &Path) -> Result<bool> {
        let Some(keys) = &self.contents_pillar else { return Ok(false) };
        let old_mode = disk::metadata(path, self.writing.links())?.map(|old| old.mode());
        let new_mode = self.writing.mode.and_then(|mode| mode.0).map(|mode| mode.0);
        let new_mode = new_mode.or(old_mode).unwrap_or(!scope.umask);
        Ok(old_mode.into_iter().chain([new_mode]).any(|mode| mode & 0o004 == 0)
            || keys.0.iter().flat_map(|key| key.split(self.delimiter())).any(is_secret_name))
    }

    fn content(&self, scope: &Scope, path: &Path) -> Result<Content> {
        if let Some(bytes) = self.given_bytes(scope) {
            return Ok(Content::Bytes(bytes));
        }
        let found = self.source.is_given().then(|| self.source.find(scope)).transpose()?;
        let text = match (&found, self.given_text(scope)?) {
            (_, Some(text)) => text,
            (Some(found), _) if self.template.is_wanted(false) => {
                let template = found.fetch(scope)?;
                self.check_not_own_template(&template, path)?;
                text::decode(disk::open(&template)?, found.shown().as_ref())?
            }
            (Some(found), _) => return found.content_for(scope, path, self.writing.links()),
            (None, None) => return Ok(Content::Any),
        };
        if !self.template.is_wanted(false) {
            return Ok(Content::Bytes(text::encode(&text)));
        }
        let Writing { owner, mode, .. } = &self.writing;
        let mode = mode.and_then(|mode| mode.0).map(|mode| format!("{:04o}", mode.0));
        let variables =
            json!({"name": path, "user": owner.user, "group": owner.group, "mode": mode});
        let rendered = self.template.render(scope, found.as_ref(), &text, variables)?;
        Ok(Content::Bytes(text::encode(&rendered)))
    }
}

impl State for Managed {
    fn check(&self) -> std::result::Result<(), String> {
        let given = [
            self.source.is_given(),
            self.contents.is_some(),
            self.contents_pillar.is_some(),
            self.contents_grains.is_some(),
        ];
        if given.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err(
                "give only one of source, contents, contents_pillar and contents_grains".into()
            );
        }
        self.source.check().and(self.writing.check())
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        if self.has_private_pillar(scope, &path)? {
            secrets::files::mark(&path);
        }
        let source = self.source.is_given().then_some(&self.source);
        self.writing.plan(scope, &path, source, |exists| {
            if exists && !self.replace { Ok(Content::Any) } else { self.content(scope, &path) }
        })
    }
}
