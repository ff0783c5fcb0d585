//! Blanks the results of states, and a worker's outcome. Their structure stays as it is.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use brine_messages::limits::RETURN_VALUE;
use brine_messages::sealing;
use brine_messages::states::Key;
use brine_messages::v1::{Outcome, Status, Value, worker_request, worker_response};
use brine_sls::secrets::{MASK, mask};
use prost::Message;
use serde_json::{Map, Value as Json};

use super::{Known, Reader, blank, known, lock, store};
use crate::context::{MasterAccess, MinionContext};
use crate::master::client::{MasterClient, unexpected};

/// Programs read these keys of a command's changes, even if someone's password is `stdout`.
const FIXED_KEYS: [&str; 5] = ["stdout", "stderr", "retcode", "before", "newfile"];

/// Keeps keys apart that blanking has made equal, by adding ` (2)`, ` (3)` and so on.
#[derive(Default)]
struct Distinct {
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl Distinct {
    /// Returns a text that it has not returned before. `with_suffix` builds one from a suffix.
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

/// The blanked keys of a run's states.
#[derive(Default)]
pub(super) struct StateKeys {
    /// By the real key.
    shown: HashMap<String, String>,
    distinct: Distinct,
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
        // The value that a secret replaces is a former secret, which this run does not know.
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

/// The data as anyone may see it: with secrets blanked in its keys, texts and numbers.
pub fn blank_data(data: Json) -> Json {
    known().blank_data(data, Reader::Anyone)
}

/// A state's key without secrets. One state always gets the same key, and no two states share one.
pub fn shown_state_key(key: &str) -> String {
    let StateKeys { shown, distinct } = &mut *lock(&store().state_keys);
    let choose = || {
        let parts = Key::parse(key);
        let id = blank(parts.id);
        let name = blank(parts.name);
        distinct.choose(|suffix| Key { id: &id, name: &format!("{name}{suffix}"), ..parts }.text())
    };
    shown.entry(key.into()).or_insert_with(choose).clone()
}

/// Blanks the fields of a state's result that can hold a secret.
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

/// Records that the submitter has asked, with `unmask=True`, to see this run's return value whole.
pub fn unmask_return_value() {
    store().is_unmasked.store(true, Ordering::Relaxed);
}

/// Blanks a worker's outcome, so that it can be spooled. If the submitter may see more of the
/// return value than others may, the submitter's version is added, encrypted with the run's key.
pub fn protect(minion: &MinionContext, jid: &str, mut outcome: Outcome) -> Outcome {
    let known = known();
    let is_unmasked = store().is_unmasked.load(Ordering::Relaxed);
    outcome.reason = known.blank_error(&outcome.reason);
    let needs_work = is_unmasked || !known.is_empty();
    let Some(value) = outcome.value.take_if(|it| needs_work && it.output_references() == 0) else {
        return outcome;
    };
    let value = value.into_json();
    let [for_submitter, public] = match is_unmasked {
        true => [value.clone(), mask(value)],
        false => [Reader::Submitter, Reader::Anyone].map(|it| known.blank_data(value.clone(), it)),
    }
    .map(Value::from);
    drop(known);
    if for_submitter == public || minion.master_access() != MasterAccess::Job {
        return Outcome { value: Some(for_submitter), ..outcome };
    }
    match run_key(minion, jid) {
        Ok(key) if for_submitter.encoded_len() <= RETURN_VALUE => {
            // Both must fit in one message.
            let has_room = for_submitter.encoded_len() + public.encoded_len() <= RETURN_VALUE;
            let value = Some(if has_room { public } else { MASK.into() });
            Outcome { value, sealed_value: key.seal(&for_submitter), ..outcome }
        }
        Err(failure) if is_unmasked && outcome.status() == Status::Succeeded => {
            crate::outcome(Err(failure))
        }
        _ => Outcome { value: Some(public), ..outcome },
    }
}

/// Asks the master for the key that seals this run's return value.
fn run_key(minion: &MinionContext, jid: &str) -> crate::Result<sealing::Key> {
    match MasterClient::open(minion)?.request(worker_request::Body::GetRunKey(jid.into()))? {
        worker_response::Body::Data(bytes) => {
            sealing::Key::from_bytes(&bytes).ok_or_else(unexpected)
        }
        _ => Err(unexpected()),
    }
}
