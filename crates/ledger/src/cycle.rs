//! The order of one cycle of the commit loop: catch up, decide, commit, and only then act.
//!
//! The protocol's safety rests on this order, so it is written once, in [`run`]. The master's
//! engine and the simulation each supply the [`Steps`] that touch a clock, a store or a link. So
//! the order that the simulation tests is the order that the master runs.

use crate::records::{ChangeFeed, Changes};
use crate::{Effect, Ledger, PendingCommit};

/// A master in the middle of a cycle. [`run`] calls the steps from `lock` to `carry_out` once each,
/// in the order in which they are declared.
///
/// The value must own the ledger and the links, so that a failed cycle leaves neither behind.
pub trait Steps: Sized {
    type Error;
    /// An [`Effect`], with whatever [`complete`](Self::complete) attaches to it.
    type Effect: From<Effect>;

    /// On a shared store, takes the write lock, and returns what the other masters have committed
    /// (rule 15). On any other store the feed is empty.
    fn lock(&mut self) -> Result<ChangeFeed, Self::Error>;

    /// Calls [`Ledger::advance`] with the time that has passed since the last cycle.
    fn advance_clock(&mut self);

    /// Applies the other masters' commits to whatever is kept beside the ledger.
    fn apply_remote(&mut self, feed: ChangeFeed);

    /// In the first cycle after loading, checks the store against the receipts that the master has
    /// kept outside it (rule 17).
    fn check_own_receipts(&mut self);

    /// Applies the queued inputs to the state in memory. It must send nothing that depends on them.
    fn decide(&mut self) -> Result<(), Self::Error>;

    /// Adds the writes that are not the ledger's own, such as keys and events.
    fn complete(&mut self, commit: PendingCommit) -> (Changes, Vec<Self::Effect>);

    /// Returns once the changes are durable, and releases the write lock.
    fn write(&mut self, changes: &mut Changes) -> Result<(), Self::Error>;

    /// Keeps the commit's receipt outside the store (rule 17).
    fn record_receipt(&mut self, changes: &Changes);

    /// Sends the messages, events and replies that have waited for the commit (rule 11).
    fn carry_out(&mut self, changes: &Changes, effects: Vec<Self::Effect>);

    /// Called in place of the remaining steps when one has failed. It drops the ledger, which is
    /// now ahead of the store, and closes every link. The master must then load the store again.
    fn abandon(self, error: &Self::Error);

    /// The ledger, which [`run`] calls between the steps.
    fn ledger(&mut self) -> &mut Ledger;
}

/// Runs one cycle. It gives the master back only if the cycle has been committed.
pub fn run<M: Steps>(mut master: M) -> Result<M, M::Error> {
    match decide_and_commit(&mut master) {
        Ok((changes, effects)) => {
            master.record_receipt(&changes);
            master.carry_out(&changes, effects);
            Ok(master)
        }
        Err(error) => {
            master.abandon(&error);
            Err(error)
        }
    }
}

fn decide_and_commit<M: Steps>(master: &mut M) -> Result<(Changes, Vec<M::Effect>), M::Error> {
    let feed = master.lock()?;
    // Read the clock after taking the lock: the other masters' commits already include the time
    // that this master has waited.
    master.advance_clock();
    master.ledger().catch_up(&feed);
    master.apply_remote(feed);
    master.check_own_receipts();

    master.decide()?;
    master.ledger().expire();

    let commit = master.ledger().take_commit();
    let (mut changes, mut effects) = master.complete(commit);
    // A commit gets a number only if it changes more than the clock, which is known only after
    // `complete`. The commit's receipts go out before its other effects, so that a minion has the
    // receipt before it acts on the commit.
    let receipts = master.ledger().number_commit(&mut changes);
    effects.splice(..0, receipts.into_iter().map(M::Effect::from));
    master.write(&mut changes)?;
    Ok((changes, effects))
}
