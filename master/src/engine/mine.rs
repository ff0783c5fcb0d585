//! The mine: what minions share with one another.

use std::collections::BTreeMap;

use brine_proto::MinionId;
use brine_proto::limits::{KIB, MIB, MINE, NESTING, PILLAR};
use brine_proto::v1::{self, ChangeMine, GetMine, Mine};
use brine_sls::target::Target;
use prost::Message;
use serde_json::{Value as Json, json};

use super::turn::Core;

impl Core {
    fn mine_target(&self, target: &v1::Target) -> Result<Target, String> {
        let target = Target::parse(target, &self.context.config.nodegroups)
            .map_err(|error| error.to_string())?;
        match target.uses_pillar() {
            true => Err("The mine takes no target by pillar, as a match would give away another minion's: use grains or ids.".into()),
            false => Ok(target),
        }
    }

    pub(super) fn change_mine(
        &mut self,
        minion: &MinionId,
        change: ChangeMine,
    ) -> Result<(), String> {
        let mut mine: Mine = if change.clear { Mine::default() } else { self.mine.get(minion) };
        mine.entries.retain(|name, _| !change.remove.contains(name));
        for (name, entry) in change.add.unwrap_or_default().entries {
            entry.readers.iter().try_for_each(|readers| self.mine_target(readers).map(drop))?;
            if entry.value.as_ref().is_some_and(|value| value.nesting() > NESTING) {
                return Err(format!("An entry of the mine may be nested {NESTING} deep at most."));
            }
            mine.entries.insert(name, entry);
        }
        match mine.encoded_len() {
            0 => self.mine.forget(minion),
            1..=MINE => self.mine.set(minion, &mine.encode_to_vec()),
            _ => return Err(format!("A minion's mine may hold {} KiB at most.", MINE / KIB)),
        }
        Ok(())
    }

    /// As JSON, by name and then by minion.
    pub(super) fn read_mine(&self, reader: &MinionId, ask: GetMine) -> Result<String, String> {
        let (target, reader) =
            (self.mine_target(&ask.target.unwrap_or_default())?, self.grains.of(reader));
        let (mut found, mut bytes) = (BTreeMap::<String, BTreeMap<&str, Json>>::new(), 0);
        let too_large =
            || format!("The mine has more than {} MiB for this: narrow the target.", PILLAR / MIB);
        for owner in self.mine.ids() {
            if !target.matches(&self.grains.of(owner)).map_err(|error| error.message)? {
                continue;
            }
            for (name, entry) in self
                .mine
                .get::<Mine>(owner)
                .entries
                .into_iter()
                .filter(|(name, _)| ask.names.contains(name))
            {
                let admits = |readers: &v1::Target| {
                    self.mine_target(readers)
                        .is_ok_and(|readers| readers.matches(&reader).unwrap_or(false))
                };
                if entry.readers.as_ref().is_none_or(admits) {
                    bytes += entry.encoded_len();
                    found
                        .entry(name)
                        .or_default()
                        .insert(owner.as_str(), entry.value.unwrap_or_default().into_json());
                }
            }
            if bytes > PILLAR {
                return Err(too_large());
            }
        }
        Some(json!(found).to_string()).filter(|json| json.len() <= PILLAR).ok_or_else(too_large)
    }
}
