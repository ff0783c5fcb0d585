//! The state `file.touch`.

use std::fs::{File, FileTimes};
use std::time::{SystemTime, UNIX_EPOCH};

use brine_module_api::arguments::Number;
use brine_module_api::disk::{self, Access, Content, Links, Put, ResolvedPath};
use brine_module_api::state::plan::{Plan, Result, State, Step};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sys::files::At;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// Makes an empty file, or sets the times of an existing file or folder. Unless both times are
/// given, that is a change in every run.
#[derive(Deserialize, JsonSchema)]
pub struct Touch {
    /// The absolute path of the file.
    name: HostPath,
    /// The time of last access, in seconds since 1970. Default: now.
    atime: Option<Number>,
    /// The time of last modification, in seconds since 1970. Default: now.
    mtime: Option<Number>,
    /// Make the file's missing parent folders. Default false.
    #[serde(default)]
    makedirs: bool,
}

impl State for Touch {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let name = disk::name(&path);
        let old = disk::metadata(&path, Links::Follow)?;
        let time = |given: Option<Number>| {
            given
                .and_then(|given| UNIX_EPOCH.checked_add(given.seconds()))
                .unwrap_or_else(SystemTime::now)
        };
        let accessed = time(self.atime);
        let modified = time(self.mtime);
        if old.as_ref().is_some_and(|old| {
            (old.accessed().ok(), old.modified().ok()) == (Some(accessed), Some(modified))
        }) {
            return Ok(Plan::unchanged(format!("File {name} exists and has the correct times")));
        }
        let put = Put {
            mode: 0o666 & !scope.umask,
            makedirs: self.makedirs.then_some(Access::default()),
            ..Put::new(&path, Content::Any)
        };
        let creation = if old.is_none() { put.work()? } else { None };
        let (key, predicted, done) = match old {
            None => (
                "new",
                format!("File {name} is set to be created"),
                format!("Created empty file {name}"),
            ),
            Some(_) => (
                "touched",
                format!("Times set to be updated on file {name}"),
                format!("Updated times on file {name}"),
            ),
        };
        let step = Step::new(json!({key: name}), move || {
            creation.map_or(Ok(()), |(_, work)| work())?;
            let open =
                |resolved: ResolvedPath| resolved.open_folder().or_else(|_| resolved.open_file());
            let set = |file: File| {
                file.set_times(FileTimes::new().set_accessed(accessed).set_modified(modified))
            };
            Ok(ResolvedPath::find(&path, Links::Follow)
                .and_then(open)
                .and_then(set)
                .at("touch", &path)?)
        });
        Ok(Plan::of(step, predicted, done))
    }
}
