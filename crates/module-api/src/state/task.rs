//! One state of a run, with its arguments read and checked.

use brine_exec::master::fetch;
use brine_messages::states::Key;
use brine_messages::v1::FileName;
use brine_sls::Keywords;
use brine_sls::states::{Chunk, Link};
use serde_json::Value as Json;

use super::common::Common;
use super::plan::State;
use crate::calls::Provider;

pub struct Task {
    pub chunk: Chunk,
    /// The name in the state's key. With `no_log` it is a stand-in for the real name.
    pub name: String,
    pub links: Vec<Link>,
    pub common: Common,
    /// The state's own arguments, or under `strict=False` the reason why they are wrong.
    pub state: Result<Box<dyn State>, String>,
    /// What applies the state. `None` if nothing can.
    pub provider: Option<Provider>,
    /// If Salt's library serves a state that is built in: what the built-in one lacks.
    pub lacking: Option<String>,
    /// The arguments that the state does not know, as variables for its template.
    pub variables: Keywords,
    pub warnings: Vec<String>,
    /// False for the states that `state.sls_id` leaves out.
    pub is_wanted: bool,
}

impl Task {
    /// Whether the task is among the run's results.
    pub fn is_reported(&self) -> bool {
        self.is_wanted && !self.chunk.is_prereq_check
    }

    /// The key of the state's result.
    pub fn key(&self) -> Key<'_> {
        Key { name: &self.name, ..key_of(&self.chunk) }
    }

    pub fn saltenv(&self) -> &str {
        let own = self.chunk.data.get("__env__").and_then(Json::as_str);
        self.common.saltenv.as_deref().or(own).unwrap_or("base")
    }

    /// The `salt://` files in the state's `source`, which it is likely to ask the master about.
    pub fn sources(&self) -> impl Iterator<Item = FileName> {
        let source = self.chunk.data.get("source");
        let urls = source.into_iter().chain(source.and_then(Json::as_array).into_iter().flatten());
        urls.filter_map(|url| fetch::parse(url.as_str()?, Some(self.saltenv())).ok())
    }
}

/// The chunk's key with its real name, whether or not it has `no_log`.
pub fn key_of(chunk: &Chunk) -> Key<'_> {
    Key { module: &chunk.module, id: &chunk.id, name: &chunk.name, function: &chunk.function }
}
