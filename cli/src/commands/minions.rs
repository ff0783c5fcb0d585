//! `brine minions`: lists the accepted minions, and whether each is up.

use brine_frontend::records;
use brine_messages::duration::show_time;
use brine_messages::v1::{KeyState, ListMinions, Minion};
use brine_proto::client::Client;

use crate::args::Out;
use crate::display;
use crate::failure::Failure;

/// Tells a user whose rights cover only some minions that the list may be incomplete.
pub async fn note_if_partial(client: &mut Client) -> Result<(), Failure> {
    if client.list_minions(ListMinions { limit: 1, ..Default::default() }).await?.partial {
        display::note("Only the minions that publisher_acl grants you are shown.");
    }
    Ok(())
}

pub async fn run(client: &mut Client, out: Out) -> Result<(), Failure> {
    let mut minions = client.minions().await?;
    display::note_conflicts(&minions);
    let pending = minions.iter().filter(|minion| minion.key_state() == KeyState::Pending).count();
    minions.retain(|minion| minion.key_state() == KeyState::Accepted);

    let row = |minion: &Minion| {
        let seen = minion.last_seen_at_ms.map_or_else(|| "never".into(), show_time);
        [
            minion.id.clone(),
            records::state(minion).into(),
            seen,
            minion.version.clone(),
            minion.address.clone(),
            minion.os.clone(),
            minion.master.clone(),
        ]
    };
    let record = |minion: &Minion| serde_json::json!(records::Minion::from(minion.clone()));
    let headings = ["MINION", "STATE", "LAST SEEN", "VERSION", "ADDRESS", "OS", "MASTER"];
    if minions.iter().any(|minion| !minion.master.is_empty()) {
        display::listing(out, &minions, headings, row, record)?;
    } else {
        let [headings @ .., _] = headings;
        let short_row = |minion: &Minion| {
            let [cells @ .., _] = row(minion);
            cells
        };
        display::listing(out, &minions, headings, short_row, record)?;
    }
    note_if_partial(client).await?;
    let info = client.info().await?;
    let up = minions.iter().filter(|minion| minion.up).count();
    if (1..minions.len() as u64).contains(&info.max_links) && up < minions.len() {
        display::note(&format!("warning: {}", info.at_max_links));
    }
    if pending > 0 {
        display::note(&format!("Keys that wait to be accepted: {pending}. See `brine key -L`."));
    }
    Ok(())
}
