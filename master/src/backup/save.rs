//! Writes a running master's backup to a file, whole or not at all.

use std::fs;
use std::io::Write;
use std::path::Path;

use brine_config::MasterConfig;
use brine_proto::client::Client;
use brine_sys::files::{self, At};
use brine_transport::tls::Identity;

use super::BackupError;
use super::format::{self, Entry, Reader};
use crate::host::secrets_key;

/// Replaces an earlier backup at `path`, and no other file. Returns the size in bytes.
pub async fn save(
    client: &mut Client,
    config: &MasterConfig,
    path: &Path,
) -> Result<u64, BackupError> {
    let is_replaceable = |file: fs::Metadata| {
        file.is_file()
            && (file.len() == 0 || !matches!(Reader::open(path), Err(BackupError::NotABackup(_))))
    };
    if !fs::symlink_metadata(path).map_or(true, is_replaceable) {
        return Err(BackupError::InTheWay(path.into()));
    }

    // The key is read from its file here, so that the master never sends it over a socket.
    let fingerprint = client.info().await?.fingerprint;
    let key_file = config.key_file();
    let key = fs::read_to_string(&key_file).at("read", &key_file)?;
    if Identity::parse(&key).is_none_or(|key| key.fingerprint().to_string() != fingerprint) {
        return Err(BackupError::WrongKey(key_file));
    }
    let mut head = format::title();
    format::put(&mut head, Entry::MasterKey(secrets_key::without_secrets_key(&key)));

    // The temp file has mode 0600, and is deleted unless the backup completes.
    let folder = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let mut temp = tempfile::Builder::new()
        .prefix("brine-backup-")
        .suffix(".partial")
        .tempfile_in(folder)
        .at("create", path)?;
    let file = temp.as_file_mut();
    file.write_all(&head).at("write", path)?;
    let mut size = head.len() as u64;
    let mut cursor = 0;
    loop {
        let page = client.backup(cursor).await?;
        file.write_all(&page.data).at("write", path)?;
        size += page.data.len() as u64;
        cursor = page.cursor;
        if !page.more {
            break;
        }
    }
    file.sync_all().at("write", path)?;
    temp.persist(path).at("create", path)?;
    files::sync_parent(path)?;
    Ok(size)
}
