//! The requests that change something.

use brine_proto::duration::millis;
use brine_proto::limits::{self, LONGEST, MIB};
use brine_proto::tls::{Fingerprint, JoinToken};
use brine_proto::v1::error::Kind;
use brine_proto::v1::request::Body;
use brine_proto::v1::submit::Limit;
use brine_proto::v1::{self, reply};
use brine_proto::{Jid, MinionId, RequestId};
use brine_sls::arguments;
use brine_sls::target::Target;
use prost::Message;

use super::turn::{Answer, Core};
use super::{Failure, invalid, no_job};
use crate::store::{JobSpec, TokenRecord};

const MAX_KEY_CHANGES: usize = 1000;

impl Core {
    /// A request that changes nothing comes back as a query, to be answered after the commit.
    pub(super) fn command(&mut self, user: &str, body: Body) -> Result<Answer, Failure> {
        let show = |jid: Jid| Answer::Query(Body::GetJob(v1::GetJob { job: jid.to_string() }));
        match body {
            Body::Submit(submit) => self.submit(user, submit).map(show),
            Body::CancelJob(cancel) => self.cancel(user, &cancel.jid).map(show),
            Body::ChangeKeys(change) => self.change_keys(user, change.changes).map(Answer::Ready),
            Body::CreateToken(create) => self.create_token(create).map(Answer::Ready),
            Body::RevokeToken(revoke) => {
                let token: JoinToken = revoke.token.parse().map_err(invalid)?;
                self.require_store()?;
                self.keys.revoke_token(Fingerprint::of(&token.secret));
                Ok(Answer::Ready(reply::Body::TokenRevoked(v1::TokenRevoked {})))
            }
            query => Ok(Answer::Query(query)),
        }
    }

    fn require_store(&self) -> Result<(), Failure> {
        self.fault().map_or(Ok(()), |fault| Err(Failure::Refused(Kind::Unavailable, fault.into())))
    }

    fn submit(&mut self, user: &str, submit: v1::Submit) -> Result<Jid, Failure> {
        let request_id: RequestId = submit.request_id.parse().map_err(invalid)?;
        let (call, target) = (submit.call.unwrap_or_default(), submit.target.unwrap_or_default());
        if let Some(jid) = self.ledger.jid_of(&request_id, &*self.store)? {
            return match self.store.job(jid)? {
                Some((spec, _)) if (&spec.call, &spec.target) != (&call, &target) => {
                    Err(invalid(format!(
                        "the request id {request_id} belongs to another job, {jid}: use a new id"
                    )))
                }
                _ => Ok(jid),
            };
        }
        check_call(&call)?;
        let config = &self.context.config;
        let timeout = arguments::timeout(&call).map(millis);
        let deadline_ms = match submit.limit {
            Some(Limit::DeadlineMs(deadline)) => {
                Some(check_duration("deadline", deadline)?.min(timeout.unwrap_or(u64::MAX)))
            }
            Some(Limit::NoDeadline(true)) => timeout,
            _ => timeout.or(config.job_deadline.map(millis)),
        };
        let delivery_wait_ms = check_duration(
            "delivery wait",
            submit.delivery_wait_ms.unwrap_or(millis(limits::DELIVERY_WAIT)),
        )?;
        let (minions, unknown) = self.resolve(&target)?;

        self.require_store()?;
        let function = call.function.clone();
        let spec = JobSpec {
            request_id: submit.request_id,
            call,
            target,
            user: user.into(),
            submitted_at_ms: 0,
            delivery_wait_ms,
            deadline_ms,
            max_output: config.max_output,
        };
        let jid = self.ledger.submit(spec, &minions, &unknown);
        tracing::info!(%jid, function, user, minions = minions.len(), "new job");
        Ok(jid)
    }

    /// The minions that match, and the ids that a list names in vain.
    fn resolve(&self, target: &v1::Target) -> Result<(Vec<MinionId>, Vec<MinionId>), Failure> {
        if target.expression.len() > limits::CALL {
            return Err(invalid("a target may hold 1 MiB at most: use a glob"));
        }
        let (minions, unknown): (Vec<_>, Vec<_>) = match Target::parse(target).map_err(invalid)? {
            Target::List(ids) => ids.into_iter().partition(|id| self.keys.is_accepted(id)),
            glob => {
                let accepted = self
                    .keys
                    .after(None)
                    .filter(|(_, record)| record.state() == v1::KeyState::Accepted);
                (
                    accepted.map(|(id, _)| id).filter(|id| glob.matches(id)).cloned().collect(),
                    Vec::new(),
                )
            }
        };
        if minions.is_empty() {
            let message =
                "No minions matched the target. No command was sent, no jid was assigned.";
            let is_list_as_glob =
                target.kind() == v1::target::Kind::Glob && target.expression.contains(',');
            let hint = if is_list_as_glob { " For a list of ids, add -L." } else { "" };
            return Err(Failure::Refused(Kind::NoMatch, format!("{message}{hint}")));
        }
        Ok((minions, unknown))
    }

    fn cancel(&mut self, user: &str, jid: &str) -> Result<Jid, Failure> {
        let jid: Jid = jid.parse().map_err(invalid)?;
        self.require_store()?;
        if !self.ledger.cancel(jid, user, &*self.store)? {
            return Err(no_job(jid));
        }
        tracing::info!(%jid, user, "asked to cancel");
        Ok(jid)
    }

    fn change_keys(
        &mut self,
        user: &str,
        mut changes: Vec<v1::KeyChange>,
    ) -> Result<reply::Body, Failure> {
        if changes.len() > MAX_KEY_CHANGES {
            return Err(invalid(format!("one request may change {MAX_KEY_CHANGES} keys at most")));
        }
        self.require_store()?;
        changes.retain(|change| {
            // An unknown state would read as 0, which deletes.
            let (Ok(id), Ok(state)) = (change.minion.parse(), v1::KeyState::try_from(change.state))
            else {
                return false;
            };
            let accepted_key = |core: &Self| {
                core.keys
                    .get(&id)
                    .filter(|_| core.keys.is_accepted(&id))
                    .map(|record| record.fingerprint.clone())
            };
            let before = accepted_key(self);
            let changed = self.keys.change(&id, &change.fingerprint, state);
            if before.is_some() && before != accepted_key(self) {
                self.ledger.key_removed(&id);
            }
            if changed {
                tracing::info!(minion = %id, user, state = state.name(), "changed a key");
            }
            changed
        });
        self.context.keys_changed.send_replace(());
        Ok(reply::Body::KeysChanged(v1::KeysChanged { changes }))
    }

    fn create_token(&mut self, create: v1::CreateToken) -> Result<reply::Body, Failure> {
        if create.uses == 0 {
            return Err(invalid("a token needs at least one use"));
        }
        let expires_at_ms = self.now_ms + check_duration("token's lifetime", create.lifetime_ms)?;
        self.require_store()?;
        let token = JoinToken::generate(self.context.key);
        let record = TokenRecord { expires_at_ms, uses_left: create.uses };
        let added = self.keys.add_token(Fingerprint::of(&token.secret), record, self.now_ms);
        added.map_err(|message| Failure::Refused(Kind::Unavailable, message))?;
        Ok(reply::Body::Token(v1::Token { token: token.reveal(), expires_at_ms }))
    }
}

fn check_duration(what: &str, length_ms: u64) -> Result<u64, Failure> {
    let valid = (1..=millis(LONGEST)).contains(&length_ms);
    if valid {
        Ok(length_ms)
    } else {
        Err(invalid(format!("the {what} must be from 1 ms to 10 years")))
    }
}

fn check_call(call: &v1::Call) -> Result<(), Failure> {
    let name = &call.function;
    if !(1..=128).contains(&name.len())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    {
        let shown: String = name.chars().take(80).collect();
        return Err(invalid(format!(
            "{shown:?} is not a function's name: to run a command, put cmd.run before it"
        )));
    }
    if call.encoded_len() > limits::CALL {
        return Err(invalid(format!(
            "a job's arguments may hold {} MiB at most",
            limits::CALL / MIB
        )));
    }
    let mut values =
        call.args.iter().chain(call.kwargs.iter().filter_map(|entry| entry.value.as_ref()));
    if values.any(|value| value.nesting() > limits::NESTING) {
        return Err(invalid(format!("an argument may be nested {} deep at most", limits::NESTING)));
    }
    Ok(())
}
