//! `--out=grouped`: each distinct result once, under all the minions that returned it.

use std::collections::HashMap;
use std::io;

use brine_frontend::grouping;
use brine_messages::v1::{Run, Status};

use super::{colour_of, escape_line, id_ranges, nested, print};

/// The ids of the minions, keyed by their run's status, reason and formatted value.
#[derive(Default)]
pub struct Groups(HashMap<(Status, String, String), Vec<String>>);

impl Groups {
    pub fn add(&mut self, run: Run) {
        let status = run.latest_status();
        let grouping::Summary { reason, value, .. } =
            grouping::summary(&run.function, run.late.or(run.outcome).unwrap_or_default());
        let layout = if status == Status::Succeeded { nested::text } else { nested::failure };
        let text = value.map(|value| layout(&value, 4)).unwrap_or_default();
        self.0.entry((status, reason, text)).or_default().push(run.minion);
    }

    /// Prints the largest group first, so that the unusual results stay on the screen.
    pub fn print(&mut self) -> io::Result<()> {
        let mut groups: Vec<_> = self.0.drain().collect();
        groups.sort_by_cached_key(|(_, minions)| {
            (usize::MAX - minions.len(), minions.iter().min().cloned())
        });
        for (index, ((status, reason, text), minions)) in groups.into_iter().enumerate() {
            let heading = format!(
                "{} ({} {}):",
                id_ranges::fold(&minions, usize::MAX),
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
