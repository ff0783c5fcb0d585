//! The files of each `brine cp` while they pass through the master.
//!
//! ```text
//! parcels/ID/.owner    the guest who has made it, or nothing for an operator
//! parcels/ID/.client   what the client has written, for every minion to read
//! parcels/ID/MINION    what that minion has written, for the client to read
//! ```

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brine_proto::files;
use brine_proto::limits::{MIB, PIECE};
use brine_proto::v1::UseParcel;
use brine_proto::v1::use_parcel::Action;
use brine_proto::{MinionId, RequestId};
use bytes::Bytes;

use crate::access::Caller;
use crate::store::free_space;

/// No minion's id starts with a dot.
const CLIENT: &str = ".client";
const OWNER: &str = ".owner";
/// Left on the disk, so that no parcel stops the store.
const LEAST_FREE: u64 = 64 * MIB as u64;
const MAX_PARCELS: usize = 1000;

#[derive(Clone, Copy)]
pub enum User<'a> {
    Client(&'a Caller),
    Minion(&'a MinionId),
}

pub struct Parcels {
    dir: PathBuf,
    /// How far each minion that is admitted has come in each parcel.
    offsets: Mutex<HashMap<String, HashMap<MinionId, u64>>>,
}

impl Parcels {
    pub fn new(data_dir: &Path) -> Self {
        Self { dir: data_dir.join("parcels"), offsets: Mutex::default() }
    }

    fn offsets(&self) -> MutexGuard<'_, HashMap<String, HashMap<MinionId, u64>>> {
        self.offsets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The minion has a run in the parcel's job.
    pub fn admit(&self, parcel: &RequestId, minion: &MinionId) {
        if self.dir.join(parcel.as_str()).join(OWNER).exists() {
            self.offsets()
                .entry(parcel.to_string())
                .or_default()
                .entry(minion.clone())
                .or_default();
        }
    }

    pub fn has_admitted(&self, parcel: &str, minion: &MinionId) -> bool {
        self.offsets().get(parcel).is_some_and(|offsets| offsets.contains_key(minion))
    }

    /// Returns what was read. It may block for as long as the disk does.
    pub fn serve(&self, request: &UseParcel, by: User) -> Result<Bytes, String> {
        let data = self.carry_out(request, by).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                "the master no longer has the files of this transfer: run `brine cp` again".into()
            }
            _ => format!("the master cannot pass the files on: {error}"),
        })?;
        if let User::Minion(minion) = by
            && !(data.is_empty() && request.data.is_empty())
        {
            let end = request.offset + data.len().max(request.data.len()) as u64;
            self.offsets().entry(request.parcel.clone()).or_default().insert(minion.clone(), end);
        }
        Ok(data.into())
    }

    fn carry_out(&self, request: &UseParcel, user: User) -> io::Result<Vec<u8>> {
        let id =
            request.parcel.parse::<RequestId>().ok().filter(|id| !id.as_str().starts_with('.'));
        let dir =
            self.dir.join(id.ok_or_else(|| io::Error::other("this is no parcel's id"))?.as_str());
        let named = || {
            request
                .minion
                .parse::<MinionId>()
                .map(|id| dir.join(id.as_str()))
                .map_err(io::Error::other)
        };
        let (by, guest) = match user {
            User::Minion(minion) if !self.has_admitted(&request.parcel, minion) => {
                return Err(ErrorKind::NotFound.into());
            }
            User::Minion(minion) => (Some(minion), None),
            User::Client(caller) => (None, caller.guest_name()),
        };
        if guest.is_some_and(|guest| {
            dir.exists() && fs::read(dir.join(OWNER)).ok().as_deref() != Some(guest.as_bytes())
        }) {
            return Err(io::Error::other("this parcel is another user's"));
        }
        match (Action::try_from(request.action), by) {
            (Ok(Action::Read), Some(_)) => {
                return brine_files::read_piece(&File::open(dir.join(CLIENT))?, request.offset);
            }
            (Ok(Action::Read), None) => {
                return brine_files::read_piece(&File::open(named()?)?, request.offset);
            }
            (Ok(Action::Write), Some(_)) if dir.join(CLIENT).exists() => {
                return Err(io::Error::other("this parcel is only to be read"));
            }
            (Ok(Action::Write), _) => {
                self.write(&dir.join(by.map_or(CLIENT, MinionId::as_str)), request)?
            }
            (Ok(Action::Create), None) if self.ids().count() >= MAX_PARCELS => {
                return Err(io::Error::other(format!("{MAX_PARCELS} transfers are under way")));
            }
            (Ok(Action::Create), None) => [&self.dir, &dir]
                .into_iter()
                .try_for_each(|dir| files::create_private_dir(dir))
                .and_then(|()| {
                    files::write_private(&dir.join(OWNER), guest.unwrap_or_default().as_bytes())
                })
                .map_err(io::Error::other)?,
            (Ok(Action::Delete), None) if request.minion.is_empty() => self.delete(&request.parcel),
            (Ok(Action::Delete), None) => drop(fs::remove_file(named()?)),
            _ => return Err(io::Error::other("it does not know or allow this action")),
        }
        Ok(Vec::new())
    }

    fn write(&self, path: &Path, UseParcel { offset, data, .. }: &UseParcel) -> io::Result<()> {
        let file = files::private().open(path)?;
        if data.len() > PIECE || *offset > file.metadata()?.len() {
            return Err(io::Error::other("a piece is too large, or those before it are gone"));
        }
        if free_space(&self.dir).map_err(io::Error::other)? < LEAST_FREE {
            let _ = fs::remove_file(path);
            return Err(io::Error::other(format!(
                "the disk of {} is too full to hold them",
                self.dir.display()
            )));
        }
        if data.is_empty() {
            file.sync_all()?;
            return path
                .ancestors()
                .take(3)
                .try_for_each(files::sync_parent)
                .map_err(io::Error::other);
        }
        file.write_all_at(data, *offset)
    }

    /// How many bytes its minions have read or written.
    pub fn moved(&self, parcel: &str) -> u64 {
        self.offsets().get(parcel).map_or(0, |offsets| offsets.values().sum())
    }

    pub fn ids(&self) -> impl Iterator<Item = RequestId> + use<> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    /// The time since the client last wrote to it, or added or removed a stream.
    pub fn idle_for(&self, parcel: &RequestId) -> Duration {
        let dir = self.dir.join(parcel.as_str());
        let age = |path: PathBuf| fs::metadata(path).ok()?.modified().ok()?.elapsed().ok();
        [dir.join(CLIENT), dir].into_iter().filter_map(age).min().unwrap_or_default()
    }

    pub fn delete(&self, parcel: &str) {
        let _ = fs::remove_dir_all(self.dir.join(parcel));
        self.offsets().remove(parcel);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_may_use_only_the_parcels_that_it_has_made() {
        let dir = tempfile::tempdir().unwrap();
        let (parcels, root) = (Parcels::new(dir.path()), Caller::operator("alice"));
        let [alice, bob] = ["alice", "bob"].map(|name| Caller::guest(name.into(), Vec::new()));
        let works = |caller: &Caller, parcel: &str, action: Action| {
            let request =
                UseParcel { parcel: parcel.into(), action: action.into(), ..Default::default() };
            parcels.serve(&request, User::Client(caller)).is_ok()
        };
        assert!(
            works(&root, "of-root", Action::Create) && works(&alice, "of-alice", Action::Create)
        );
        for action in [Action::Write, Action::Create, Action::Delete] {
            assert!(!works(&alice, "of-root", action) && !works(&bob, "of-alice", action));
        }
        assert!(
            works(&alice, "of-alice", Action::Write) && works(&root, "of-alice", Action::Delete)
        );
    }
}
