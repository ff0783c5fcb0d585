//! A job's secret arguments and unmasked results: how they are stored, and who gets them.
//!
//! The store and the ledger hold them only encrypted, so code that reads a job shows no secret
//! unless it goes through this module.

use std::sync::Arc;

use brine_ledger::records::JobSpec;
use brine_messages::sealing::Key;
use brine_messages::v1::{self, Call, FromMaster, from_master};
use brine_messages::{Jid, MinionId, functions};
use brine_sls::secrets::calls::{self, Signatures};
use brine_sls::secrets::{OMITTED, mask};

use super::access::Caller;
use crate::request_error::{RequestError, invalid, not_allowed};

const OTHER_KEY: &str = "its secret arguments were encrypted with a key that this master does not \
    have, as after a restore: submit the job anew, with their values.";

/// The last Offer that was decrypted, as it is in the ledger and as it is sent. It saves decrypting
/// the Offer again for each of the job's minions.
pub type LastOffer = Option<(Arc<FromMaster>, Arc<FromMaster>)>;

/// Encrypts and decrypts the secrets in jobs, with keys derived from the master's secrets key.
pub struct Secrets {
    pub key: Key,
    pub signatures: &'static dyn Signatures,
}

impl Secrets {
    /// The call, with `…` for each secret.
    pub fn without_secrets(&self, call: &Call) -> Call {
        calls::without_secrets(call, self.signatures)
    }

    /// Whether a stored call has secret arguments, sealed or not. Version 0.1.0 stored them in
    /// clear.
    fn has_secrets(&self, stored: &Call) -> bool {
        self.without_secrets(stored) != *stored
    }

    /// Refuses a call that was copied from a job's record, which would run with `…` for its
    /// secrets.
    pub fn require_real_values(&self, call: &Call) -> Result<(), RequestError> {
        if calls::has_omission(call, self.signatures) || !call.sealed.is_empty() {
            return Err(invalid(format!(
                "`{OMITTED}` stands for a secret that a job's record leaves out: give its value, or \
                 retry that job"
            )));
        }
        Ok(())
    }

    fn arguments_key(&self) -> Key {
        self.key.derive("arguments")
    }

    /// The key with which the minion encrypts a run's unmasked result before it spools that.
    pub fn run_key(&self, jid: &str, minion: &str) -> Key {
        self.key.derive(&format!("result {minion} {jid}"))
    }

    /// The call as it is stored: with its secret arguments blanked, and an encrypted copy of the
    /// whole.
    pub fn seal_call(&self, call: Call) -> Call {
        match self.without_secrets(&call) {
            shown if shown == call => call,
            shown => Call { sealed: self.arguments_key().seal(&call), ..shown },
        }
    }

    fn open_call(&self, stored: &Call) -> Option<Call> {
        match stored.sealed.is_empty() {
            true => Some(stored.clone()),
            false => self.arguments_key().open(&stored.sealed),
        }
    }

    /// The call of a job that is to be retried, with its secret arguments.
    pub fn call_with_secrets(
        &self,
        caller: &Caller,
        jid: Jid,
        spec: &JobSpec,
    ) -> Result<Call, RequestError> {
        if self.has_secrets(&spec.call) && !caller.may_use_secrets_of(&spec.user) {
            return Err(not_allowed(format!(
                "job {jid} has secret arguments, so only {} or full access may retry it",
                spec.user
            )));
        }
        let unreadable = || invalid(format!("job {jid} cannot be retried: {OTHER_KEY}"));
        self.open_call(&spec.call).ok_or_else(unreadable)
    }

    /// Whether a Submit with a known request id has the same call as that job. Secrets are compared
    /// only for a caller who may use them, so that nobody else can test a guess.
    pub fn is_same_call(&self, caller: &Caller, spec: &JobSpec, call: &Call) -> bool {
        (!self.has_secrets(&spec.call) || caller.may_use_secrets_of(&spec.user))
            && match self.open_call(&spec.call) {
                Some(real) => real == *call,
                None => self.without_secrets(&spec.call) == self.without_secrets(call),
            }
    }

    /// Decrypts the secret arguments in an Offer that is about to be sent. Any other message is
    /// returned as it is.
    pub fn with_secrets(&self, message: Arc<FromMaster>, last: &mut LastOffer) -> Arc<FromMaster> {
        let Some(from_master::Body::Offer(offer)) = &message.body else { return message };
        let Some(stored) = offer.call.as_ref().filter(|call| !call.sealed.is_empty()) else {
            return message;
        };
        if let Some((_, opened)) = last.as_ref().filter(|(same, _)| Arc::ptr_eq(same, &message)) {
            return opened.clone();
        }
        let (call, module) = match self.open_call(stored) {
            Some(call) => (call, offer.module.clone()),
            // The key is gone. No minion has a function of this name, so each rejects the run with
            // this reason.
            None => (
                Call { function: format!("{} {OMITTED}", stored.function), ..Call::default() },
                Some(v1::Module { unavailable_reason: OTHER_KEY.into(), ..Default::default() }),
            ),
        };
        let offer = v1::Offer { call: Some(call), module, ..offer.clone() };
        let opened = Arc::new(FromMaster { body: Some(from_master::Body::Offer(offer)) });
        *last = Some((message, opened.clone()));
        opened
    }

    /// Sets an outcome's value to what `reader` may see: unmasked or masked. `reader` is `None` for
    /// an event, which is always masked.
    pub fn show_value(
        &self,
        reader: Option<&Caller>,
        spec: &JobSpec,
        run: (Jid, &MinionId),
        outcome: &mut v1::Outcome,
    ) {
        let sealed = std::mem::take(&mut outcome.sealed_value);
        let may_see = reader.is_some_and(|reader| reader.may_use_secrets_of(&spec.user));
        if may_see && !sealed.is_empty() {
            let value = self.run_key(run.0.as_str(), run.1.as_str()).open::<v1::Value>(&sealed);
            outcome.value = value.filter(brine_ledger::is_valid_value).or(outcome.value.take());
        } else if !may_see && functions::returns_pillar(&spec.call.function) {
            // A minion of version 0.1.0 masks nothing, and the store may still have its results.
            outcome.value = outcome.value.take().map(|value| mask(value.into_json()).into());
        }
    }
}
