//! Keys in `salt-key`'s layout.

use std::io;

use brine_messages::v1::KeyState;
use serde_json::{Map, Value as Json, json};

use super::{print, print_value};
use crate::args::Out;

pub const MASTER_KEY: &str = "master.pub";
pub const STATES: [KeyState; 4] =
    [KeyState::Accepted, KeyState::Denied, KeyState::Pending, KeyState::Rejected];

/// The groups of keys: each one's state, its heading, and its name in JSON.
const GROUPS: [(Option<KeyState>, &str, &str); 5] = [
    (None, "Local Keys", "local"),
    (Some(KeyState::Accepted), "Accepted Keys", "minions"),
    (Some(KeyState::Denied), "Denied Keys", "minions_denied"),
    (Some(KeyState::Pending), "Unaccepted Keys", "minions_pre"),
    (Some(KeyState::Rejected), "Rejected Keys", "minions_rejected"),
];

pub struct Key {
    pub id: String,
    pub fingerprint: String,
    /// `None` for the master's own key.
    pub state: Option<KeyState>,
}

/// Prints the keys, grouped by state. An empty group is shown only if its state is in `always`.
pub fn print_keys(
    keys: &[Key],
    always: &[KeyState],
    with_fingerprints: bool,
    out: Out,
) -> io::Result<()> {
    let mut object = Map::new();
    for (state, heading, name) in GROUPS {
        let mut group = keys.iter().filter(|key| key.state == state).peekable();
        if group.peek().is_none() && !state.is_some_and(|state| always.contains(&state)) {
            continue;
        }
        match out {
            Out::Highstate | Out::Nested | Out::Grouped => {
                print(&format!("{heading}:\n"))?;
                group.try_for_each(|key| match with_fingerprints {
                    true => print(&format!("{}:  {}\n", key.id, key.fingerprint)),
                    false => print(&format!("{}\n", key.id)),
                })?;
            }
            Out::Json | Out::Yaml | Out::Txt | Out::Raw | Out::Quiet => {
                let members: Json = match with_fingerprints {
                    true => group.map(|key| (&key.id, &*key.fingerprint)).collect(),
                    false => group.map(|key| &*key.id).collect(),
                };
                object.insert(name.into(), members);
            }
            Out::Jsonl => group.try_for_each(|key| {
                let state = state.map_or("local", KeyState::name);
                print_value(
                    &json!({"minion": key.id, "state": state, "fingerprint": key.fingerprint}),
                    out,
                )
            })?,
        }
    }
    if out.is_for_people() || out == Out::Jsonl { Ok(()) } else { print_value(&object.into(), out) }
}
