//! The progress bar at the bottom of a terminal.

use std::time::{Duration, Instant};

use brine_messages::v1::Overview;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::{colour_of, escape_line, screen};

/// How often the bar is updated. Work that ends within one period gets no bar at all.
pub const PERIOD: Duration = Duration::from_millis(250);

/// A progress bar. It appears only when a person is watching, and is removed when it is dropped.
pub struct Bar {
    began: Instant,
    shown: Option<ProgressBar>,
}

/// Removes the bar, if there is one. For a process that is about to exit without dropping it.
pub fn clear() {
    screen::set_bar(None);
}

impl Bar {
    pub fn new() -> Self {
        Self { began: Instant::now(), shown: None }
    }

    fn show(&mut self, done: u64, all: u64, beside: String, below: String) {
        if !screen::is_watched() || self.began.elapsed() < PERIOD {
            return;
        }
        let bar = self.shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("[{bar:30}] {elapsed:>3}  {prefix}\n{msg}")
                .unwrap_or(ProgressStyle::default_bar());
            let bar = ProgressBar::new(all)
                .with_style(style.progress_chars("=> "))
                .with_elapsed(self.began.elapsed());
            screen::set_bar(Some(bar.clone()));
            bar
        });
        bar.update(|state| {
            state.set_len(all);
            state.set_pos(done);
        });
        bar.set_prefix(beside);
        bar.set_message(below);
    }

    pub fn show_bytes(&mut self, done: u64, all: u64, what: &str) {
        self.show(
            done,
            all,
            format!("{} of {}", HumanBytes(done), HumanBytes(all.max(done))),
            what.into(),
        );
    }

    /// Shows a job's progress. For a job that sends files, `parcel_size` is the number of bytes
    /// that each minion has to download.
    pub fn show_job(&mut self, overview: &Overview, parcel_size: Option<u64>) {
        let sum = |open: bool| {
            overview
                .counts
                .iter()
                .filter(|count| count.status().is_open() == open)
                .map(|count| u64::from(count.runs))
                .sum::<u64>()
        };
        let open = sum(true);
        let ended = sum(false);
        let moved = overview.parcel_bytes;
        let counts = overview.counts.iter().map(|count| {
            colour_of(count.status()).paint_stderr(&format!(
                "{} {}",
                count.runs,
                count.status().name()
            ))
        });
        let mut below = counts.collect::<Vec<_>>().join(", ");
        let ids = &overview.stragglers;
        let fitting =
            (2..=ids.len()).take_while(|count| ids[..*count].join(", ").len() <= 52).last();
        let named = &ids[..fitting.unwrap_or(ids.len().min(1))];
        if open > 0 {
            below += &format!("\nWaiting for {}", named.join(", "));
        }
        if open > named.len() as u64 {
            below += &format!(" and {} more", open - named.len() as u64);
        }
        for (minion, state) in
            ids.iter().zip(&overview.current_states).filter(|(_, state)| !state.is_empty())
        {
            below += &format!("\n  {minion}: {}", super::shorten(&escape_line(state), 60));
        }
        let runs = format!("{ended} of {} ended", open + ended);
        let beside = if moved > 0 { format!("{runs}, {} copied", HumanBytes(moved)) } else { runs };
        match parcel_size {
            Some(size) => self.show(moved.max(size * ended), size * (open + ended), beside, below),
            None => self.show(ended, open + ended, beside, below),
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.shown.is_some() {
            clear();
        }
    }
}
