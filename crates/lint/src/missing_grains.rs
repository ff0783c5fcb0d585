//! Reports each use of a grain that Salt has and Brine lacks.

use std::sync::Mutex;

use brine_grains::unsupported::{self, Use};
use brine_sls::{Error, Keywords};

use crate::dry::DryRunHost;
use crate::report::{Report, lock};

/// The endings of documentation files, which are never rendered.
const DOCS: [&str; 2] = [".md", ".rst"];

/// Searches every file of the tree. A grain in `given` is not reported, as the user says that the
/// minion has it.
pub fn check(host: &DryRunHost, given: &Keywords, report: &Mutex<Report>) {
    let files = host.entries.iter().filter(|entry| !entry.is_folder).map(|entry| &entry.path);
    for path in files.filter(|path| !DOCS.iter().any(|ending| path.ends_with(ending))) {
        for Use { line, grain, advice } in unsupported::uses(path, &host.text(path)) {
            if !given.contains_key(grain.split(':').next().unwrap_or(grain)) {
                let message = format!("{path}:{line}: the grain `{grain}` lacks Salt's value");
                // Only a warning: Brine's fixed value serves the usual purpose, which is to tell
                // Python 3 from 2.
                if grain == "pythonversion" {
                    lock(report).warnings.insert(format!("{message}: {advice}"));
                } else {
                    lock(report).errors.push(Error::new(message).hint(advice));
                }
            }
        }
    }
}
