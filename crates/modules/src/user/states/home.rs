//! The home of a user that exists.

use std::path::Path;

use brine_module_api::disk::{self, Access};
use brine_module_api::state::plan::{Result, Step};
use brine_module_api::state::scope::{Scope, program};
use nix::unistd::User;
use serde_json::json;

use super::{access, require};

/// Debian gives this home to users that are to have none.
const NO_HOME: &str = "/nonexistent";

fn make_parent(home: &Path) -> Result<()> {
    disk::make_folders(home.parent().unwrap_or(home), Access::default())
}

/// Gives the user another home, and if it `persists`, moves the files there.
///
/// `usermod` changes the user before it moves them. If it then failed and that stood, the next run
/// would find nothing to do.
pub fn change<'a>(
    scope: &'a Scope,
    user: &User,
    new: &'a Path,
    persists: bool,
) -> Result<Step<'a>> {
    let usermod = |flag: &str, home: &Path| {
        program(&["usermod"]).map(|command| command.args([flag, &disk::name(home), &user.name]))
    };
    let changes = json!({"home": disk::name(new)});
    let has_files_to_move =
        persists && user.dir.is_dir() && user.dir.canonicalize().ok() != new.canonicalize().ok();
    if !has_files_to_move {
        return Ok(Step::new(changes, scope.work(usermod("-d", new)?)));
    }
    if new.exists() {
        return Err(format!(
            "{} cannot be moved to {}, which exists. Remove that, or set persist_home to False.",
            user.dir.display(),
            new.display()
        )
        .into());
    }
    let (forth, back) = (usermod("-md", new)?, usermod("-d", &user.dir)?);
    Ok(Step::new(changes, move || {
        make_parent(new)?;
        let moved = scope.check(forth).map(drop);
        if moved.is_err() && !new.exists() {
            // The first failure is the one to report.
            let _ = scope.check(back);
        }
        moved
    }))
}

/// Makes the `given` home, or else the one that the user has, if it is missing.
pub fn creation<'a>(user: &User, given: Option<&Path>) -> Option<Step<'a>> {
    let own = Some(&*user.dir).filter(|home| home.is_absolute() && *home != Path::new(NO_HOME));
    let home = given.or(own).filter(|home| !home.exists())?.to_owned();
    let name = user.name.clone();
    Some(Step::new(json!({"home": disk::name(&home)}), move || {
        make_parent(&home)?;
        // An earlier step may have changed the user's ids.
        disk::make_folders(&home, access(&require(&name)?, 0o755))
    }))
}
