//! Keeps secrets out of what a worker reports, before any of it is spooled.
//!
//! A worker serves one run, so the secrets that it has met belong to the process. They are learnt
//! where they come in: the call, the pillar, `gpg`, and the arguments of states.

pub mod files;
mod matcher;
mod output;
mod results;

use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use brine_messages::v1::Call;
use brine_sls::secrets::{self, calls};
use serde_json::Value as Json;

use matcher::Matcher;
pub use output::OutputFilter;
pub use results::{blank_data, blank_state_result, protect, shown_state_key, unmask_return_value};

#[derive(Default)]
struct Known {
    /// Nobody is shown these, except by `unmask=True`.
    secret: Matcher,
    /// The other values of the job's `pillar=`, `env=` and `stdin=`. They are never stored in
    /// clear, but a return value may show them to the submitter, who gave them.
    given: Matcher,
}

/// Whom a text is blanked for.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Submitter,
    Anyone,
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Known {
    fn is_empty(&self) -> bool {
        self.secret.is_empty() && self.given.is_empty()
    }

    fn add_call(&mut self, call: &Call, is_stored: bool) {
        let found = calls::secrets_of(call);
        found.named.iter().for_each(|text| self.secret.add(text));
        found.given.iter().filter(|_| is_stored).for_each(|text| self.given.add(text));
    }

    fn find(&self, text: &[u8], reader: Reader) -> Vec<Range<usize>> {
        let given = self.given.find(if reader == Reader::Anyone { text } else { &[] });
        self.secret.find(text).chain(given).collect()
    }

    fn blank(&self, text: &str, reader: Reader) -> String {
        let shown = matcher::blanked(text.as_bytes(), self.find(text.as_bytes(), reader));
        String::from_utf8_lossy(&shown).into()
    }

    fn blank_error(&self, text: &str) -> String {
        let bytes = text.as_bytes();
        let mut places = self.find(bytes, Reader::Anyone);
        // Fragments are dear to look for, and a longer text is a command's output, which is not cut.
        let start = &bytes[..bytes.len().min(brine_messages::limits::CHUNK)];
        for matcher in [&self.secret, &self.given].into_iter().filter(|it| !it.is_empty()) {
            places.extend(matcher.find_fragments(start));
        }
        String::from_utf8_lossy(&matcher::blanked(bytes, places)).into()
    }
}

pub fn learn(texts: impl IntoIterator<Item: AsRef<str>>) {
    let mut known = known();
    texts.into_iter().for_each(|text| known.secret.add(text.as_ref()));
}

/// Learns every value of data that has come from a secret source.
pub fn learn_all(data: &Json) {
    let mut found = Vec::new();
    secrets::add_all(data, &mut found);
    learn(found);
}

/// Learns the values that are secrets by their keys or their shape.
pub fn learn_named<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Json)>) {
    let mut found = Vec::new();
    entries.into_iter().for_each(|(name, value)| secrets::add_entry(name, value, &mut found));
    learn(found);
}

/// `is_stored` says whether what comes of the call may reach a master.
pub fn learn_call(call: &Call, is_stored: bool) {
    known().add_call(call, is_stored);
}

pub fn blank(text: &str) -> String {
    known().blank(text, Reader::Anyone)
}

/// Also blanks parts of secrets, as an error cuts what it quotes.
pub fn blank_error(text: &str) -> String {
    known().blank_error(text)
}

/// For the reason why a call is rejected, which the minion itself gives, with no worker.
pub fn blank_rejection(call: &Call, reason: &str) -> String {
    let mut known = Known::default();
    known.add_call(call, true);
    known.blank_error(reason)
}

/// The known secrets that a pillar holds, for [`learn_listed`] on its minion. No other is listed,
/// as a template may have decrypted some that are for other minions. To keep the list short, a
/// value that is a secret as a whole is given by its number among the pillar's values.
pub fn list_in(pillar: &Json) -> Vec<Json> {
    let mut values = Vec::new();
    secrets::add_all(pillar, &mut values);
    let known = known();
    let mut list = Vec::new();
    for (number, value) in values.iter().map(|value| value.trim()).enumerate() {
        for place in matcher::joined(known.find(value.as_bytes(), Reader::Submitter)) {
            let is_whole = place.len() == value.len();
            list.push(if is_whole { number.into() } else { value.get(place).into() });
        }
    }
    list
}

pub fn learn_listed(pillar: &Json, list: &[Json]) {
    let mut values = Vec::new();
    secrets::add_all(pillar, &mut values);
    learn(list.iter().filter_map(|item| match item.as_u64() {
        Some(number) => values.get(number as usize).map(String::as_str),
        None => item.as_str(),
    }));
}
