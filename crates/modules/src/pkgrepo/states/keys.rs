//! The steps that install and remove the key of an apt repository.

use std::io::Read;
use std::path::{Path, PathBuf};

use brine_messages::limits::MIB;
use brine_module_api::arguments::Texts;
use brine_module_api::disk::source::Source;
use brine_module_api::disk::{self, Links, Put};
use brine_module_api::state::plan::{Result, Step};
use brine_module_api::state::scope::Scope;
use brine_sys::files::At;
use serde_json::json;

use super::Managed;
use crate::pkgrepo::provider::keys::{key_file, receive, trusted_path};

const LARGEST_KEY: u64 = 4 * MIB as u64;

fn key_ids(state: &Managed) -> Result<Option<Vec<String>>> {
    Ok(state.keyid.as_ref().map(Texts::words).transpose()?)
}

/// The key's file. `None` if the state has no key.
pub fn path(state: &Managed, signed_by: Option<&str>) -> Result<Option<PathBuf>> {
    let ids = key_ids(state)?.filter(|ids| !ids.is_empty()).map(|ids| ids.join(","));
    let origin = state.key_url.clone().or(state.key_text.clone()).or(ids);
    // `signed-by` may also hold a fingerprint.
    let named = signed_by.filter(|path| path.starts_with('/'));
    Ok(origin.map(|origin| named.map_or_else(|| trusted_path(&origin), PathBuf::from)))
}

/// Gets the key from `key_url`, `key_text` or the keyserver, and prepares its write to `path`.
fn fetch(state: &Managed, scope: &Scope, path: &Path) -> Result<Put> {
    let key = if let Some(url) = &state.key_url {
        let file = Source::plain(url).find(scope)?.open(scope)?;
        let mut key = Vec::new();
        file.take(LARGEST_KEY).read_to_end(&mut key).at("read", "the key".as_ref())?;
        key
    } else if let Some(text) = &state.key_text {
        text.clone().into()
    } else {
        let server = state.keyserver.as_deref().ok_or("A keyid needs a keyserver.")?;
        receive(&scope.executor, server, &key_ids(state)?.unwrap_or_default())?
    };
    key_file(path, key)
}

/// The key's file, and the step that writes it. A key from the web or a keyserver is fetched only
/// while its file is missing, and never while planning. Any other is compared with the file.
pub fn step<'a>(
    state: &'a Managed,
    scope: &'a Scope,
    signed_by: Option<&str>,
) -> Result<Option<(PathBuf, Step<'a>)>> {
    let Some(path) = path(state, signed_by)? else { return Ok(None) };
    let changes = json!({"key": path});
    let exists = disk::metadata(&path, Links::Follow)?.is_some();
    let is_remote = match &state.key_url {
        Some(url) => url.starts_with("http"),
        None => state.key_text.is_none(),
    };
    let step = if !is_remote {
        fetch(state, scope, &path)?.step_as(changes)?
    } else if exists {
        None
    } else {
        let path = path.clone();
        Some(Step::new(changes, move || {
            fetch(state, scope, &path)?.work()?.map_or(Ok(()), |(_, work)| work())
        }))
    };
    Ok(step.map(|step| (path, step)))
}

/// The step that deletes the keys of `keyid`, if they are in Brine's own file for them.
pub fn removal<'a>(state: &Managed) -> Result<Option<Step<'a>>> {
    let path = key_ids(state)?.map(|ids| trusted_path(&ids.join(","))).filter(|path| path.exists());
    Ok(path.map(|path| Step::new(json!({"key": path}), move || disk::remove(&path))))
}
