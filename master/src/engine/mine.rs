//! Changes a minion's mine: the data that it shares with other minions. `net/mine.rs` reads the
//! mine, and has already checked each `allow_tgt`.

use brine_messages::MinionId;
use brine_messages::limits::{KIB, MINE, NESTING};
use brine_messages::v1::{ChangeMine, Mine};
use prost::Message;

use crate::minions::compressed::CompressedRecords;

pub fn change_mine(
    mines: &mut CompressedRecords,
    minion: &MinionId,
    change: ChangeMine,
) -> Result<(), String> {
    let mut mine: Mine = if change.clear { Mine::default() } else { mines.get(minion) };
    for name in &change.remove {
        mine.entries.remove(name);
    }
    for (name, entry) in change.add.unwrap_or_default().entries {
        if entry.value.as_ref().is_some_and(|value| value.nesting() > NESTING) {
            return Err(format!("An entry of the mine may be nested {NESTING} deep at most."));
        }
        mine.entries.insert(name, entry);
    }
    match mine.encoded_len() {
        0 => mines.forget(minion),
        1..=MINE => mines.set(minion, &mine.encode_to_vec()),
        _ => return Err(format!("A minion's mine may hold {} KiB at most.", MINE / KIB)),
    }
    Ok(())
}
