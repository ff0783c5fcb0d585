//! Gives a file its contents, owner and mode atomically, and works out the changes to report.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use brine_exec::secrets::files as secret_files;
use brine_sls::secrets::lines::mask_in_diff;
use brine_sys::files::{self, At};
use brine_sys::paths::{Access, Attributes};
use serde_json::{Value as Json, json};

use super::{CheckCmd, Content, Links, ResolvedPath, Text, differences, set_access, text};
use crate::state::plan::{Result, Step};
use crate::state::scope::Scope;

/// Where to keep a copy of a file before its contents are replaced.
pub enum Backup {
    None,
    /// Beside the file, with this suffix added to its name.
    Suffix(String),
    /// Under this folder, which only the minion's user can enter, by the file's path and the time.
    InFolder(PathBuf),
}

/// The wanted state of one regular file. [`step`](Self::step) compares it with the disk, and
/// returns the step that makes up the difference.
pub struct Put {
    pub path: PathBuf,
    pub content: Content,
    pub access: Access,
    /// The mode of a new file, if `access` has none.
    pub mode: u32,
    /// The owner and mode of missing parent folders. `None` if they are not to be made.
    pub makedirs: Option<Access>,
    /// Whether a link at `path` is followed, or replaced by the file.
    pub links: Links,
    pub backup: Backup,
    /// Whether the changes include a diff.
    pub shows_changes: bool,
}

/// Writes a file atomically. `mode` is for a new file, if `access` has none.
pub fn write(
    path: &Path,
    links: Links,
    access: Access,
    mode: u32,
    from: &mut dyn Read,
) -> Result<()> {
    let atomic_file = ResolvedPath::find(path, links)
        .and_then(|resolved| resolved.atomic_file())
        .at("write", path)?;
    Ok(atomic_file
        .write_with(access, mode, |mut file| io::copy(from, &mut file).map(drop))
        .at("write", path)?)
}

/// Copies a file with its owner, mode and ACL, so that no one can read the copy who could not read
/// it.
pub fn duplicate(from: &Path, to: &Path) -> Result<()> {
    let mut original = super::open(from)?;
    let attributes = Attributes::of(&original).at("read", from)?;
    let atomic_file = ResolvedPath::find(to, Links::Keep)
        .and_then(|resolved| resolved.atomic_file())
        .at("write", to)?;
    let fill = |mut file: &File| io::copy(&mut original, &mut file).map(drop);
    Ok(atomic_file.like(attributes).write(0, fill).at("write", to)?)
}

impl Put {
    pub fn new(path: &Path, content: Content) -> Self {
        Self {
            path: path.into(),
            content,
            access: Access::default(),
            mode: 0o644,
            makedirs: None,
            links: Links::Follow,
            backup: Backup::None,
            shows_changes: true,
        }
    }

    /// Writes back a file that was read as a [`Text`]. It keeps its hard links, and all its
    /// attributes.
    pub fn edit(path: &Path, text: &Text) -> Self {
        Self::new(path, Content::Edited(text.to_bytes()))
    }

    /// Reads as much as a diff could show, and one byte more to tell that the file is larger.
    fn start_of(&self, from: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        from.take(text::LARGEST_DIFFED as u64 + 1)
            .read_to_end(&mut bytes)
            .at("read", &self.path)?;
        Ok(bytes)
    }

    /// Marks the file as holding a secret, if its new contents have one. Contents in memory are
    /// searched even if the file has them already, so that a file which another tool wrote is
    /// marked too. A source is read only if it is to be written.
    fn mark_if_secret(&self, is_right: bool) -> Result<()> {
        let has_secret = match &self.content {
            Content::Bytes(bytes) | Content::Edited(bytes) => secret_files::holds_secret(bytes),
            Content::File(source) if !is_right => {
                secret_files::is_marked(source)
                    || secret_files::holds_secret(&self.start_of(self.content.reader()?)?)
            }
            _ => false,
        };
        if has_secret {
            secret_files::mark(&self.path);
        }
        Ok(())
    }

    /// Marks the file if its new contents have a value of this job's `pillar=`, which a later job
    /// would not know to blank. Call it after the diff is made: a marked file gets no diff, while
    /// these values are only blanked in one.
    fn mark_if_given(&self) -> Result<()> {
        if secret_files::has_given_values()
            && !matches!(self.content, Content::Large(_))
            && secret_files::holds_given(&self.start_of(self.content.reader()?)?)
        {
            secret_files::mark(&self.path);
        }
        Ok(())
    }

    fn diff(&self, old: &Metadata) -> Result<String> {
        if !self.shows_changes {
            return Ok("<show_changes=False>".into());
        }
        if old.is_symlink() {
            return Ok("Replace symbolic link with regular file".into());
        }
        if matches!(self.content, Content::Large(_)) {
            return Ok(text::TOO_LARGE.into());
        }
        if secret_files::is_marked(&self.path) {
            return Ok(secret_files::NO_DIFF.into());
        }
        let old = self.start_of(super::open(&self.path)?)?;
        let new = self.start_of(self.content.reader()?)?;
        if secret_files::holds_secret(&old)
            || secret_files::holds_given_lines(&old)
            || secret_files::holds_given_lines(&new)
        {
            return Ok(secret_files::NO_DIFF.into());
        }
        Ok(mask_in_diff(&text::diff(&old, &new)))
    }

    /// Returns the changes, and the work that makes them. `None` if the file is as wanted.
    pub fn work(self) -> Result<Option<(Json, impl FnOnce() -> Result<()> + use<>)>> {
        let old = super::metadata(&self.path, self.links)?;
        self.work_from(old)
    }

    /// `old` is the metadata of what is at the path now.
    fn work_from(
        self,
        old: Option<Metadata>,
    ) -> Result<Option<(Json, impl FnOnce() -> Result<()> + use<>)>> {
        let is_right = old.as_ref().map_or(Ok(false), |old| self.content.is_in(&self.path, old))?;
        self.mark_if_secret(is_right)?;
        let mut changes = json!({});
        match &old {
            Some(old) if !old.is_file() && !old.is_symlink() => {
                return Err(format!(
                    "Specified target {} is a directory, or a special file.",
                    self.path.display()
                )
                .into());
            }
            Some(_) if is_right => {}
            Some(old) => changes["diff"] = self.diff(old)?.into(),
            None if matches!(self.content, Content::Any) => {
                changes["new"] = format!("file {} created", self.path.display()).into()
            }
            None => changes["diff"] = "New file".into(),
        }
        let needs_write = changes != json!({});
        // A link that is replaced passes no owner or mode on to the file.
        let replaced = old.as_ref().filter(|old| !(needs_write && old.is_symlink()));
        brine_sls::pillar::Merging::default()
            .merge(&mut changes, differences(self.access, replaced));
        if changes == json!({}) {
            return Ok(None);
        }
        // Check the owner now, so that `test=True` predicts a refusal, and no needless backup is
        // made.
        if let Ok(resolved) = ResolvedPath::find(&self.path, self.links) {
            resolved.owner_for(self.access.uid).at("write", &self.path)?;
        }
        let make_parent = super::parent_maker(&self.path, self.makedirs)?;
        let work = move || {
            if !needs_write {
                // Set the mode even if none is given: the kernel clears setuid when the owner
                // changes.
                let mode = self.access.mode.or(old.and_then(|old| Access::of(&old).mode));
                return set_access(&self.path, self.links, Access { mode, ..self.access });
            }
            self.mark_if_given()?;
            make_parent()?;
            if old.is_some_and(|old| old.is_file()) {
                self.back_up()?;
            }
            self.write()?;
            secret_files::written(&self.path, matches!(self.content, Content::Edited(_)));
            Ok(())
        };
        Ok(Some((changes, work)))
    }

    /// The step that updates the file, or `None` if the file is as wanted.
    pub fn step<'a>(self) -> Result<Option<Step<'a>>> {
        let name = super::name(&self.path);
        let old = super::metadata(&self.path, self.links)?;
        let is_new = old.is_none();
        let Some((changes, work)) = self.work_from(old)? else { return Ok(None) };
        let predicted = if is_new { json!({"newfile": name}) } else { changes.clone() };
        Ok(Some(Step::new(changes, work).predicted_as(predicted)))
    }

    /// Like [`step`](Self::step), but reports `changes`, for a state whose changes in Salt are no
    /// diff.
    pub fn step_as<'a>(self, changes: Json) -> Result<Option<Step<'a>>> {
        Ok(Self { shows_changes: false, ..self }.work()?.map(|(_, work)| Step::new(changes, work)))
    }

    /// Like [`step`](Self::step), with a step before it that runs `check`. If the file is as
    /// wanted, there are no steps, and the check does not run.
    pub fn checked_steps<'a>(
        mut self,
        scope: &'a Scope,
        check: Option<CheckCmd<'a>>,
    ) -> Result<Vec<Step<'a>>> {
        // Fetch a large source now, so that the bytes which are checked are the ones written.
        if let (Some(_), Content::Large(large)) = (&check, &self.content) {
            self.content = Content::File(large.cache()?);
        }
        let access = self.access;
        let to_check = match (&check, &self.content) {
            (None, _) => Content::Any,
            (_, Content::Any) if super::metadata(&self.path, Links::Follow)?.is_some() => {
                Content::File(self.path.clone())
            }
            (_, content) => content.clone(),
        };
        let Some(step) = self.step()? else { return Ok(Vec::new()) };
        let Some(check) = check else { return Ok(vec![step]) };
        Ok(vec![Step::new(json!({}), move || check.run(scope, &to_check, access)), step])
    }

    fn back_up(&self) -> Result<()> {
        let backup = match &self.backup {
            Backup::None => return Ok(()),
            Backup::Suffix(suffix) => PathBuf::from(super::name(&self.path) + suffix),
            Backup::InFolder(folder) => {
                let time = chrono::Local::now().format("%a_%b_%d_%H:%M:%S_%6f_%Y");
                let copy =
                    PathBuf::from(format!("{}{}_{time}", folder.display(), self.path.display()));
                files::create_private_dir(copy.parent().unwrap_or(folder))?;
                copy
            }
        };
        duplicate(&self.path, &backup)
    }

    fn write(&self) -> Result<()> {
        let resolved = ResolvedPath::find(&self.path, self.links).at("write", &self.path)?;
        let mut atomic_file = resolved.atomic_file().at("write", &self.path)?;
        match &self.content {
            Content::Edited(_) => atomic_file = atomic_file.keeping_hard_links(),
            Content::Large(large) => {
                match atomic_file.write_with(self.access, self.mode, |file| large.write(file)) {
                    // The source changed on the master during the transfer. Go on to fetch it
                    // again, through the cache.
                    Err(error) if error.kind() == ErrorKind::InvalidData => {}
                    written => return Ok(written.at("write", &self.path)?),
                }
            }
            _ => {}
        }
        let mut reader = self.content.reader()?;
        let fill = |mut file: &File| io::copy(&mut reader, &mut file).map(drop);
        Ok(atomic_file.write_with(self.access, self.mode, fill).at("write", &self.path)?)
    }
}
