//! The kinds of requisite, and the link that each makes from one state to another.

/// An argument by which a state depends on other states. The `_in` forms are not among these, as
/// the compiler turns them around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requisite {
    Require,
    RequireAny,
    Watch,
    WatchAny,
    Prereq,
    Onfail,
    OnfailAny,
    OnfailAll,
    Onchanges,
    OnchangesAny,
    Listen,
}

impl Requisite {
    /// A state's links are listed in this order, and so are the states that block it.
    pub const ALL: [Self; 11] = [
        Self::Require,
        Self::RequireAny,
        Self::Watch,
        Self::WatchAny,
        Self::Prereq,
        Self::Onfail,
        Self::OnfailAny,
        Self::OnfailAll,
        Self::Onchanges,
        Self::OnchangesAny,
        Self::Listen,
    ];

    /// The argument's name in an SLS.
    pub fn name(self) -> &'static str {
        match self {
            Self::Require => "require",
            Self::RequireAny => "require_any",
            Self::Watch => "watch",
            Self::WatchAny => "watch_any",
            Self::Prereq => "prereq",
            Self::Onfail => "onfail",
            Self::OnfailAny => "onfail_any",
            Self::OnfailAll => "onfail_all",
            Self::Onchanges => "onchanges",
            Self::OnchangesAny => "onchanges_any",
            Self::Listen => "listen",
        }
    }

    /// The requisite that an argument of this name is, if any.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|requisite| requisite.name() == name)
    }

    /// Whether it is a form of `require` or of `watch`, which implies `require`.
    pub fn is_requirement(self) -> bool {
        matches!(self, Self::Require | Self::RequireAny | Self::Watch | Self::WatchAny)
    }
}

/// One requisite of a state, resolved to one other state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub requisite: Requisite,
    /// The index of the chunk that the requisite refers to, which is never a prereq check.
    pub target: usize,
}
