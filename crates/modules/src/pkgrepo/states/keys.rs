//! The keys of apt's repositories.

use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_messages::limits::MIB;
use brine_module_api::disk::source::Source;
use brine_module_api::disk::{self, Access, Content, Links, Put};
use brine_module_api::state::plan::{Result, Step};
use brine_module_api::state::scope::{Scope, program};
use brine_sys::files::At;
use brine_transport::tls::Fingerprint;
use serde_json::json;

use super::Managed;

const LARGEST_KEY: u64 = 4 * MIB as u64;

/// For a key that no `signed-by` names.
fn trusted_path(origin: &str) -> PathBuf {
    format!("/etc/apt/trusted.gpg.d/brine-{:.16}.gpg", Fingerprint::of(origin.as_bytes()).hex())
        .into()
}

/// apt reads a key as armoured only if its name ends in `.asc`.
fn key_file(path: &Path, key: Vec<u8>) -> Result<Put> {
    let text = String::from_utf8_lossy(&key);
    let is_armoured = text.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----");
    let key = match (is_armoured, path.extension().is_some_and(|ending| ending == "asc")) {
        (true, true) => key,
        (true, false) => {
            let block = |block: &str| {
                let lines = block
                    .lines()
                    .skip(1)
                    .map(str::trim)
                    .take_while(|line| !line.starts_with(['=', '-']))
                    .filter(|line| !line.contains(':'));
                BASE64_STANDARD.decode(lines.collect::<String>())
            };
            text.split("-----BEGIN")
                .skip(1)
                .map(block)
                .collect::<std::result::Result<Vec<_>, _>>()
                .map_err(|_| "The key's armour is damaged.")?
                .concat()
        }
        // The first byte of every packet has this bit.
        (false, false) if key.first().is_some_and(|byte| byte & 0x80 != 0) => key,
        (false, _) => {
            return Err(format!(
                "This is no OpenPGP key in the form that {} needs.",
                path.display()
            )
            .into());
        }
    };
    Ok(Put { makedirs: Some(Access::default()), ..Put::new(path, Content::Bytes(key)) })
}

fn receive(scope: &Scope, repository: &Managed, ids: &[String]) -> Result<Vec<u8>> {
    let server = repository.keyserver.as_deref().ok_or("A keyid needs a keyserver.")?;
    let minion = tempfile::tempdir().at("write in", &std::env::temp_dir())?;
    let folder = disk::name(minion.path());
    let gpg = program(&["gpg"])?.args(["--batch", "--homedir", &folder]);
    let received = scope.check(gpg.clone().args(["--keyserver", server, "--recv-keys"]).args(ids));
    let exported = received.and_then(|_| scope.check(gpg.args(["--armor", "--export"]).args(ids)));
    scope.check(program(&["gpgconf"])?.args(["--homedir", &folder, "--kill", "all"]))?;
    Ok(exported?.into())
}

/// The key's file. `None` if the state has no key.
pub fn path(repository: &Managed, signed_by: Option<&str>) -> Result<Option<PathBuf>> {
    let ids = repository.keyid.as_ref().map(|ids| ids.words()).transpose()?;
    let ids = ids.filter(|ids| !ids.is_empty()).map(|ids| ids.join(","));
    let origin = repository.key_url.clone().or(repository.key_text.clone()).or(ids);
    let named = signed_by.filter(|path| path.starts_with('/'));
    Ok(origin.map(|origin| named.map_or_else(|| trusted_path(&origin), PathBuf::from)))
}

/// The key's file, and the step that writes it.
pub fn step<'a>(
    repository: &'a Managed,
    scope: &'a Scope,
    signed_by: Option<&str>,
) -> Result<Option<(PathBuf, Step<'a>)>> {
    let ids =
        repository.keyid.as_ref().map(|ids| ids.words()).transpose()?.filter(|ids| !ids.is_empty());
    let Some(path) = path(repository, signed_by)? else { return Ok(None) };
    let (changes, is_there) = (json!({"key": path}), disk::look(&path, Links::Follow)?.is_some());
    let file = path.clone();
    let fetch = move || match (&repository.key_url, &repository.key_text) {
        (Some(url), _) => {
            let mut key = Vec::new();
            Source::plain(url)
                .find(scope)?
                .open(scope)?
                .take(LARGEST_KEY)
                .read_to_end(&mut key)
                .at("read", "the key".as_ref())?;
            key_file(&path, key)
        }
        (_, Some(text)) => key_file(&path, text.clone().into()),
        _ => key_file(&path, receive(scope, repository, &ids.unwrap_or_default())?),
    };
    let is_remote = repository
        .key_url
        .as_ref()
        .map_or(repository.key_text.is_none(), |url| url.starts_with("http"));
    let step = match is_remote {
        true => (!is_there)
            .then(|| Step::new(changes, || fetch()?.work()?.map_or(Ok(()), |(_, work)| work()))),
        false => fetch()?.step_as(changes)?,
    };
    Ok(step.map(|step| (file, step)))
}

/// The step that deletes the keys of `keyid`.
pub fn removal<'a>(repository: &Managed) -> Result<Option<Step<'a>>> {
    let ids = repository.keyid.as_ref().map(|ids| ids.words()).transpose()?;
    let path = ids.map(|ids| trusted_path(&ids.join(","))).filter(|path| path.exists());
    Ok(path.map(|path| Step::new(json!({"key": path}), move || disk::remove(&path))))
}
