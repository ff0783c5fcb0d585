//! `check_cmd`: lets a command, such as `visudo -c -f`, refuse a file's new contents.

use std::io;
use std::path::PathBuf;

use brine_exec::spec::{CommandSpec, Returns};
use brine_messages::v1::Status;
use brine_sls::python;
use brine_sys::files::At;
use brine_sys::paths::Access;

use super::{Content, Links, ResolvedPath, set_access};
use crate::state::plan::Result;
use crate::state::scope::Scope;

/// The `check_cmd` of a state: a command that must accept a file's new contents before they are
/// written.
pub struct CheckCmd<'a> {
    /// A shell command. The path of a temp file with the new contents is appended to it.
    pub command: &'a str,
    /// The folder of the temp file, if not the system's.
    pub folder: Option<&'a str>,
    /// The end of the temp file's name.
    pub suffix: &'a str,
}

impl CheckCmd<'_> {
    pub(super) fn run(&self, scope: &Scope, content: &Content, access: Access) -> Result<()> {
        let folder = self.folder.map_or_else(std::env::temp_dir, PathBuf::from);
        let folder = ResolvedPath::find(&folder, Links::Follow)
            .and_then(|resolved| resolved.real_path())
            .at("write in", &folder)?;
        let mut temp_file = tempfile::Builder::new()
            .prefix("brine-check-")
            .suffix(self.suffix)
            .tempfile_in(&folder)
            .at("write in", &folder)?;
        scope.executor.delete_if_stopped(temp_file.path());
        io::copy(&mut content.reader()?, &mut temp_file).at("write in", &folder)?;
        let temp_path = temp_file.into_temp_path();
        set_access(&temp_path, Links::Keep, access)?;
        let command = format!(
            "{} {}",
            self.command.trim_end(),
            shlex::try_quote(&super::name(&temp_path)).unwrap_or_default()
        );
        match scope.executor.hand_over(CommandSpec::shell(&command, Returns::Merged))? {
            outcome if outcome.status() == Status::Succeeded => Ok(()),
            outcome => {
                let output =
                    outcome.value.map_or(outcome.reason, |value| python::text(&value.into_json()));
                Err(format!("check_cmd execution failed\n{output}").into())
            }
        }
    }
}
