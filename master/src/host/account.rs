//! Lets a master that is started as root prepare its folders, and go on as another user.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use brine_config::MasterConfig;
use brine_sys::files::{self, At, FileError};
use brine_sys::user::{self, Account, Credentials, UserError};
use brine_transport::sockets;

use super::MasterError;
use super::commit_record::{RECEIPT_FILE, REVOKED_FILE};

/// The ids of the config's `user`, or else of the data folder's owner, so that root never leaves
/// files there that the service cannot open. `None` if this process stays as it is.
pub fn credentials(config: &MasterConfig) -> Result<Option<Credentials>, MasterError> {
    let resolve =
        |name: &str| Account::resolve(Some(name), None).map(|account| account.credentials);
    let ids = match &config.user {
        Some(name) => resolve(name).map_err(|error| {
            let cause = match error {
                UserError::NotRoot => "start it as that user, or as root".into(),
                UserError::LookUp(error) => error.to_string(),
                _ => "there is no such user, so create it or set `user`".into(),
            };
            MasterError::User(name.clone(), cause)
        })?,
        None if user::current_uid() == 0 => fs::metadata(&config.base.data_dir)
            .ok()
            .and_then(|dir| resolve(&dir.uid().to_string()).ok()?),
        None => None,
    };
    Ok(ids.filter(|ids| !ids.uid.is_root()))
}

/// The lock on the data folder, held as the master's user. Until [`drop_root`](Self::drop_root),
/// root can be regained to reach the key.
pub(crate) struct DataDirLock<'a> {
    config: &'a MasterConfig,
    ids: Option<Credentials>,
    lock: File,
}

impl<'a> DataDirLock<'a> {
    pub fn begin(config: &'a MasterConfig) -> Result<Self, MasterError> {
        let ids = credentials(config)?;
        if let Some(ids) = &ids {
            prepare_folders(config, ids)?;
            ids.borrow().map_err(cannot_become(ids))?;
        }
        Ok(Self { config, ids, lock: lock(config)? })
    }

    /// Runs `work` as a user who can reach the master's key. That is root if the operator has put
    /// `pki_dir` outside the data folder, as such a folder is not handed over to the master's user.
    pub fn with_key_access<T, E: From<MasterError>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let base = &self.config.base;
        let Some(ids) = self.ids.as_ref().filter(|_| !base.pki_dir.starts_with(&base.data_dir))
        else {
            return work();
        };
        user::regain_root().map_err(cannot_become(ids))?;
        let result = work();
        ids.borrow().map_err(cannot_become(ids))?;
        result
    }

    /// Gives up root for good, and returns the lock.
    pub fn drop_root(self) -> Result<File, MasterError> {
        if let Some(ids) = &self.ids {
            user::regain_root().and_then(|()| ids.assume()).map_err(cannot_become(ids))?;
        }
        Ok(self.lock)
    }
}

fn cannot_become(ids: &Credentials) -> impl Fn(nix::Error) -> MasterError {
    |error| MasterError::User(user::name_of(ids.uid.as_raw()), error.to_string())
}

fn lock(config: &MasterConfig) -> Result<File, MasterError> {
    files::lock_dir(&config.base.data_dir)?
        .ok_or_else(|| MasterError::InUse(config.base.data_dir.clone()))
}

fn prepare_folders(config: &MasterConfig, ids: &Credentials) -> Result<(), MasterError> {
    let uid = ids.uid.as_raw();
    let gid = ids.gid.as_raw();
    let data_dir = &config.base.data_dir;
    files::create_private_dir(data_dir)?;
    match fs::metadata(data_dir).at("read", data_dir)?.uid() {
        0 => {
            let _lock = lock(config)?;
            hand_over(&data_dir.join("."), uid, gid)?;
        }
        owner if owner == uid => {}
        _ => {
            let cause = format!("{} belongs to another user, so chown it", data_dir.display());
            return Err(MasterError::User(user::name_of(uid), cause));
        }
    }

    // A minion on this host keeps spools here, which the master's user must not be able to replace.
    let run_dir = &config.base.run_dir;
    files::create_private_dir(&run_dir.join("spool"))?;
    lchown(run_dir, None, Some(gid)).at("share", run_dir)?;
    fs::set_permissions(run_dir, Permissions::from_mode(0o1775)).at("share", run_dir)?;
    for stale in [sockets::CONTROL, sockets::EVENTS].map(|name| run_dir.join(name)) {
        if fs::symlink_metadata(&stale).is_ok_and(|file| file.file_type().is_socket()) {
            lchown(&stale, Some(uid), Some(gid)).at("hand over", &stale)?;
        }
    }
    // Hand over only regular files that root owns. The folder is sticky, so nobody can swap one of
    // those for a link meanwhile.
    for record in [RECEIPT_FILE, REVOKED_FILE].map(|name| run_dir.join(name)) {
        let is_roots = |file: fs::Metadata| file.is_file() && file.uid() == 0 && file.nlink() == 1;
        if fs::symlink_metadata(&record).is_ok_and(is_roots) {
            lchown(&record, Some(uid), Some(gid)).at("hand over", &record)?;
        }
    }
    Ok(())
}

/// Changes the owner of a whole tree. The top folder comes last, so that its new owner cannot plant
/// a link in the way.
fn hand_over(path: &Path, uid: u32, gid: u32) -> Result<(), FileError> {
    if fs::symlink_metadata(path).at("read", path)?.is_dir() {
        for entry in fs::read_dir(path).at("list", path)? {
            hand_over(&entry.at("list", path)?.path(), uid, gid)?;
        }
    }
    lchown(path, Some(uid), Some(gid)).at("hand over", path)
}
