//! The OpenPGP keys with which apt verifies repositories. `apt-key` is not used.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_exec::Executor;
use brine_module_api::disk::{self, Access, Content, Put};
use brine_module_api::state::plan::Result;
use brine_module_api::state::scope::program;
use brine_sys::files::At;
use brine_transport::tls::Fingerprint;

/// The file for a key that no `signed-by` names, where apt trusts it for every repository. Its name
/// comes from `origin`: the key's URL, text or ids.
pub fn trusted_path(origin: &str) -> PathBuf {
    format!("/etc/apt/trusted.gpg.d/brine-{:.16}.gpg", Fingerprint::of(origin.as_bytes()).hex())
        .into()
}

/// The write of a key to `path`, in the form that apt expects there: ASCII armour if the name ends
/// in `.asc`, and otherwise binary.
pub fn key_file(path: &Path, key: Vec<u8>) -> Result<Put> {
    let text = String::from_utf8_lossy(&key);
    let is_armoured = text.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----");
    let wants_armour = path.extension().is_some_and(|extension| extension == "asc");
    let key = match (is_armoured, wants_armour) {
        (true, true) => key,
        (true, false) => remove_armour(&text)?,
        // The first byte of every OpenPGP packet has this bit set.
        (false, false) if key.first().is_some_and(|byte| byte & 0x80 != 0) => key,
        (false, _) => {
            let path = path.display();
            return Err(format!("This is no OpenPGP key in the form that {path} needs.").into());
        }
    };
    Ok(Put { makedirs: Some(Access::default()), ..Put::new(path, Content::Bytes(key)) })
}

/// Decodes every armoured block of the text, as `gpg --dearmor` does.
fn remove_armour(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for block in text.split("-----BEGIN").skip(1) {
        // The data ends at the checksum or the END line. A line with a colon is a header.
        let lines = block.lines().skip(1).map(str::trim);
        let lines = lines.take_while(|line| !line.starts_with(['=', '-']));
        let data: String = lines.filter(|line| !line.contains(':')).collect();
        bytes.extend(BASE64_STANDARD.decode(data).map_err(|_| "The key's armour is damaged.")?);
    }
    Ok(bytes)
}

/// Fetches keys from a keyserver into a temporary keyring, and returns them in ASCII armour.
pub fn receive(executor: &Executor, server: &str, ids: &[String]) -> Result<Vec<u8>> {
    let keyring = tempfile::tempdir().at("write in", &std::env::temp_dir())?;
    let folder = disk::name(keyring.path());
    let gpg = program(&["gpg"])?.args(["--batch", "--homedir", &folder]);
    let received =
        executor.check(gpg.clone().args(["--keyserver", server, "--recv-keys"]).args(ids));
    let exported =
        received.and_then(|_| executor.check(gpg.args(["--armor", "--export"]).args(ids)));
    // gpg leaves daemons running, even after a failure.
    executor.check(program(&["gpgconf"])?.args(["--homedir", &folder, "--kill", "all"]))?;
    Ok(exported?.into())
}
