//! The arguments and the plan that the states which write a whole file share.

use std::path::Path;

use brine_module_api::arguments::{FileMode, Mode, Texts, yes};
use brine_module_api::disk::source::Source;
use brine_module_api::disk::{self, Access, Backup, CheckCmd, Content, Links, Owner, Put};
use brine_module_api::state::plan::{Plan, Result, Step};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Writing {
    #[serde(flatten)]
    pub owner: Owner,
    /// The file's mode, in octal, such as `'0644'`, or `keep` for the mode of its source. By
    /// default an existing file keeps its mode, and a new one gets 666 less the umask, which is
    /// usually 644.
    pub mode: Option<FileMode>,
    /// Make missing parent folders, with the file's owner. Default false.
    #[serde(default)]
    makedirs: bool,
    /// The mode, in octal, of the folders that `makedirs` makes. Default: `mode`, with `x` added
    /// for each of user, group and others that has any permission.
    dir_mode: Option<Mode>,
    /// `minion` keeps a copy of each version that is replaced, under `file_backup` in the minion's
    /// folder. By default no copy is kept.
    pub backup: Option<BackupSetting>,
    /// Show a diff of the file in the changes. Default true.
    #[serde(default = "yes")]
    show_changes: bool,
    /// Make the file if it is missing. If false, only an existing file is managed. Default true.
    #[serde(default = "yes")]
    pub create: bool,
    /// If `name` is a symbolic link, manage its target. If false, the link is replaced by a file.
    /// Default true.
    #[serde(default = "yes")]
    follow_symlinks: bool,
    /// A command that checks the new contents before they are written. The path of a temp file that
    /// has them is appended to it. If the command fails, the state fails and the file stays as it
    /// is.
    #[serde(default)]
    check_cmd: Texts,
    /// The folder for the temp file of `check_cmd`. Default: the system's folder for temp files.
    tmp_dir: Option<String>,
    /// The end of the name of the temp file of `check_cmd`, such as `.conf`. Default: none.
    #[serde(default)]
    tmp_ext: String,
}

/// The value of `backup`: whether the minion keeps copies of the files that it replaces.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct BackupSetting(bool);

impl TryFrom<String> for BackupSetting {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        match text.as_str() {
            "master" | "both" => Err("backups stay on their host, so write `minion`"),
            _ => Ok(Self(!["", "False"].contains(&&*text))),
        }
    }
}

impl BackupSetting {
    pub fn backup(this: &Option<Self>, scope: &Scope) -> Backup {
        match this {
            Some(Self(true)) => Backup::InFolder(scope.executor.minion().data("file_backup")),
            _ => Backup::None,
        }
    }
}

/// The mode for the parent folders of a file: its own, with `x` for each class that has any
/// permission.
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

    /// Plans the file at `path`. `content` is told whether the file exists, and is called only if
    /// it exists or may be made. `source` is for `mode: keep`.
    pub fn plan<'a>(
        &'a self,
        scope: &'a Scope,
        path: &Path,
        source: Option<&Source>,
        content: impl FnOnce(bool) -> Result<Content>,
    ) -> Result<Plan<'a>> {
        let name = path.display();
        let exists = disk::metadata(path, self.links())?.is_some();
        if !exists && !self.create {
            return Ok(Plan::unchanged(format!(
                "File {name} is not present and is not set for creation"
            )));
        }
        let mode = match self.mode {
            Some(FileMode(None)) => {
                let source = source.ok_or("With no source, there is no mode to keep.")?;
                Some(source.find(scope)?.mode()?)
            }
            mode => mode.and_then(|mode| mode.0),
        };
        let content = content(exists)?;
        let access = self.owner.with(mode)?;
        let for_folders = Access {
            mode: self.dir_mode.map(|mode| mode.0).or(access.mode.map(searchable)),
            ..access
        };
        let put = Put {
            access,
            mode: 0o666 & !scope.umask,
            makedirs: self.makedirs.then_some(for_folders),
            links: self.links(),
            backup: BackupSetting::backup(&self.backup, scope),
            shows_changes: self.show_changes,
            ..Put::new(path, content)
        };
        let check = self.check_cmd.0.first().map(|command| CheckCmd {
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
