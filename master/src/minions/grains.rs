//! The minions' grains, which are kept encoded and decoded only as far as they are needed.

use std::borrow::Cow;
use std::cell::OnceCell;

use brine_messages::MinionId;
use brine_messages::limits::{GRAINS, KIB, NESTING};
use brine_messages::v1::Value;
use brine_sls::target::Subject;
use bytes::Bytes;
use prost::Message;
use serde_json::Value as Json;

use super::compressed::CompressedRecords;

/// The grains of all minions.
#[derive(Clone, Copy)]
pub struct Grains<'a>(pub &'a CompressedRecords);

/// A minion as the subject of a target. Its grains are decoded only if the target needs them.
pub struct Candidate<'a> {
    id: &'a MinionId,
    all: Grains<'a>,
    decoded: OnceCell<Json>,
}

/// A [`Value`] that is a map, with its entries left encoded.
#[derive(Message)]
struct Outline {
    #[prost(message, required, tag = "6")]
    map: Entries,
}

#[derive(Message)]
struct Entries {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(bytes = "bytes", tag = "1")]
    key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

impl Outline {
    fn grain(&self, name: &str) -> Option<Json> {
        let entry = self.map.entries.iter().rfind(|entry| entry.key == name)?;
        Some(Value::decode(entry.value.clone()).ok()?.into_json())
    }
}

impl Subject for Candidate<'_> {
    fn id(&self) -> &MinionId {
        self.id
    }

    fn grains(&self) -> &Json {
        self.decoded.get_or_init(|| self.all.0.get::<Value>(self.id).into_json())
    }

    fn grain(&self, name: &str) -> Option<Cow<'_, Json>> {
        self.all.0.get::<Outline>(self.id).grain(name).map(Cow::Owned)
    }
}

/// Checks a minion's grains against the limits, and encodes them. Decoded, they would take ten
/// times the memory.
pub fn encode(grains: &Value) -> Result<Bytes, String> {
    if grains.encoded_len() > GRAINS || grains.nesting() > NESTING {
        return Err(format!(
            "The grains are over {} KiB, or nested more than {NESTING} deep.",
            GRAINS / KIB
        ));
    }
    Ok(grains.encode_to_vec().into())
}

impl<'a> Grains<'a> {
    pub fn of(self, id: &'a MinionId) -> Candidate<'a> {
        Candidate { id, all: self, decoded: OnceCell::new() }
    }

    /// The minion's OS and release, for example `Debian 12`.
    pub fn os(self, id: &MinionId) -> String {
        let outline = self.0.get::<Outline>(id);
        let [os, release] = ["os", "osrelease"].map(|name| outline.grain(name).unwrap_or_default());
        let [os, release] = [&os, &release].map(|grain| grain.as_str().unwrap_or_default());
        format!("{os:.40} {release:.20}").trim().into()
    }
}
