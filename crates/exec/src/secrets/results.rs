//! Blanks the results of states, and a worker's outcome. Their structure stays.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use brine_messages::limits::RETURN_VALUE;
use brine_messages::sealing;
use brine_messages::states::Key;
use brine_messages::v1::{Outcome, Status, Value, worker_request, worker_response};
use brine_sls::secrets::{MASK, mask};
use prost::Message;
use serde_json::{Map, Value as Json};

use super::{Known, Reader, blank, known};
use crate::Executor;
use crate::context::MasterAccess;
use crate::master::client::{MasterClient, unexpected};

/// Programs read these keys of a command's changes, even if someone's password is `stdout`.
const FIXED_KEYS: [&str; 5] = ["stdout", "stderr", "retcode", "before", "newfile"];

static IS_UNMASKED: AtomicBool = AtomicBool::new(false);

/// Numbers the texts that blanking has made alike.
#[derive(Default)]
struct Distinct {
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl Distinct {
    /// `with_suffix` makes a candidate.
    fn choose(&mut self, with_suffix: impl Fn(&str) -> String) -> String {
        let mut text = with_suffix("");
        while !self.taken.insert(text.clone()) {
            let number = self.repeats.entry(with_suffix("")).or_insert(1);
            *number += 1;
            text = with_suffix(&format!(" ({number})"));
        }
        text
    }
}

impl Known {
    fn blank_data(&self, data: Json, reader: Reader) -> Json {
        match data {
            _ if self.is_empty() => data,
            Json::String(text) => self.blank(&text, reader).into(),
            Json::Number(number)
                if !self.find(number.to_string().as_bytes(), reader).is_empty() =>
            {
                MASK.into()
            }
            Json::Array(items) => items.into_iter().map(|it| self.blank_data(it, reader)).collect(),
            Json::Object(entries) => self.blank_map(entries, reader).into(),
            other => other,
        }
    }

    fn blank_map(&self, mut entries: Map<String, Json>, reader: Reader) -> Map<String, Json> {
        // What a secret replaces is a former secret, which this run does not know.
        for (old, new) in [("old", "new"), ("before", "after")] {
            let new = entries.get(new).and_then(Json::as_str).unwrap_or_default();
            if self.secret.find(new.as_bytes()).next().is_some()
                && let Some(old) = entries.get_mut(old)
            {
                *old = mask(old.take());
            }
        }
        let mut keys = Distinct::default();
        let entry = |(key, value): (String, Json)| {
            let key = if FIXED_KEYS.contains(&&*key) { key } else { self.blank(&key, reader) };
            (keys.choose(|suffix| format!("{key}{suffix}")), self.blank_data(value, reader))
        };
        entries.into_iter().map(entry).collect()
    }
}

pub fn blank_data(data: Json) -> Json {
    known().blank_data(data, Reader::Anyone)
}

/// A state's key without secrets. It is the same each time, and no other state's.
pub fn shown_state_key(key: &str) -> String {
    static SHOWN: LazyLock<Mutex<(HashMap<String, String>, Distinct)>> =
        LazyLock::new(Mutex::default);
    let (shown, keys) = &mut *SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let choose = || {
        let parts = Key::parse(key);
        let id = blank(parts.id);
        let name = blank(parts.name);
        keys.choose(|suffix| Key { id: &id, name: &format!("{name}{suffix}"), ..parts }.text())
    };
    shown.entry(key.into()).or_insert_with(choose).clone()
}

pub fn blank_state_result(result: &mut Json) {
    let known = known();
    if let Some(comment) = result["comment"].as_str().filter(|_| result["result"] == false) {
        result["comment"] = known.blank_error(comment).into();
    }
    for field in ["name", "changes", "comment", "warnings", "__id__"] {
        if let Some(value) = result.get_mut(field) {
            *value = known.blank_data(value.take(), Reader::Anyone);
        }
    }
}

/// This run's return value is pillar that the submitter has asked to see.
pub fn unmask_return_value() {
    IS_UNMASKED.store(true, Ordering::Relaxed);
}

/// Makes a worker's outcome fit to be spooled. If the submitter may see more of the return value
/// than others, that goes along encrypted.
pub fn protect(executor: &Executor, mut outcome: Outcome) -> Outcome {
    let known = known();
    let is_unmasked = IS_UNMASKED.load(Ordering::Relaxed);
    outcome.reason = known.blank_error(&outcome.reason);
    let needs_work = is_unmasked || !known.is_empty();
    let Some(value) = outcome.value.take_if(|it| needs_work && it.output_references() == 0) else {
        return outcome;
    };
    let value = value.into_json();
    let [own, public] = match is_unmasked {
        true => [value.clone(), mask(value)],
        false => [Reader::Submitter, Reader::Anyone].map(|it| known.blank_data(value.clone(), it)),
    }
    .map(Value::from);
    drop(known);
    if own == public || executor.minion().master_access() != MasterAccess::Job {
        return Outcome { value: Some(own), ..outcome };
    }
    match run_key(executor) {
        Ok(key) if own.encoded_len() <= RETURN_VALUE => {
            // Both must fit in one message.
            let has_room = own.encoded_len() + public.encoded_len() <= RETURN_VALUE;
            let value = Some(if has_room { public } else { MASK.into() });
            Outcome { value, sealed_value: key.seal(&own), ..outcome }
        }
        Err(failure) if is_unmasked && outcome.status() == Status::Succeeded => {
            crate::outcome(Err(failure))
        }
        _ => Outcome { value: Some(public), ..outcome },
    }
}

fn run_key(executor: &Executor) -> crate::Result<sealing::Key> {
    match MasterClient::open(executor.minion())?
        .ask(worker_request::Body::GetRunKey(executor.jid().into()))?
    {
        worker_response::Body::Data(bytes) => {
            sealing::Key::from_bytes(&bytes).ok_or_else(unexpected)
        }
        _ => Err(unexpected()),
    }
}
