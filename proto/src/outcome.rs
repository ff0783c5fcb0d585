//! The meaning of each status.

use crate::v1::{Job, KeyState, Outcome, Status};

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
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Starting | Self::Running)
    }

    /// Whether an outcome with this status may have this `ran`.
    pub fn allows(self, ran: Option<bool>) -> bool {
        match self {
            Self::Succeeded | Self::Failed | Self::Killed | Self::TimedOut => ran == Some(true),
            Self::Cancelled => ran.is_some(),
            Self::Interrupted | Self::Lost => ran != Some(false),
            Self::Rejected | Self::Undelivered => ran == Some(false),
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
