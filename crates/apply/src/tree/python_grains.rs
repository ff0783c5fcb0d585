//! Runs the Python of `_grains/`, and keeps what it gives in the minion's cache.

use std::io::Write;
use std::time::Duration;

use brine_exec::Result;
use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::master::client::MasterClient;
use brine_fileserver::python::{self, GRAINS, UTILS};
use brine_grains::{FromPython, PYTHON_OUTPUT_FILE};
use brine_module_api::calls::{CallSite, Caller};
use brine_python::Request;
use brine_sls::{Keywords, data};
use brine_sys::files::{self, At};
use brine_sys::paths::AtomicFile;
use serde::Deserialize;
use serde_json::json;

/// How long each file may take.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// In place of the digest, if Python could not be started. The next run then tries again.
const NOT_RUN: &str = "not run";

#[derive(Deserialize)]
struct OfFile {
    grains: Keywords,
    errors: Vec<String>,
}

/// A hash of all that the grains' Python is made of. It is empty if there is no such Python.
pub fn digest(caller: &Caller) -> String {
    if caller.python.files_in(GRAINS).next().is_none() {
        return String::new();
    }
    let files = caller.python.bundles().iter().flat_map(|bundle| &bundle.checksums);
    let files = files.filter(|(path, _)| path.starts_with(GRAINS) || path.starts_with(UTILS));
    python::digest(files.map(|(path, sum)| (path.as_str(), sum.as_bytes())))
}

/// A file that fails keeps its `earlier` grains, except those that it has given anew.
pub fn collect(
    site: CallSite,
    digest: String,
    earlier: &FromPython,
    errors: &mut Vec<String>,
) -> FromPython {
    let mut fresh = FromPython { digest, ..FromPython::default() };
    for path in site.caller.python.files_in(GRAINS).map(|file| &file.path) {
        let answer =
            site.ask_with(&Request::Grains { name: path }, Some(TIME_LIMIT), &|it| site.answer(it));
        if answer.as_ref().is_err_and(|error| error.is_rejected) {
            fresh.digest = NOT_RUN.into();
        }
        let found = answer.map_err(|error| error.reason).and_then(|reply| {
            let found: OfFile =
                serde_json::from_value(data::untyped(reply.value)).map_err(|it| it.to_string())?;
            let so_far = fresh.by_path.values().chain([&found.grains]).flat_map(Clone::clone);
            brine_grains::check(
                &site
                    .view
                    .facts()
                    .grains
                    .as_object()
                    .into_iter()
                    .flat_map(Clone::clone)
                    .chain(so_far)
                    .collect(),
            )?;
            Ok(found)
        });
        let found = found.unwrap_or_else(|reason| OfFile {
            grains: Keywords::new(),
            errors: vec![format!("{path} gave no grains. {reason}")],
        });
        let kept = earlier.by_path.get(path).filter(|_| !found.errors.is_empty());
        fresh.by_path.insert(
            path.clone(),
            kept.into_iter().flat_map(Clone::clone).chain(found.grains).collect(),
        );
        errors.extend(found.errors);
    }
    fresh
}

/// Returns once the master has the grains.
pub fn store(minion: &MinionContext, fresh: &FromPython, stored: &FromPython) -> Result<()> {
    if fresh.digest == stored.digest && fresh.by_path == stored.by_path {
        return Ok(());
    }
    let path = minion.cache(PYTHON_OUTPUT_FILE);
    let text = json!(fresh).to_string();
    let written = files::create_private_dir(&minion.cache("")).and_then(|()| {
        let write =
            |atomic: AtomicFile| atomic.write(0o600, |mut file| file.write_all(text.as_bytes()));
        AtomicFile::at(&path).and_then(write).at("write", &path)
    });
    match written {
        Ok(()) => MasterClient::reload_grains(minion),
        // Any user may call with `--local`, and gets the grains anew at each call.
        Err(_) if minion.master_access() == MasterAccess::Local => Ok(()),
        Err(error) => Err(error.into()),
    }
}
