//! The meaning of each status.

use crate::v1::batch::Size;
use crate::v1::{Count, Job, KeyState, Outcome, Run, Status, target};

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

    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Starting | Self::Running)
    }

    pub fn may_be_running(self) -> bool {
        self.is_open() || self == Self::Lost
    }

    /// Whether an outcome with this status may have this `ran`.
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
    /// That of the late outcome, if a lost run has one.
    pub fn latest_status(&self) -> Status {
        self.late.as_ref().map_or(self.status(), Outcome::status)
    }

    pub fn may_be_running(&self) -> bool {
        self.latest_status().may_be_running()
    }
}

impl target::Kind {
    /// As Salt's `tgt_type` has it.
    pub fn name(self) -> String {
        self.as_str_name().to_lowercase()
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(|number| Self::try_from(number).ok())
    }

    /// The error lists the names.
    pub fn named(name: &str) -> Result<Self, String> {
        Self::all().find(|kind| kind.name() == name).ok_or_else(|| {
            format!("write one of {}", Self::all().map(Self::name).collect::<Vec<_>>().join(", "))
        })
    }
}

impl Size {
    /// Reads `5` or `10%`.
    pub fn from_text(text: &str) -> Result<Self, &'static str> {
        let size = match text.strip_suffix('%') {
            Some(percent) => percent
                .parse()
                .ok()
                .filter(|percent| *percent > 0.0 && *percent <= 100.0)
                .map(Self::Percent),
            None => text.parse().ok().filter(|runs| *runs > 0).map(Self::Runs),
        };
        size.ok_or("write a whole number from 1 up, or a percentage above 0% and up to 100%")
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

impl KeyState {
    /// The name that users see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "deleted",
            Self::Pending => "pending",
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
            Self::Denied => "denied",
        }
    }
}
