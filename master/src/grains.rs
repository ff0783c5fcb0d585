//! What each minion last said of itself.

use std::cell::OnceCell;

use brine_proto::MinionId;
use brine_proto::limits::{GRAINS, KIB, NESTING};
use brine_proto::v1::Value;
use brine_sls::target::Subject;
use prost::Message;
use serde_json::Value as Json;

use crate::claims::Claims;

pub struct Grains(pub Claims);

/// A minion whose grains are decoded only if they are asked for.
pub struct Candidate<'a> {
    id: &'a MinionId,
    all: &'a Grains,
    decoded: OnceCell<Json>,
}

impl Subject for Candidate<'_> {
    fn id(&self) -> &MinionId {
        self.id
    }

    fn grains(&self) -> &Json {
        self.decoded.get_or_init(|| self.all.0.get::<Value>(self.id).into_json())
    }
}

impl Grains {
    pub fn of<'a>(&'a self, id: &'a MinionId) -> Candidate<'a> {
        Candidate { id, all: self, decoded: OnceCell::new() }
    }

    /// For example `Debian 12`.
    pub fn os(&self, id: &MinionId) -> String {
        let minion = self.of(id);
        let [os, release] =
            ["os", "osrelease"].map(|name| minion.grains()[name].as_str().unwrap_or_default());
        format!("{os:.40} {release:.20}").trim().into()
    }

    pub fn set(&mut self, id: &MinionId, grains: &Value) -> Result<(), String> {
        if grains.encoded_len() > GRAINS || grains.nesting() > NESTING {
            return Err(format!(
                "The grains are over {} KiB, or nested more than {NESTING} deep.",
                GRAINS / KIB
            ));
        }
        self.0.set(id, grains);
        Ok(())
    }
}
