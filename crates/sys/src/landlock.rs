//! Hides files from a thread and from all that it starts, where the kernel has Landlock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    path_beneath_rules,
};

/// Whether the kernel has Landlock.
pub fn is_available() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::ReadFile).and_then(Ruleset::create).is_ok()
}

/// Takes away all access to the files in `hidden`, except to those in `kept`, for good. Programs
/// that gain rights, such as `sudo`, stop working too. Without Landlock, it only does the latter.
///
/// Landlock can only allow. So this allows whatever is beside the hidden paths, at each level above
/// them. No new file can be made at those levels.
pub fn hide(hidden: &[PathBuf], kept: &Path) -> io::Result<()> {
    let hidden: Vec<PathBuf> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    if hidden.is_empty() {
        return Ok(());
    }
    let above: BTreeSet<&Path> = hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let is_hidden = |path: &Path| hidden.iter().any(|hidden| path.starts_with(hidden));
    let entries = above.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    // What a link leads to is judged by its own path.
    let beside = entries
        .map(|entry| entry.path())
        .filter(|path| !path.is_symlink() && !above.contains(path.as_path()) && !is_hidden(path));
    let allowed: Vec<PathBuf> = beside.chain([kept.into()]).collect();
    let access = AccessFs::from_all(ABI::V3) & !AccessFs::ReadDir;
    let restrict = || {
        let ruleset = Ruleset::default().handle_access(access)?.create()?;
        ruleset.add_rules(path_beneath_rules(&allowed, access))?.restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}
