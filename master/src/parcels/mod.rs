//! The files of each `brine cp` while they pass through the master.
//!
//! A parcel has one stream that the client has written, for every minion to read, or else one that
//! each minion has written, for the client to read.

mod folder;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brine_messages::limits::PIECE;
use brine_messages::v1::UseParcel;
use brine_messages::v1::use_parcel::Action;
use brine_messages::{MinionId, RequestId};
use brine_store::ParcelStore;
use bytes::Bytes;

use crate::auth::access::Caller;
pub use folder::Folder;

/// The name of the client's stream. The other streams are named by a minion id, which never starts
/// with a dot.
const CLIENT: &str = ".client";
const MAX_PARCELS: usize = 1000;

#[derive(Clone, Copy)]
pub enum User<'a> {
    Client(&'a Caller),
    Minion(&'a MinionId),
}

pub struct Parcels {
    storage: Box<dyn ParcelStore>,
    /// For each parcel, the minions that may use it, and the offset that each has reached.
    offsets: Mutex<HashMap<String, HashMap<MinionId, u64>>>,
}

/// Words an error of [`Parcels::serve`] for the user.
pub fn explain(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => {
            "the master no longer has the files of this transfer: run `brine cp` again".into()
        }
        _ => format!("the master cannot pass the files on: {error}"),
    }
}

impl Parcels {
    pub fn new(storage: Box<dyn ParcelStore>) -> Self {
        Self { storage, offsets: Mutex::default() }
    }

    fn offsets(&self) -> MutexGuard<'_, HashMap<String, HashMap<MinionId, u64>>> {
        self.offsets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets a minion use the parcel. Call it once the minion is known to have a run in the parcel's
    /// job.
    pub fn admit(&self, parcel: &RequestId, minion: &MinionId) {
        self.offsets().entry(parcel.to_string()).or_default().entry(minion.clone()).or_default();
    }

    pub fn has_admitted(&self, parcel: &str, minion: &MinionId) -> bool {
        self.offsets().get(parcel).is_some_and(|offsets| offsets.contains_key(minion))
    }

    /// Carries out a request, and returns the bytes that it has read. It may block on the disk or
    /// the database.
    pub fn serve(&self, request: &UseParcel, by: User) -> io::Result<Bytes> {
        let data = self.carry_out(request, by)?;
        if let User::Minion(minion) = by
            && !(data.is_empty() && request.data.is_empty())
        {
            let end = request.offset + data.len().max(request.data.len()) as u64;
            self.offsets().entry(request.parcel.clone()).or_default().insert(minion.clone(), end);
        }
        Ok(data.into())
    }

    fn carry_out(&self, request: &UseParcel, user: User) -> io::Result<Vec<u8>> {
        let storage = &self.storage;
        let parcel = request.parcel.as_str();
        let offset = request.offset;
        if parcel.parse::<RequestId>().is_err() || parcel.starts_with('.') {
            return Err(io::Error::other("this is no parcel's id"));
        }
        let named = || request.minion.parse::<MinionId>().map_err(io::Error::other);
        let (by, guest) = match user {
            User::Minion(minion) if !self.has_admitted(parcel, minion) => {
                return Err(ErrorKind::NotFound.into());
            }
            User::Minion(minion) => (Some(minion), None),
            User::Client(caller) => (None, caller.guest_name()),
        };
        if let Some(guest) = guest
            && storage.owner(parcel)?.is_some_and(|owner| owner != guest)
        {
            return Err(io::Error::other("this parcel is another user's"));
        }
        match (Action::try_from(request.action), by) {
            (Ok(Action::Read), Some(_)) => return storage.read(parcel, CLIENT, offset),
            (Ok(Action::Read), None) => return storage.read(parcel, named()?.as_str(), offset),
            (Ok(Action::Write), Some(_)) if storage.length(parcel, CLIENT)?.is_some() => {
                return Err(io::Error::other("this parcel is only to be read"));
            }
            (Ok(Action::Write), _) => self.write(by.map_or(CLIENT, MinionId::as_str), request)?,
            (Ok(Action::Create), None) if storage.list()?.len() >= MAX_PARCELS => {
                return Err(io::Error::other(format!("{MAX_PARCELS} transfers are under way")));
            }
            (Ok(Action::Create), None) => storage.create(parcel, guest.unwrap_or_default())?,
            (Ok(Action::Delete), None) if request.minion.is_empty() => self.delete(parcel)?,
            (Ok(Action::Delete), None) => storage.delete(parcel, Some(named()?.as_str()))?,
            _ => return Err(io::Error::other("it does not know or allow this action")),
        }
        Ok(Vec::new())
    }

    fn write(&self, stream: &str, request: &UseParcel) -> io::Result<()> {
        let UseParcel { parcel, offset, data, .. } = request;
        let length = self.storage.length(parcel, stream)?;
        if length.is_none() {
            self.storage.owner(parcel)?.ok_or(ErrorKind::NotFound)?;
        }
        if data.len() > PIECE || *offset > length.unwrap_or(0) {
            return Err(io::Error::other("a piece is too large, or those before it are gone"));
        }
        self.storage.write(parcel, stream, *offset, data)
    }

    /// How many bytes the minions of this master have read or written.
    pub fn moved(&self, parcel: &str) -> u64 {
        self.offsets().get(parcel).map_or(0, |offsets| offsets.values().sum())
    }

    /// The parcels that have been idle for longer than `longest`. It also forgets the offsets of
    /// parcels that are gone.
    pub fn idle(&self, longest: Duration) -> Vec<RequestId> {
        let Ok(all) = self.storage.list() else { return Vec::new() };
        self.offsets().retain(|parcel, _| all.iter().any(|(id, _)| id == parcel));
        let idle = all.iter().filter(|(_, idle)| *idle > longest);
        idle.filter_map(|(id, _)| id.parse().ok()).collect()
    }

    pub fn delete(&self, parcel: &str) -> io::Result<()> {
        self.offsets().remove(parcel);
        self.storage.delete(parcel, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_may_use_only_the_parcels_that_it_has_made() {
        let dir = tempfile::tempdir().unwrap();
        let parcels = Parcels::new(Box::new(Folder::of(dir.path())));
        let root = Caller::operator("alice");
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
