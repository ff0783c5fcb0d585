//! The part of the store that the engine keeps in memory, and changes in each cycle.

use brine_ledger::keys::Keys;
use brine_ledger::records::{Changes, MasterId, Snapshot};
use brine_ledger::revocations::Revocations;
use brine_ledger::{Effect, Ledger, Notice, PendingCommit, Settings};
use brine_messages::duration::millis;
use brine_messages::{MinionId, v1};

use super::context::Context;
use super::event_log::{EventLog, SequencedEffect};
use crate::auth::api_tokens::ApiTokens;
use crate::channels::input::Memory;
use crate::minions::data::MinionData;
use crate::minions::matching::FleetSnapshot;

/// Between a cycle's first decision and its commit, this is ahead of the store. If that commit
/// fails it must be dropped, and loaded again.
pub struct State {
    pub ledger: Ledger,
    pub keys: Keys,
    pub api_tokens: ApiTokens,
    pub data: MinionData,
    pub events: EventLog,
    /// The Unix time at the start of the current cycle.
    pub now_ms: u64,
}

impl State {
    /// `master` is this master's id, if the store is shared.
    pub fn new(context: &Context, mut snapshot: Snapshot, master: Option<MasterId>) -> Self {
        let config = &context.config;
        let settings = Settings {
            lost_after_ms: millis(config.lost_after),
            max_runs: config.max_runs,
            max_loaded_bytes: config.keep_jobs_bytes,
            receipt_key: context.receipt_key,
            term_id: context.platform.random(),
        };
        let now = context.platform.wall_micros();
        let mut ledger = match master {
            Some(me) => Ledger::join(settings, &mut snapshot, (me, context.name.clone()), now),
            None => Ledger::new(settings, &mut snapshot, now),
        };
        let unlinked_at_ms = master.is_none().then_some(snapshot.meta.written_at_ms);
        let mut keys =
            Keys::new(config.auto_accept, snapshot.keys, snapshot.tokens, unlinked_at_ms);
        keys.revocations = Revocations::new(snapshot.revocations);
        for (id, record) in keys.after(None) {
            if record.last_seen_at_ms.is_some() {
                ledger.remember(id, record.last_seen_at_ms);
            }
        }
        Self {
            ledger,
            keys,
            api_tokens: ApiTokens::new(snapshot.api_tokens),
            data: MinionData::new(snapshot.minion_data),
            events: EventLog::after(snapshot.meta.last_event),
            now_ms: 0,
        }
    }

    /// Call it only when all of the state is committed.
    pub fn memory(&self) -> Memory<'_> {
        Memory {
            keys: &self.keys,
            ledger: &self.ledger,
            data: &self.data,
            last_event: self.events.head(),
            now_ms: self.now_ms,
        }
    }

    /// A copy of what other threads need to match targets and read the mine.
    pub fn fleet_snapshot(&self) -> FleetSnapshot {
        FleetSnapshot {
            accepted: self.keys.accepted().cloned().collect(),
            data: self.data.snapshot(),
        }
    }

    /// Gives the HTTP server the current API tokens. Call it only when they are committed.
    pub fn publish_api_tokens(&self, context: &Context) {
        context.token_index.send_replace(self.api_tokens.token_index(&context.config));
    }

    /// Applies another master's commit to everything but the ledger, which takes the whole feed at
    /// once.
    pub fn apply_remote(&mut self, changes: &Changes, context: &Context) {
        if self.keys.apply_remote(changes) {
            context.keys_changed.send_replace(());
        }
        if !changes.api_tokens.is_empty() {
            self.api_tokens.apply_remote(&changes.api_tokens);
            self.publish_api_tokens(context);
        }
        self.data.apply_remote(&changes.minion_data);
        if let Some(meta) = changes.meta {
            self.events = EventLog::after(meta.last_event);
        }
    }

    /// Accepts, rejects or deletes a key. If that removes an accepted key, the minion's runs end
    /// and its data is dropped. Returns false if the id has no such key.
    pub fn change_key(
        &mut self,
        id: &MinionId,
        fingerprint: &str,
        state: v1::KeyState,
        user: &str,
    ) -> bool {
        let accepted_key = |keys: &Keys| {
            let record = keys.get(id).filter(|_| keys.is_accepted(id));
            record.map(|record| record.fingerprint.clone())
        };
        let before = accepted_key(&self.keys);
        let changed = self.keys.change(id, fingerprint, state, user, self.now_ms);
        if before.is_some() && before != accepted_key(&self.keys) {
            self.ledger.key_removed(id);
            self.data.forget(id);
        }
        if changed {
            tracing::info!(minion = %id, user, state = state.name(), "changed a key");
        }
        changed
    }

    /// Adds all other writes since the last call to the ledger's, and an event for each effect that
    /// has one.
    pub fn complete(&mut self, commit: PendingCommit) -> (Changes, Vec<SequencedEffect>) {
        let PendingCommit { mut changes, effects } = commit;
        self.update_presence(&effects);
        for change in self.keys.take_changes(&mut changes) {
            tracing::info!(minion = %change.minion, fingerprint = %change.fingerprint, "key {}", change.state().name());
            self.events.add(v1::event::Body::Key(change));
        }
        changes.api_tokens = self.api_tokens.take_changes();
        changes.minion_data = self.data.take_changes();
        let effects = self.events.add_effects(effects, &self.keys, self.now_ms);
        changes.events = self.events.take_pages(self.now_ms);
        (changes, effects)
    }

    /// Updates the key record of each minion that came up or went down.
    fn update_presence(&mut self, effects: &[Effect]) {
        for effect in effects {
            if let Effect::Announce(Notice::Up(id) | Notice::Down(id, _)) = effect {
                self.keys.update(id, |record| {
                    record.last_seen_at_ms = self.ledger.last_seen(id);
                    record.linked = self.ledger.is_up(id);
                });
            }
        }
    }
}
