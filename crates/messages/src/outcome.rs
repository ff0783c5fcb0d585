//! The meaning of each status of a run, and counts of runs by status.

use crate::v1::{Count, Job, Outcome, Run, Status};

impl Status {
    /// The name that users see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Queued => "queued",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
            Self::Rejected => "rejected",
            Self::Undelivered => "undelivered",
            Self::Lost => "lost",
            Self::Skipped => "skipped",
        }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=Self::Skipped as i32).filter_map(|number| Self::try_from(number).ok())
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|status| status.name() == name)
    }

    /// Whether it counts towards a batch's `max_failures`. An absent minion does not.
    pub fn is_failure(self) -> bool {
        !self.is_open() && !matches!(self, Self::Succeeded | Self::Undelivered | Self::Skipped)
    }

    /// Whether the run has no outcome yet.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Starting | Self::Running)
    }

    pub fn may_be_running(self) -> bool {
        self.is_open() || self == Self::Lost
    }

    /// Whether an outcome with this status may have this value in its field `ran`.
    pub fn allows(self, ran: Option<bool>) -> bool {
        match self {
            Self::Succeeded | Self::Failed | Self::Killed | Self::TimedOut => ran == Some(true),
            Self::Cancelled => ran.is_some(),
            Self::Interrupted | Self::Lost => ran != Some(false),
            Self::Rejected | Self::Undelivered | Self::Skipped => ran == Some(false),
            Self::Unspecified | Self::Queued | Self::Starting | Self::Running => false,
        }
    }
}

impl Outcome {
    pub fn new(status: Status, ran: Option<bool>, reason: impl Into<String>) -> Self {
        Self { status: status.into(), ran, reason: reason.into(), ..Self::default() }
    }

    pub fn rejected(reason: impl Into<String>) -> Self {
        Self::new(Status::Rejected, Some(false), reason)
    }
}

impl Run {
    /// The run's status, or for a lost run that has a late outcome, that outcome's status.
    pub fn latest_status(&self) -> Status {
        self.late.as_ref().map_or(self.status(), Outcome::status)
    }

    pub fn may_be_running(&self) -> bool {
        self.latest_status().may_be_running()
    }
}

impl Count {
    /// Counts one more run in a list that is ordered by status.
    pub fn add(counts: &mut Vec<Self>, status: Status) {
        match counts.binary_search_by_key(&status.into(), |count| count.status) {
            Ok(index) => counts[index].runs += 1,
            Err(index) => counts.insert(index, Self { status: status.into(), runs: 1 }),
        }
    }

    /// A job's counts, with each lost run that has a late outcome under that outcome's status.
    pub fn latest(counts: &[Self], late_counts: &[Self]) -> Vec<Self> {
        let runs = |counts: &[Self], status| -> u32 {
            counts.iter().filter(|count| count.status() == status).map(|count| count.runs).sum()
        };
        let late_runs = late_counts.iter().map(|count| count.runs).sum();
        let count = |status| {
            let moved = if status == Status::Lost { late_runs } else { 0 };
            let runs = (runs(counts, status) + runs(late_counts, status)).saturating_sub(moved);
            (runs > 0).then_some(Self { status: status.into(), runs })
        };
        Status::all().filter_map(count).collect()
    }
}

impl Job {
    /// How many of the job's runs have a status that `wanted` picks.
    pub fn count(&self, wanted: impl Fn(Status) -> bool) -> u32 {
        self.counts.iter().filter(|count| wanted(count.status())).map(|count| count.runs).sum()
    }
}
