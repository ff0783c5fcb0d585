//! Names each use of a grain that Salt has and Brine lacks.

use std::sync::Mutex;

use brine_grains::lacking::{self, Use};
use brine_sls::{Error, Host, Keywords};

use crate::Report;
use crate::dry::{Dry, lock};

/// Files that describe a tree and are never rendered.
const DOCS: [&str; 2] = [".md", ".rst"];

/// A grain that the user has `given` is no problem, as the minion will have it too.
pub fn check(host: &Dry, given: &Keywords, report: &Mutex<Report>) {
    let files = host.entries.iter().filter(|entry| !entry.is_folder).map(|entry| &entry.path);
    for path in files.filter(|path| !DOCS.iter().any(|ending| path.ends_with(ending))) {
        // A file that cannot be read is reported where a state or a template needs it.
        let bytes = host.read("base", path).ok().flatten().unwrap_or_default();
        let Ok(text) = str::from_utf8(&bytes) else { continue };
        for Use { line, grain, advice } in lacking::uses(path, text) {
            if !given.contains_key(grain.split(':').next().unwrap_or(grain)) {
                let message = format!("{path}:{line}: the grain `{grain}` lacks Salt's value");
                // Its stand-in serves the usual purpose, which is to tell Python 3 from 2.
                if grain == "pythonversion" {
                    lock(report).warnings.insert(format!("{message}: {advice}"));
                } else {
                    lock(report).errors.push(Error::new(message).hint(advice));
                }
            }
        }
    }
}
