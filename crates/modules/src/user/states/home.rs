//! The steps of `user.present` for the home of a user that exists.

use std::path::Path;

use brine_module_api::disk;
use brine_module_api::state::plan::{Result, Step};
use brine_module_api::state::scope::Scope;
use nix::unistd::User;
use serde_json::json;

use crate::accounts::users::{self, Change, HomeMove};

/// Debian gives this home to users that are to have none.
const NO_HOME: &str = "/nonexistent";

/// The step that gives the user another home. With `moves_files`, the old home's files go there.
pub fn change<'a>(
    scope: &'a Scope,
    user: &User,
    new: &Path,
    moves_files: bool,
) -> Result<Step<'a>> {
    let changes = json!({"home": disk::name(new)});
    let has_files_to_move =
        moves_files && user.dir.is_dir() && user.dir.canonicalize().ok() != new.canonicalize().ok();
    if !has_files_to_move {
        return Ok(Step::new(changes, scope.work(users::modify(&user.name, Change::Home(new))?)));
    }
    if new.exists() {
        return Err(format!(
            "{} cannot be moved to {}, which exists. Remove that, or set persist_home to False.",
            user.dir.display(),
            new.display()
        )
        .into());
    }
    let home_move = HomeMove::new(user, new)?;
    Ok(Step::new(changes, move || home_move.run(&scope.executor)))
}

/// The step that makes a missing home: the `given` one, or else the one in the user's entry.
pub fn creation<'a>(user: &User, given: Option<&Path>) -> Option<Step<'a>> {
    let own = Some(&*user.dir).filter(|home| home.is_absolute() && *home != Path::new(NO_HOME));
    let home = given.or(own).filter(|home| !home.exists())?.to_owned();
    let name = user.name.clone();
    Some(Step::new(json!({"home": disk::name(&home)}), move || users::make_home(&name, &home)))
}
