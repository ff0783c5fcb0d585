//! `--out=grouped`: each result once, under all the minions that gave it.

use std::collections::HashMap;
use std::io;

use brine_frontend::gist;
use brine_messages::v1::{Run, Status};

use super::{colour_of, escape_line, names, nested, print};

/// The minions, by status, reason and the text of the value.
#[derive(Default)]
pub struct Groups(HashMap<(Status, String, String), Vec<String>>);

impl Groups {
    pub fn add(&mut self, run: Run) {
        let status = run.latest_status();
        let (reason, value) = gist::of(&run.function, run.late.or(run.outcome).unwrap_or_default());
        let layout = if status == Status::Succeeded { nested::text } else { nested::failure };
        let text = value.map(|value| layout(&value, 4)).unwrap_or_default();
        self.0.entry((status, reason, text)).or_default().push(run.minion);
    }

    /// The largest group comes first, so that the odd ones stay on the screen.
    pub fn print(&mut self) -> io::Result<()> {
        let mut groups: Vec<_> = self.0.drain().collect();
        groups.sort_by_cached_key(|(_, minions)| {
            (usize::MAX - minions.len(), minions.iter().min().cloned())
        });
        for (index, ((status, reason, text), minions)) in groups.into_iter().enumerate() {
            let heading = format!(
                "{} ({} {}):",
                names::fold(&minions, usize::MAX),
                minions.len(),
                status.name()
            );
            let gap = if index == 0 { "" } else { "\n" };
            let reason = if reason.is_empty() {
                reason
            } else {
                format!("    # {}\n", escape_line(&reason))
            };
            print(&format!("{gap}{}\n{reason}{text}", colour_of(status).paint(&heading)))?;
        }
        Ok(())
    }
}
