//! One state of a run, with its arguments read and checked.

use brine_exec::master::fetch;
use brine_messages::states::Key;
use brine_messages::v1::FileName;
use brine_sls::Keywords;
use brine_sls::states::{Chunk, Link};
use serde_json::Value as Json;

use super::common::Common;
use super::plan::State;

pub struct Task {
    pub chunk: Chunk,
    /// In its key. With `no_log` it is not the real one.
    pub name: String,
    pub links: Vec<Link>,
    pub common: Common,
    /// The error is why it cannot run, under `strict=False`.
    pub state: Result<Box<dyn State>, String>,
    pub variables: Keywords,
    pub warnings: Vec<String>,
    /// `state.sls_id` leaves the others out.
    pub is_wanted: bool,
}

impl Task {
    pub fn key(&self) -> Key<'_> {
        Key { name: &self.name, ..key_of(&self.chunk) }
    }

    pub fn saltenv(&self) -> &str {
        let own = self.chunk.data.get("__env__").and_then(Json::as_str);
        self.common.saltenv.as_deref().or(own).unwrap_or("base")
    }

    /// The master's files that it is likely to look for.
    pub fn sources(&self) -> impl Iterator<Item = FileName> {
        let source = self.chunk.data.get("source");
        let urls = source.into_iter().chain(source.and_then(Json::as_array).into_iter().flatten());
        urls.filter_map(|url| fetch::parse(url.as_str()?, Some(self.saltenv())).ok())
    }
}

pub fn key_of(chunk: &Chunk) -> Key<'_> {
    Key { module: &chunk.module, id: &chunk.id, name: &chunk.name, function: &chunk.function }
}
