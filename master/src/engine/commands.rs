//! Handles the clients' requests that reach the engine: those that change something, and a few that
//! need only what it has in memory.

use brine_ledger::records::{ApiTokenRecord, TokenRecord};
use brine_messages::v1::error::Kind;
use brine_messages::v1::request::Body;
use brine_messages::v1::{self, reply};
use brine_messages::{Fingerprint, Jid, MinionId};
use brine_store::StoreArchive;
use brine_transport::tls::JoinToken;

use super::context::Context;
use super::health::StoreHealth;
use super::state::State;
use super::submissions::Submitter;
use crate::auth::access::Caller;
use crate::channels::input::Prepared;
use crate::query::jobs::JobReader;
use crate::request_error::{RequestError, check_duration, invalid, not_allowed};

const MAX_KEY_CHANGES: usize = 1000;

/// A reply that waits for the commit.
#[allow(clippy::large_enum_variant)]
pub enum Answer {
    Ready(reply::Body),
    /// The job as the commit leaves it.
    Job(Caller, Jid),
}

/// What a client's command may use. It changes only `state`, which the cycle then commits.
pub struct Commands<'a> {
    pub context: &'a Context,
    pub state: &'a mut State,
    pub jobs: JobReader<'a>,
    pub health: &'a StoreHealth,
}

impl Commands<'_> {
    pub fn decide(
        &mut self,
        caller: Caller,
        body: Body,
        prepared: Prepared,
    ) -> Result<Answer, RequestError> {
        let show = |jid| Answer::Job(caller.clone(), jid);
        match body {
            Body::Submit(submit) => {
                Submitter::new(&self.context.config, self.state, self.jobs, self.health)
                    .submit(&caller, submit, prepared)
                    .map(show)
            }
            Body::CancelJob(cancel) => self.cancel(&caller, &cancel.jid).map(show),
            Body::ChangeKeys(change) => self.change_keys(&caller.name, change).map(Answer::Ready),
            Body::CreateToken(create) => self.create_token(create).map(Answer::Ready),
            Body::RevokeToken(revoke) => {
                let token: JoinToken = revoke.token.parse().map_err(invalid)?;
                self.health.require_writable()?;
                self.state.keys.revoke_token(Fingerprint::of(&token.secret), self.state.now_ms);
                Ok(Answer::Ready(reply::Body::TokenRevoked(v1::TokenRevoked {})))
            }
            Body::CreateApiToken(create) => {
                check_duration("token's lifetime", create.lifetime_ms)?;
                self.health.require_writable()?;
                let token = self.state.api_tokens.create(
                    create,
                    &self.context.config,
                    &caller.name,
                    self.state.now_ms,
                )?;
                tracing::info!(name = token.name, user = &*caller.name, "made a token");
                Ok(Answer::Ready(reply::Body::ApiToken(token)))
            }
            Body::RevokeApiToken(v1::RevokeApiToken { name }) => {
                self.health.require_writable()?;
                // The error does not repeat the name, which may be a secret given by mistake.
                let unknown = "no token has this name: `brine token list` shows the names";
                let ApiTokenRecord { token, hash } = (self.state.api_tokens.revoke(&name))
                    .ok_or_else(|| RequestError::Refused(Kind::NotFound, unknown.into()))?;
                if let Ok(hash) = hash.parse() {
                    self.state.keys.revocations.add_token(
                        hash,
                        self.state.now_ms,
                        token.expires_at_ms,
                    );
                }
                tracing::info!(name, user = &*caller.name, "revoked a token");
                Ok(Answer::Ready(reply::Body::ApiToken(token)))
            }
            Body::ListApiTokens(_) => {
                let tokens = self.state.api_tokens.list();
                Ok(Answer::Ready(reply::Body::ApiTokens(v1::ApiTokens { tokens })))
            }
            Body::GetInfo(_) => Ok(Answer::Ready(reply::Body::Info(self.context.info.clone()))),
            _ => Err(invalid("this is not a command")),
        }
    }

    fn cancel(&mut self, caller: &Caller, jid: &str) -> Result<Jid, RequestError> {
        let jid: Jid = jid.parse().map_err(invalid)?;
        let user = &*caller.name;
        let (spec, _) = self.jobs.job_for(caller, jid)?;
        if !caller.may_cancel_jobs_of(&spec.user) {
            return Err(not_allowed(format!("only {} or root may cancel job {jid}", spec.user)));
        }
        self.health.require_writable()?;
        self.state.ledger.cancel(jid, user, &StoreArchive(self.jobs.store))?;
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
        self.health.require_writable()?;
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
            self.state.change_key(&id, &change.fingerprint, state, user)
        });
        self.context.keys_changed.send_replace(());
        Ok(reply::Body::KeysChanged(v1::KeysChanged { changes }))
    }

    fn key_state(&self, id: &MinionId, fingerprint: &str) -> v1::KeyState {
        match self.state.keys.get(id) {
            Some(record) if record.fingerprint == fingerprint => record.state(),
            Some(record) if record.denied_fingerprint == fingerprint => v1::KeyState::Denied,
            _ => v1::KeyState::Absent,
        }
    }

    fn create_token(&mut self, create: v1::CreateToken) -> Result<reply::Body, RequestError> {
        if create.uses == 0 {
            return Err(invalid("a token needs at least one use"));
        }
        let expires_at_ms =
            self.state.now_ms + check_duration("token's lifetime", create.lifetime_ms)?;
        self.health.require_writable()?;
        let token = JoinToken::generate(self.context.key);
        let record =
            TokenRecord { expires_at_ms, uses_left: create.uses, created_at_ms: self.state.now_ms };
        let added =
            self.state.keys.add_token(Fingerprint::of(&token.secret), record, self.state.now_ms);
        added.map_err(|message| RequestError::Refused(Kind::Unavailable, message))?;
        Ok(reply::Body::Token(v1::Token { token: token.reveal(), expires_at_ms }))
    }
}
