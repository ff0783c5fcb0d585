//! The state `mount.mounted`.

use std::path::{Path, PathBuf};

use brine_exec::Command;
use brine_module_api::arguments::{Line, Number, Texts, Word, yes};
use brine_module_api::disk::{self, Access, Links, Put, Text};
use brine_module_api::state::plan::{Plan, Report, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, ActiveMount, fstab, options};

/// Mounts a file system, and lists it in `/etc/fstab`. It is remounted if its options in the fstab
/// change, or if a flag such as `ro` is not in force. NFS and FUSE are unmounted and mounted again
/// for that.
#[derive(Deserialize, JsonSchema)]
pub struct Mounted {
    /// The absolute path of the mount point.
    name: HostPath,
    /// What to mount: a device's path, `UUID=...`, `LABEL=...`, a share such as `host:/export`, or
    /// the source of a bind mount. If another device is mounted at `name`, that is unmounted first.
    device: Line,
    /// The type of the file system, such as `ext4`, `nfs` or `tmpfs`.
    fstype: Word,
    /// The mount options, as a list or with commas between them. Default `defaults`.
    opts: Option<Texts>,
    /// Make the mount point if it is missing. Default false.
    #[serde(default)]
    mkmnt: bool,
    /// Mount the file system now. If false, only the fstab is changed. Default true.
    #[serde(default = "yes")]
    mount: bool,
    /// Write the mount's entry in the fstab. If false, the fstab is left alone. Default true.
    #[serde(default = "yes")]
    persist: bool,
    /// The path of the fstab. Default `/etc/fstab`.
    config: Option<PathBuf>,
    /// The fifth field of the fstab entry, which tells `dump` whether to back the file system up.
    /// Default 0.
    dump: Option<Number>,
    /// The sixth field of the fstab entry: the order in which `fsck` checks file systems at boot,
    /// or 0 for no check. Default 0.
    pass_num: Option<Number>,
}

impl Mounted {
    fn options(&self) -> std::result::Result<Vec<String>, String> {
        let given = match &self.opts {
            Some(opts) => opts.words()?,
            None => Vec::new(),
        };
        Ok(if given.is_empty() { vec!["defaults".into()] } else { given })
    }

    /// The step that writes the fstab's entry, and the options that the entry has so far.
    fn fstab_step<'a>(&self, point: &Path) -> Result<(Option<Step<'a>>, Option<String>)> {
        let path = self.config.clone().unwrap_or("/etc/fstab".into());
        let entry = fstab::Entry {
            device: &self.device,
            point,
            fstype: &self.fstype,
            options: &self.options()?,
            dump: self.dump.map_or(0, |number| number.0),
            pass: self.pass_num.map_or(0, |number| number.0),
        };
        let mut text = Text::read(&path)?.unwrap_or_default();
        let old = fstab::set_entry(&mut text, &entry);
        let change = if old.is_some() { "update" } else { "new" };
        let step = Put::edit(&path, &text).step_as(json!({"persist": change}))?;
        Ok((step, old.and_then(|old| old.options)))
    }

    fn mount_command(&self, point: &Path, options: &str) -> Result<Command> {
        provider::mount_command(&self.device, point, &self.fstype, options)
    }

    /// Unmounts the file system, and mounts it with the new options. If those are refused, it is
    /// mounted with the options `old` again.
    fn mount_anew<'a>(&self, scope: &'a Scope, point: &Path, old: &str) -> Result<Step<'a>> {
        let unmount = provider::unmount_command(point)?;
        let mount = self.mount_command(point, &self.options()?.join(","))?;
        let put_back = self.mount_command(point, old)?;
        let changes = json!({"umount": "Forced unmount and mount because options changed"});
        Ok(Step::new(changes, move || {
            scope.check(unmount)?;
            let Err(refusal) = scope.check(mount) else { return Ok(()) };
            let fate = match scope.check(put_back) {
                Ok(_) => "It is mounted with its old options again.".into(),
                Err(error) => {
                    format!("It is left unmounted, as the old options fail too: {}", error.reason)
                }
            };
            Err(format!("{}\n{fate}", refusal.reason).into())
        }))
    }

    /// The step that brings the options of the right device's mount into force, if they are not.
    /// `old_options` are those in the fstab before this state.
    fn remount_step<'a>(
        &self,
        scope: &'a Scope,
        point: &Path,
        active: &ActiveMount,
        old_options: Option<&str>,
    ) -> Result<Option<Step<'a>>> {
        let wanted = self.options()?;
        let joined = wanted.join(",");
        let outdated = old_options.filter(|old| options::differ(old, &fstab::escape(&joined)));
        if outdated.is_none() && active.lacks(&wanted).is_empty() {
            return Ok(None);
        }
        if !active.can_remount(&self.fstype) {
            return self.mount_anew(scope, point, outdated.unwrap_or(&active.options)).map(Some);
        }
        let remount = self.mount_command(point, &format!("remount,{joined}"))?;
        let changes = json!({"umount": "Forced remount because options changed"});
        Ok(Some(Step::new(changes, scope.work(remount))))
    }

    /// The steps that mount the device. `old_options` are those in the fstab before this state.
    fn mount_steps<'a>(
        &self,
        scope: &'a Scope,
        point: &Path,
        old_options: Option<&str>,
    ) -> Result<Vec<Step<'a>>> {
        let wanted = self.options()?;
        let mut steps = Vec::new();
        match ActiveMount::at(point)? {
            Some(active) if active.is_other_device(&self.device, point, &wanted)? => {
                // Apply the path policy: another user's link must not lead `umount` to a mount that
                // is not theirs.
                disk::metadata(point, Links::Follow)?;
                let reason = format!("Forced unmount because {} was mounted", active.device);
                let unmount = provider::unmount_command(point)?;
                steps.push(Step::new(json!({"umount": reason}), scope.work(unmount)));
            }
            Some(active) => {
                let remount = self.remount_step(scope, point, &active, old_options)?;
                return Ok(Vec::from_iter(remount));
            }
            None if disk::metadata(point, Links::Follow)?.is_some() => {}
            None if self.mkmnt => {
                let point = point.to_owned();
                steps.push(Step::new(json!({}), move || {
                    disk::make_folders(&point, Access::default())
                }));
            }
            None => {
                return Err(missing_prerequisite(
                    "Mount directory is not present: add `mkmnt: True`.",
                ));
            }
        }
        let mount = self.mount_command(point, &wanted.join(","))?;
        steps.push(Step::new(json!({"mount": true}), scope.work(mount)));
        Ok(steps)
    }

    /// Fails unless the mount is there with its options. With `nofail` or `bg`, `mount` exits with
    /// 0 even if it has mounted nothing.
    fn confirm(&self, point: &Path, report: &mut Report) -> Result<()> {
        let options = self.options()?;
        let trouble = match ActiveMount::at(point)?.map(|active| active.lacks(&options)) {
            None => format!("nothing is mounted on {}", point.display()),
            Some(lacking) if lacking.is_empty() => return Ok(()),
            Some(lacking) => format!("these options are not in force: {}", lacking.join(",")),
        };
        if let Some(changes) = report.changes.as_object_mut() {
            changes.shift_remove("mount");
        }
        Err(format!("mount has succeeded, yet {trouble}.").into())
    }
}

impl State for Mounted {
    fn check(&self) -> std::result::Result<(), String> {
        self.options().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let point = self.name.plain()?;
        let name = disk::name(&point);
        let (entry, old_options) =
            if self.persist { self.fstab_step(&point)? } else { (None, None) };
        let steps = if self.mount {
            self.mount_steps(scope, &point, old_options.as_deref())?
        } else {
            Vec::new()
        };
        // Confirm after the fstab is written, so that a device which is allowed to be missing still
        // gets its entry.
        let confirm = (!steps.is_empty())
            .then(|| Step::reporting(json!({}), move |report| self.confirm(&point, report)));
        Ok(Plan::unchanged("Target is in the correct state")
            .or(steps, format!("{name} would be mounted"), "Target was successfully mounted")
            .or(
                entry,
                format!("The entry of {name} in the fstab would be written"),
                "Wrote its entry in the fstab",
            )
            .or(confirm, "", ""))
    }
}
