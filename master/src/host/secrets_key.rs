//! The key with which the master encrypts the secrets that it must store.
//!
//! It is the last line of `master.key`, so that masters which share a database share it by the one
//! file that they copy anyway. A backup has that file without this line.

use std::fs::{self, File};
use std::path::Path;

use brine_messages::sealing::Key;
use brine_sys::files::{self, At};
use brine_transport::tls::IdentityError;

use super::MasterError;

pub(crate) const LABEL: &str = "Secrets key: ";

/// The text of the key file without the secrets key, as a backup holds it.
pub fn without_secrets_key(text: &str) -> String {
    text.split_inclusive('\n').filter(|line| !line.starts_with(LABEL)).collect()
}

/// Reads the secrets key from the key file, or adds a new one to that file.
pub fn load_or_create(key_file: &Path) -> Result<Key, MasterError> {
    // Masters may share the file through a link or a folder, and must not each add their own.
    let path = fs::canonicalize(key_file).at("read", key_file)?;
    let folder = path.parent().unwrap_or(&path);
    let lock = File::open(folder).at("open", folder)?;
    lock.lock().at("lock", folder)?;

    let text = fs::read_to_string(&path).at("read", &path)?;
    if let Some(digits) = text.lines().find_map(|line| line.strip_prefix(LABEL)) {
        let key = hex::decode(digits.trim()).ok().and_then(|bytes| Key::from_bytes(&bytes));
        return key.ok_or_else(|| IdentityError::Unreadable(path).into());
    }
    let key = Key::generate();
    let line_break = if text.ends_with('\n') { "" } else { "\n" };
    let text = format!("{text}{line_break}{LABEL}{}\n", hex::encode(key.as_bytes()));
    files::write_private(&path, text.as_bytes()).map_err(MasterError::NoSecretsKey)?;
    Ok(key)
}
