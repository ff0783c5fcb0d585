//! Keeps secrets out of what a worker reports, before any of it is spooled.
//!
//! A worker serves one run, so the secrets that it has met belong to the process. They are learnt
//! where they come in: the call, the pillar, `gpg`, and the arguments of states. To "blank" a text
//! is to replace each known secret in it with a mask.

pub mod files;
mod matcher;
mod output;
mod results;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use brine_sls::secrets::{self, calls::CallSecrets};
use serde_json::Value as Json;

use matcher::Matcher;
pub use output::OutputFilter;
pub use results::{blank_data, blank_state_result, protect, shown_state_key, unmask_return_value};

/// All that one run has learnt about secrets.
#[derive(Default)]
struct Store {
    known: Mutex<Known>,
    markers: Mutex<files::Markers>,
    state_keys: Mutex<results::StateKeys>,
    /// The submitter has asked to see the return value with its secrets.
    is_unmasked: AtomicBool,
}

thread_local! {
    static STORE_OF_THREAD: Cell<Option<&'static Store>> = const { Cell::new(None) };
}

/// Threads share the process's store by default, so that no new thread can print a secret that
/// another has learnt.
fn store() -> &'static Store {
    static STORE_OF_PROCESS: LazyLock<Store> = LazyLock::new(Store::default);
    STORE_OF_THREAD.get().unwrap_or_else(|| &STORE_OF_PROCESS)
}

/// Gives this thread an empty store of its own, which is never freed. It is for tests, in which
/// one process has many runs.
pub fn isolate_thread() {
    STORE_OF_THREAD.set(Some(Box::leak(Box::default())));
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The texts to blank.
#[derive(Default)]
struct Known {
    /// Nobody is shown these texts, except with `unmask=True`.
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
    lock(&store().known)
}

impl Known {
    fn is_empty(&self) -> bool {
        self.secret.is_empty() && self.given.is_empty()
    }

    fn add_call(&mut self, found: &CallSecrets, is_stored: bool) {
        found.named.iter().for_each(|text| self.secret.add(text));
        if is_stored {
            found.given.iter().for_each(|text| self.given.add(text));
        }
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
        let mut spans = self.find(bytes, Reader::Anyone);
        // Fragments are costly to find, so only the start is searched. A longer text is a command's
        // output, in which Brine has cut no secret short.
        let start = &bytes[..bytes.len().min(brine_messages::limits::CHUNK)];
        for matcher in [&self.secret, &self.given].into_iter().filter(|it| !it.is_empty()) {
            spans.extend(matcher.find_fragments(start));
        }
        String::from_utf8_lossy(&matcher::blanked(bytes, spans)).into()
    }
}

/// Adds these texts to the run's secrets.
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

/// Learns the secrets among a call's arguments. `is_stored` says whether the call's output and
/// outcome may reach a master.
pub fn learn_call(found: &CallSecrets, is_stored: bool) {
    known().add_call(found, is_stored);
}

/// The text as anyone may see it.
pub fn blank(text: &str) -> String {
    known().blank(text, Reader::Anyone)
}

/// Like [`blank`], and also blanks parts of secrets, as an error may quote a value cut short.
pub fn blank_error(text: &str) -> String {
    known().blank_error(text)
}

/// Blanks the reason for rejecting a call. The minion's service rejects calls itself, with no
/// worker, so this uses the call's own secrets and remembers none.
pub fn blank_rejection(found: &CallSecrets, reason: &str) -> String {
    let mut known = Known::default();
    known.add_call(found, true);
    known.blank_error(reason)
}

/// The known secrets that a pillar holds, for [`learn_listed`] on its minion. No other secret is
/// listed, as a template may have decrypted some that are for other minions. To keep the list
/// short, a value that is a secret as a whole is given by its index among the pillar's values.
pub fn list_in(pillar: &Json) -> Vec<Json> {
    let mut values = Vec::new();
    secrets::add_all(pillar, &mut values);
    let known = known();
    let mut list = Vec::new();
    for (number, value) in values.iter().map(|value| value.trim()).enumerate() {
        for span in matcher::joined(known.find(value.as_bytes(), Reader::Submitter)) {
            let is_whole = span.len() == value.len();
            list.push(if is_whole { number.into() } else { value.get(span).into() });
        }
    }
    list
}

/// Learns the secrets that the master has listed with [`list_in`].
pub fn learn_listed(pillar: &Json, list: &[Json]) {
    let mut values = Vec::new();
    secrets::add_all(pillar, &mut values);
    learn(list.iter().filter_map(|item| match item.as_u64() {
        Some(number) => values.get(number as usize).map(String::as_str),
        None => item.as_str(),
    }));
}
