//! Steps that the states for folders and links share.

use std::fs::Metadata;
use std::path::Path;

use brine_module_api::disk::{self, Access, Links};
use brine_module_api::state::plan::{Result, Step, missing_prerequisite};
use serde_json::json;

/// Makes a folder, with its missing parents.
pub fn create_folder<'a>(path: &Path, access: Access) -> Step<'a> {
    let path = path.to_owned();
    Step::new(json!({disk::name(&path): {"directory": "new"}}), move || {
        disk::make_folders(&path, access)
    })
}

/// Sets the owner and mode of a path whose metadata is `old`. `None` if it has them already.
pub fn fix_access<'a>(
    path: &Path,
    old: &Metadata,
    links: Links,
    access: Access,
) -> Option<Step<'a>> {
    let changes = disk::differences(access, Some(old));
    if changes == json!({}) {
        return None;
    }
    let path = path.to_owned();
    Some(Step::new(changes, move || disk::set_access(&path, links, access)))
}

/// Gets something of the wrong kind out of the way: moves it to `backup` if that is given, or else
/// removes it if `force` allows.
pub fn clear_the_way<'a>(path: &Path, backup: Option<&Path>, force: bool) -> Result<Step<'a>> {
    let name = disk::name(path);
    let path = path.to_owned();
    let backup = backup.filter(|backup| !["", "False"].map(Path::new).contains(backup));
    match backup.map(|backup| path.parent().unwrap_or(&path).join(backup)) {
        Some(backup) if disk::overlap(&path, &backup) => {
            Err("The backupname and the path lie inside one another.".into())
        }
        Some(backup) if !force && disk::metadata(&backup, Links::Keep)?.is_some() => {
            Err(format!("File exists where the backup target {} should go", backup.display())
                .into())
        }
        Some(backup) => Ok(Step::new(
            json!({"backup": format!("{name} renamed to {}", backup.display())}),
            move || disk::rename(&path, &backup),
        )),
        None if force => {
            Ok(Step::new(json!({"forced": "What was in the way was removed"}), move || {
                disk::remove(&path)
            }))
        }
        None => Err(missing_prerequisite(format!(
            "Something else exists where {name} should be: add `force: True`, or a backupname."
        ))),
    }
}
