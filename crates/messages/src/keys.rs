//! The states of a minion's key.

use crate::v1::KeyState;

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
