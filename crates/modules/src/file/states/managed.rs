//! `file.managed`

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use brine_exec::secrets;
use brine_module_api::arguments::{FileMode, Mode, Texts, yes};
use brine_module_api::disk::source::{Source, Template};
use brine_module_api::disk::{self, Access, Backup, Check, Content, Links, Owner, Put, text};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::data;
use brine_sls::secrets::is_secret_name;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

/// What the states that write a whole file share.
#[derive(Deserialize, JsonSchema)]
pub struct Writing {
    #[serde(flatten)]
    pub owner: Owner,
    /// In octal, or `keep` for that of its source. Default: what it has, or 644.
    mode: Option<FileMode>,
    /// Make the folders on the way, with the file's owner.
    #[serde(default)]
    makedirs: bool,
    /// Their mode. Default: `mode`, with `x` for all who have any right.
    dir_mode: Option<Mode>,
    /// With `minion`, keep what is replaced under `file_backup` in the minion's folder.
    pub backup: Option<Keeper>,
    /// Show a diff. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
    /// If false, a missing file stays missing.
    #[serde(default = "yes")]
    pub create: bool,
    /// If false, a link is replaced by a file.
    #[serde(default = "yes")]
    follow_symlinks: bool,
    /// A command that gets the path of a draft. If it fails, the file stays as it is.
    #[serde(default)]
    check_cmd: Texts,
    /// The folder of that draft.
    tmp_dir: Option<String>,
    /// The end of its name.
    #[serde(default)]
    tmp_ext: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Keeper(bool);

impl TryFrom<String> for Keeper {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        match text.as_str() {
            "master" | "both" => Err("backups stay on their host, so write `minion`"),
            _ => Ok(Self(!["", "False"].contains(&&*text))),
        }
    }
}

impl Keeper {
    pub fn backup(this: &Option<Self>, scope: &Scope) -> Backup {
        match this {
            Some(Self(true)) => Backup::Apart(scope.executor.minion().data("file_backup")),
            _ => Backup::None,
        }
    }
}

/// For the folders of a file with this mode.
pub fn searchable(mode: u32) -> u32 {
    [0o700, 0o70, 0o7]
        .into_iter()
        .filter(|class| mode & class != 0)
        .map(|class| (mode | 0o111) & class)
        .sum()
}

impl Writing {
    pub fn links(&self) -> Links {
        if self.follow_symlinks { Links::Follow } else { Links::Keep }
    }

    pub fn check(&self) -> std::result::Result<(), String> {
        if self.check_cmd.0.len() > 1 {
            Err("check_cmd is one command here: join them with &&".into())
        } else {
            Ok(())
        }
    }

    /// `content` is asked for only if the file is there or may be made.
    pub fn plan<'a>(
        &'a self,
        scope: &'a Scope,
        path: &Path,
        source: Option<&Source>,
        content: impl FnOnce(bool) -> Result<Content>,
    ) -> Result<Plan<'a>> {
        let (name, exists) = (path.display(), disk::look(path, self.links())?.is_some());
        if !exists && !self.create {
            return Ok(Plan::unchanged(format!(
                "File {name} is not present and is not set for creation"
            )));
        }
        let mode = match self.mode {
            Some(FileMode(None)) => Some(
                source.ok_or("With no source, there is no mode to keep.")?.find(scope)?.mode()?,
            ),
            mode => mode.and_then(|mode| mode.0),
        };
        let (content, access) = (content(exists)?, self.owner.with(mode)?);
        let for_folders = Access {
            mode: self.dir_mode.map(|mode| mode.0).or(access.mode.map(searchable)),
            ..access
        };
        let put = Put {
            access,
            mode: 0o666 & !scope.umask,
            makedirs: self.makedirs.then_some(for_folders),
            links: self.links(),
            backup: Keeper::backup(&self.backup, scope),
            shows_changes: self.show_changes,
            ..Put::new(path, content)
        };
        let check = self.check_cmd.0.first().map(|command| Check {
            command,
            folder: self.tmp_dir.as_deref(),
            suffix: &self.tmp_ext,
        });
        let steps: Vec<Step> = put.checked_steps(scope, check)?;
        Ok(Plan::unchanged(format!("File {name} is in the correct state")).or(
            steps,
            format!("The file {name} is set to be changed"),
            format!("File {name} updated"),
        ))
    }
}

/// Gives a file its contents, owner and mode. It is replaced in one step.
#[derive(Deserialize, JsonSchema)]
pub struct Managed {
    /// An absolute path.
    name: HostPath,
    #[serde(flatten)]
    source: Source,
    /// In place of `source`: text, or a list of lines.
    contents: Option<Contents>,
    /// The same, from this key of the pillar, or from these.
    contents_pillar: Option<Texts>,
    /// The same, from the grains.
    contents_grains: Option<Texts>,
    /// What stands between the parts of those keys. Default `:`.
    contents_delimiter: Option<String>,
    /// End the contents with a line break. Default true.
    #[serde(default = "yes")]
    contents_newline: bool,
    /// If false, empty contents are a failure.
    #[serde(default = "yes")]
    allow_empty: bool,
    #[serde(flatten)]
    template: Template,
    /// If false, a file that is there keeps its contents.
    #[serde(default = "yes")]
    replace: bool,
    #[serde(flatten)]
    writing: Writing,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
enum Contents {
    Lines(Texts),
    /// From `!!binary`.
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

impl Managed {
    /// Contents that are not text, and so are written as they are.
    fn given_bytes(&self, scope: &Scope) -> Option<Vec<u8>> {
        if let Some(Contents::Binary(bytes)) = &self.contents {
            return Some(bytes.clone());
        }
        let [key] = self.contents_pillar.as_ref()?.0.as_slice() else { return None };
        let delimiter = self.contents_delimiter.as_deref().unwrap_or(":");
        let tree = scope.run.tree.borrow();
        data::binary(data::traverse(&tree.facts().pillar, key, delimiter)?)
    }

    fn given_text(&self, scope: &Scope) -> Result<Option<String>> {
        let (tree, delimiter) =
            (scope.run.tree.borrow(), self.contents_delimiter.as_deref().unwrap_or(":"));
        let look_up = |keys: &Texts, all: &Json, kind: &str| -> Result<Vec<String>> {
            let value = |key: &String| {
                let value = data::traverse(all, key, delimiter)
                    .ok_or_else(|| format!("{kind} {key} does not exist"))?;
                let texts = Some(value)
                    .filter(|value| !value.is_null())
                    .and_then(|value| Texts::try_from(value.clone()).ok());
                Ok(texts
                    .ok_or_else(|| {
                        format!("{kind} {key} is not text or a list of text: use file.serialize.")
                    })?
                    .0)
            };
            Ok(keys.0.iter().map(value).collect::<Result<Vec<_>>>()?.concat())
        };
        let parts = match (&self.contents, &self.contents_pillar, &self.contents_grains) {
            (Some(Contents::Lines(texts)), ..) => texts.0.clone(),
            (_, Some(keys), _) => look_up(keys, &tree.facts().pillar, "Pillar")?,
            (.., Some(keys)) => look_up(keys, &tree.facts().grains, "Grain")?,
            _ => return Ok(None),
        };
        if !self.allow_empty && parts.iter().all(String::is_empty) {
            return Err("The contents are empty, and allow_empty is False.".into());
        }
        let text = text::of_lines(parts.iter().flat_map(|part| part.lines()));
        Ok(Some(if self.contents_newline { text } else { text.trim_end_matches('\n').into() }))
    }

    /// What a template renders to must not take its place, by whatever path it is named.
    fn check_apart(&self, template: &Path, path: &Path) -> Result<()> {
        let files =
            disk::look(template, Links::Follow)?.zip(disk::look(path, self.writing.links())?);
        if files.is_some_and(|(one, other)| (one.dev(), one.ino()) == (other.dev(), other.ino())) {
            return Err(format!(
                "The source is {} itself, so the template would be overwritten: keep it in another file.",
                path.display()
            )
            .into());
        }
        Ok(())
    }

    /// Whether its contents are pillar that is secret by its key, or that others may not read.
    fn has_private_pillar(&self, scope: &Scope, path: &Path) -> Result<bool> {
        let Some(keys) = &self.contents_pillar else { return Ok(false) };
        let delimiter = self.contents_delimiter.as_deref().unwrap_or(":");
        let old_mode = disk::look(path, self.writing.links())?.map(|old| old.mode());
        let new_mode = self.writing.mode.and_then(|mode| mode.0).map(|mode| mode.0);
        let new_mode = new_mode.or(old_mode).unwrap_or(!scope.umask);
        Ok(old_mode.into_iter().chain([new_mode]).any(|mode| mode & 0o004 == 0)
            || keys.0.iter().flat_map(|key| key.split(delimiter)).any(is_secret_name))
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
                self.check_apart(&template, path)?;
                text::decode(disk::open(&template)?, found.shown().as_ref())?
            }
            (Some(found), _) => return found.content_for(scope, path, self.writing.links()),
            (None, None) => return Ok(Content::Any),
        };
        let Writing { owner, mode, .. } = &self.writing;
        let own = json!({"name": path, "user": owner.user, "group": owner.group, "mode": mode.and_then(|mode| mode.0).map(|mode| format!("{:04o}", mode.0))});
        let text = if self.template.is_wanted(false) {
            self.template.render(scope, found.as_ref(), &text, own)?
        } else {
            text
        };
        Ok(Content::Bytes(text::encode(&text)))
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
        self.writing.plan(
            scope,
            &path,
            Some(&self.source).filter(|source| source.is_given()),
            |exists| {
                if exists && !self.replace { Ok(Content::Any) } else { self.content(scope, &path) }
            },
        )
    }
}
