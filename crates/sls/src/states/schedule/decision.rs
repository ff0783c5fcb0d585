//! What the results of a state's requisites mean for that state.

use crate::states::Link;
use crate::states::Requisite::{
    self, Listen, Onchanges, OnchangesAny, Onfail, OnfailAll, OnfailAny, Prereq, Require,
    RequireAny, Watch, WatchAny,
};

/// As much of a step's result as requisites look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepResult {
    /// Salt's `result`: `None` if a dry run predicts changes.
    pub result: Option<bool>,
    pub has_changes: bool,
}

impl StepResult {
    pub fn has_failed(self) -> bool {
        self.result == Some(false)
    }

    /// A state that has failed wakes no `watch` or `onchanges`, whatever it has changed.
    fn has_changed(self) -> bool {
        self.has_changes && !self.has_failed()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Run the step. `changed` has the states that it watches or listens to and that have changed.
    Run { changed: Vec<usize> },
    /// The step fails without running, because these requisites have failed.
    Blocked(Vec<Blocker>),
    /// The step succeeds without running.
    Skip(Skip),
}

/// A failed requisite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub state: usize,
    /// If the state has not run, and only its prereq check has failed: the index of that check.
    pub prereq_check: Option<usize>,
}

/// Why a state need not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    /// No target of its `prereq` would change anything.
    PrereqUnchanged,
    /// The states that its `onfail` names have not failed.
    NoFailure,
    /// No state that its `onchanges` names has changed.
    NoChanges,
}

impl Skip {
    /// Salt's comment for the skipped state.
    pub fn comment(self) -> &'static str {
        match self {
            Self::PrereqUnchanged => "No changes detected",
            Self::NoFailure => "State was not run because onfail req did not change",
            Self::NoChanges => "State was not run because none of the onchanges reqs changed",
        }
    }
}

/// A link with the result of its target. For a `prereq`, that is the result of the target's check.
pub(super) struct Finished {
    pub link: Link,
    pub result: StepResult,
    /// As in [`Blocker`].
    pub prereq_check: Option<usize>,
}

impl Finished {
    fn as_blocker(&self) -> Blocker {
        Blocker { state: self.link.target, prereq_check: self.prereq_check }
    }
}

fn of_kinds<'a>(
    links: &'a [Finished],
    kinds: &'static [Requisite],
) -> impl Iterator<Item = &'a Finished> {
    links.iter().filter(move |finished| kinds.contains(&finished.link.requisite))
}

fn blockers(links: &[Finished]) -> Vec<Blocker> {
    let mut blockers: Vec<Blocker> = of_kinds(links, &[Require, Watch, Prereq])
        .filter(|finished| finished.result.has_failed())
        .map(Finished::as_blocker)
        .collect();
    for any in [&[RequireAny], &[WatchAny]] {
        if of_kinds(links, any).all(|finished| finished.result.has_failed()) {
            blockers.extend(of_kinds(links, any).map(Finished::as_blocker));
        }
    }
    blockers
}

fn reason_to_skip(links: &[Finished]) -> Option<Skip> {
    // Whether the state has requisites of these kinds, and none of their results passes the test.
    let none_passes = |kinds: &'static [Requisite], test: fn(StepResult) -> bool| {
        let mut results = of_kinds(links, kinds).map(|finished| finished.result).peekable();
        results.peek().is_some() && !results.any(test)
    };
    if none_passes(&[Prereq], |check| check.result.is_none()) {
        Some(Skip::PrereqUnchanged)
    } else if none_passes(&[Onfail], StepResult::has_failed)
        || none_passes(&[OnfailAny], StepResult::has_failed)
        || of_kinds(links, &[OnfailAll]).any(|finished| !finished.result.has_failed())
    {
        Some(Skip::NoFailure)
    } else if none_passes(&[Onchanges, OnchangesAny], StepResult::has_changed) {
        Some(Skip::NoChanges)
    } else {
        None
    }
}

/// The decision for a state, or for its prereq check.
pub(super) fn for_state(links: &[Finished]) -> Decision {
    let blockers = blockers(links);
    if !blockers.is_empty() {
        return Decision::Blocked(blockers);
    }
    if let Some(reason) = reason_to_skip(links) {
        return Decision::Skip(reason);
    }
    let changed = of_kinds(links, &[Watch, WatchAny]).filter(|it| it.result.has_changed());
    Decision::Run { changed: changed.map(|finished| finished.link.target).collect() }
}

/// Whether a state has a listener step. The changes of a failed state count too, so that the run
/// reports the listener as blocked.
pub(super) fn wakes_listener(links: &[Finished]) -> bool {
    of_kinds(links, &[Listen]).any(|finished| finished.result.has_changes)
}

/// A failed requisite blocks a listener, and so does a failed state that it listens to: a service
/// must not restart with a config that is broken or half written.
pub(super) fn for_listener(links: &[Finished]) -> Decision {
    let failed = of_kinds(links, &[Listen]).filter(|finished| finished.result.has_failed());
    let blockers: Vec<Blocker> = failed.map(Finished::as_blocker).chain(blockers(links)).collect();
    if !blockers.is_empty() {
        return Decision::Blocked(blockers);
    }
    let changed = of_kinds(links, &[Listen]).filter(|finished| finished.result.has_changes);
    Decision::Run { changed: changed.map(|finished| finished.link.target).collect() }
}
