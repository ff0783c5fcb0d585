//! The names by which SLS files are included: `web.config` for `web/config.sls`.

use std::collections::BTreeSet;

/// `None` if the file is no SLS, or if a dot in its path keeps it from having a name.
fn name_of(path: &str) -> Option<String> {
    let stem = path.strip_suffix("/init.sls").or_else(|| path.strip_suffix(".sls"))?;
    (!stem.contains('.')).then(|| stem.replace('/', "."))
}

/// The names of the SLS files among `paths`, sorted.
pub fn names_of(paths: &[String]) -> Vec<String> {
    let names: BTreeSet<String> = paths.iter().filter_map(|path| name_of(path)).collect();
    names.into_iter().collect()
}
