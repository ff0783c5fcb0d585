//! Wakes the Follow requests that wait for a job, when the engine has committed a change to it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use brine_messages::Jid;
use tokio::sync::watch;

/// Has an entry only for the jobs that are being followed.
#[derive(Default)]
pub struct Followers(Mutex<HashMap<Jid, watch::Sender<()>>>);

/// One request's interest in a job. Dropping it ends that.
pub struct Follower<'a> {
    all: &'a Followers,
    jid: Jid,
    /// `None` only during the drop.
    changes: Option<watch::Receiver<()>>,
}

impl Followers {
    fn jobs(&self) -> MutexGuard<'_, HashMap<Jid, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call it before reading the job, so that a commit is either read or signalled.
    pub fn follow(&self, jid: Jid) -> Follower<'_> {
        let changes = self.jobs().entry(jid).or_default().subscribe();
        Follower { all: self, jid, changes: Some(changes) }
    }

    /// Call it after the commit that has changed these jobs.
    pub fn wake(&self, changed: impl Iterator<Item = Jid>) {
        let jobs = self.jobs();
        for followers in changed.filter_map(|jid| jobs.get(&jid)) {
            followers.send_replace(());
        }
    }

    pub fn count(&self) -> usize {
        self.jobs().values().map(watch::Sender::receiver_count).sum()
    }
}

impl Follower<'_> {
    /// Returns once the job has changed since the last return, or else since
    /// [`follow`](Followers::follow). Safe to cancel.
    pub async fn changed(&mut self) {
        if let Some(changes) = &mut self.changes {
            let _ = changes.changed().await;
        }
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        // Drop the receiver under the lock, so that if two followers end at once, one of them sees
        // that it is the last, and removes the job's entry.
        let mut jobs = self.all.jobs();
        self.changes = None;
        if jobs.get(&self.jid).is_some_and(watch::Sender::is_closed) {
            jobs.remove(&self.jid);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_change_before_the_wait_is_not_missed_and_the_last_follower_leaves_no_entry() {
        let followers = Followers::default();
        let [ours, other] = [1, 2].map(Jid::from_unix_micros);
        let [mut first, mut second] = [ours; 2].map(|jid| followers.follow(jid));
        followers.wake([other].into_iter());
        assert!(first.changed().now_or_never().is_none());

        followers.wake([ours].into_iter());
        assert!(first.changed().now_or_never().is_some());
        assert!(first.changed().now_or_never().is_none());
        drop(first);
        assert_eq!(followers.count(), 1);
        assert!(second.changed().now_or_never().is_some());
        drop(second);
        assert!(followers.jobs().is_empty());
    }
}
