//! Handles the clients' requests that change something.

use brine_ledger::records::{ApiTokenRecord, TokenRecord};
use brine_messages::duration::millis;
use brine_messages::limits::LONGEST;
use brine_messages::v1::error::Kind;
use brine_messages::v1::request::Body;
use brine_messages::v1::{self, reply};
use brine_messages::{Fingerprint, Jid, MinionId};
use brine_store::StoreArchive;
use brine_transport::tls::JoinToken;

use super::cycle::{Answer, Core};
use super::{RequestError, invalid, not_allowed};
use crate::access::Caller;

const MAX_KEY_CHANGES: usize = 1000;

impl Core {
    /// Decides a request. One that only reads comes back as a query, to be answered after the
    /// commit.
    pub(super) fn command(
        &mut self,
        caller: Caller,
        body: Body,
        prepared: super::Prepared,
    ) -> Result<Answer, RequestError> {
        let show = |jid: Jid| {
            Answer::Query(caller.clone(), Body::GetJob(v1::GetJob { job: jid.to_string() }))
        };
        match body {
            Body::Submit(submit) => self.submit(&caller, submit, prepared).map(show),
            Body::PreviewTarget(preview) => self
                .preview(&caller, preview, prepared)
                .map(reply::Body::Preview)
                .map(Answer::Ready),
            Body::CancelJob(cancel) => self.cancel(&caller, &cancel.jid).map(show),
            Body::DeleteJob(delete) => {
                let jid = self.delete_job(&caller, &delete.job)?.to_string();
                Ok(Answer::Ready(reply::Body::JobDeleted(v1::JobDeleted { jid })))
            }
            Body::ChangeKeys(change) => self.change_keys(&caller.name, change).map(Answer::Ready),
            Body::CreateToken(create) => self.create_token(create).map(Answer::Ready),
            Body::RevokeToken(revoke) => {
                let token: JoinToken = revoke.token.parse().map_err(invalid)?;
                self.require_store()?;
                self.keys.revoke_token(Fingerprint::of(&token.secret), self.now_ms);
                Ok(Answer::Ready(reply::Body::TokenRevoked(v1::TokenRevoked {})))
            }
            Body::CreateApiToken(create) => {
                check_duration("token's lifetime", create.lifetime_ms)?;
                self.require_store()?;
                let made =
                    self.api_tokens.create(create, &self.context.config, &caller.name, self.now_ms);
                let token = made.map_err(|(kind, message)| RequestError::Refused(kind, message))?;
                tracing::info!(name = token.name, user = &*caller.name, "made a token");
                Ok(Answer::Ready(reply::Body::ApiToken(token)))
            }
            Body::RevokeApiToken(v1::RevokeApiToken { name }) => {
                self.require_store()?;
                // The error does not repeat the name, which may be a secret given by mistake.
                let unknown = "no token has this name: `brine token list` shows the names";
                let ApiTokenRecord { token, hash } = (self.api_tokens.revoke(&name))
                    .ok_or_else(|| RequestError::Refused(Kind::NotFound, unknown.into()))?;
                if let Ok(hash) = hash.parse() {
                    self.keys.revocations.add_token(hash, self.now_ms, token.expires_at_ms);
                }
                tracing::info!(name, user = &*caller.name, "revoked a token");
                Ok(Answer::Ready(reply::Body::ApiToken(token)))
            }
            query @ Body::ReadBackup(_) if self.fault().is_none() => {
                self.ledger.set_backing_up(true);
                Ok(Answer::Query(caller, query))
            }
            query => Ok(Answer::Query(caller, query)),
        }
    }

    pub(super) fn require_store(&self) -> Result<(), RequestError> {
        self.fault()
            .map_or(Ok(()), |fault| Err(RequestError::Refused(Kind::Unavailable, fault.into())))
    }

    fn cancel(&mut self, caller: &Caller, jid: &str) -> Result<Jid, RequestError> {
        let (jid, user): (Jid, &str) = (jid.parse().map_err(invalid)?, &caller.name);
        let (spec, _) = self.job_for(caller, jid)?;
        if !caller.may_cancel_jobs_of(&spec.user) {
            return Err(not_allowed(format!("only {} or root may cancel job {jid}", spec.user)));
        }
        self.require_store()?;
        self.ledger.cancel(jid, user, &StoreArchive(&*self.store))?;
        tracing::info!(%jid, user, "asked to cancel");
        Ok(jid)
    }

    fn change_keys(
        &mut self,
        user: &str,
        v1::ChangeKeys { mut changes, expected_states }: v1::ChangeKeys,
    ) -> Result<reply::Body, RequestError> {
        if changes.len() > MAX_KEY_CHANGES {
            return Err(invalid(format!("one request may change {MAX_KEY_CHANGES} keys at most")));
        }
        self.require_store()?;
        let mut expected_states = expected_states.into_iter();
        changes.retain(|change| {
            let expected = expected_states.next().filter(|it| *it != v1::KeyState::Absent as i32);
            // An unknown state would read as 0, which deletes.
            let (Ok(id), Ok(state)) = (change.minion.parse(), v1::KeyState::try_from(change.state))
            else {
                return false;
            };
            let current = self.key_state(&id, &change.fingerprint);
            if expected.is_some_and(|expected| expected != current as i32) {
                // If someone else has already made the same change, report success, and leave their
                // name on the key.
                return current == state;
            }
            self.change_key(&id, &change.fingerprint, state, user)
        });
        self.context.keys_changed.send_replace(());
        Ok(reply::Body::KeysChanged(v1::KeysChanged { changes }))
    }

    fn key_state(&self, id: &MinionId, fingerprint: &str) -> v1::KeyState {
        match self.keys.get(id) {
            Some(record) if record.fingerprint == fingerprint => record.state(),
            Some(record) if record.denied_fingerprint == fingerprint => v1::KeyState::Denied,
            _ => v1::KeyState::Absent,
        }
    }

    /// Accepts, rejects or deletes a key. If that removes an accepted key, the minion's runs end
    /// and its data is dropped. Returns false if the id has no such key.
    pub(super) fn change_key(
        &mut self,
        id: &MinionId,
        fingerprint: &str,
        state: v1::KeyState,
        user: &str,
    ) -> bool {
        let accepted_key = |core: &Self| {
            let record = core.keys.get(id).filter(|_| core.keys.is_accepted(id));
            record.map(|record| record.fingerprint.clone())
        };
        let before = accepted_key(self);
        let changed = self.keys.change(id, fingerprint, state, user, self.now_ms);
        if before.is_some() && before != accepted_key(self) {
            self.ledger.key_removed(id);
            self.grains.0.forget(id);
            self.mine.forget(id);
        }
        if changed {
            tracing::info!(minion = %id, user, state = state.name(), "changed a key");
        }
        changed
    }

    fn create_token(&mut self, create: v1::CreateToken) -> Result<reply::Body, RequestError> {
        if create.uses == 0 {
            return Err(invalid("a token needs at least one use"));
        }
        let expires_at_ms = self.now_ms + check_duration("token's lifetime", create.lifetime_ms)?;
        self.require_store()?;
        let token = JoinToken::generate(self.context.key);
        let record =
            TokenRecord { expires_at_ms, uses_left: create.uses, created_at_ms: self.now_ms };
        let added = self.keys.add_token(Fingerprint::of(&token.secret), record, self.now_ms);
        added.map_err(|message| RequestError::Refused(Kind::Unavailable, message))?;
        Ok(reply::Body::Token(v1::Token { token: token.reveal(), expires_at_ms }))
    }
}

pub(super) fn check_duration(what: &str, length_ms: u64) -> Result<u64, RequestError> {
    let valid = (1..=millis(LONGEST)).contains(&length_ms);
    if valid {
        Ok(length_ms)
    } else {
        Err(invalid(format!("the {what} must be from 1 ms to 10 years")))
    }
}
