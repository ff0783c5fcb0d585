//! The requisite scheduler: states and the results so far go in, and the steps that are ready come
//! out.
//!
//! It runs nothing itself. Its driver takes a step from [`Scheduler::ready`], carries it out, and
//! gives the result to [`Scheduler::record`]. Those results are all the state that it has, so
//! recording them again in a new scheduler, in any order, resumes a run.

mod decision;

use std::collections::HashMap;

use super::{Chunk, Link, Requisite};
use decision::Finished;
pub use decision::{Blocker, Decision, Skip, StepResult};

/// One state, as the scheduler needs to know it. Steps and links name a state by its index.
pub struct State<'a> {
    pub chunk: &'a Chunk,
    pub links: &'a [Link],
    /// False for a state that this run leaves out, as `state.sls_id` does.
    pub is_wanted: bool,
    /// The run halts if this state fails.
    pub failhard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// The state itself.
    Apply,
    /// A dry run of the target of a `prereq`, to learn whether that state would change anything.
    /// It is never applied, and is not among the run's results.
    PrereqCheck,
    /// The state's `mod_watch`, after all states, because a state that it listens to has changed.
    Listener,
}

/// Names one step of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepId {
    pub state: usize,
    pub kind: StepKind,
}

/// A step whose requisites all have their results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub id: StepId,
    pub decision: Decision,
}

pub struct Scheduler<'a> {
    states: Vec<State<'a>>,
    /// For each target of a `prereq`, the index of its prereq check.
    prereq_checks: HashMap<usize, usize>,
    /// By position in the run: first one for each state, and then one for each state's listener.
    results: Vec<Option<StepResult>>,
    /// No step before this position is left to do. It saves `ready` from looking at them all again.
    first_pending: usize,
    is_halted: bool,
}

impl<'a> Scheduler<'a> {
    /// The states are in their order of execution, as [`High::low`](super::High::low) gives it.
    pub fn new(states: Vec<State<'a>>) -> Self {
        let mut scheduler = Self {
            prereq_checks: find_prereq_checks(&states),
            results: vec![None; 2 * states.len()],
            states,
            first_pending: 0,
            is_halted: false,
        };
        scheduler.advance();
        scheduler
    }

    /// The steps that may begin now, in their order of execution. A step stays ready until its
    /// result is recorded. A driver that always takes the first gets Salt's order, and the run is
    /// over when there is none.
    pub fn ready(&self) -> impl Iterator<Item = Step> {
        let count = self.states.len();
        let end = if self.is_halted {
            0
        } else if self.first_pending < count {
            // Listeners wait for all states.
            count
        } else {
            2 * count
        };
        (self.first_pending..end)
            .filter(move |position| self.is_pending(*position))
            .filter_map(move |position| self.step_at(position))
    }

    /// Takes the result of a step. One that was blocked counts as failed, and one that was skipped
    /// as succeeded, both without changes.
    pub fn record(&mut self, id: StepId, result: StepResult) {
        let position = match id.kind {
            StepKind::Apply | StepKind::PrereqCheck => id.state,
            StepKind::Listener => self.states.len() + id.state,
        };
        self.results[position] = Some(result);
        self.is_halted |= result.has_failed()
            && id.kind != StepKind::PrereqCheck
            && self.states[id.state].failhard;
        self.advance();
    }

    /// Whether `failhard` has ended the run.
    pub fn is_halted(&self) -> bool {
        self.is_halted
    }

    fn advance(&mut self) {
        while self.first_pending < self.results.len() && !self.is_pending(self.first_pending) {
            self.first_pending += 1;
        }
    }

    /// Whether there is a step at this position that has no result yet.
    fn is_pending(&self, position: usize) -> bool {
        if self.results[position].is_some() {
            return false;
        }
        let Some(at) = position.checked_sub(self.states.len()) else {
            return self.states[position].is_wanted;
        };
        let state = &self.states[at];
        state.is_wanted
            && !state.chunk.is_prereq_check
            && decision::wakes_listener(&self.finished_links(at, self.states.len()))
    }

    /// `None` while one of the step's requisites has no result.
    fn step_at(&self, position: usize) -> Option<Step> {
        if let Some(state) = position.checked_sub(self.states.len()) {
            let decision = decision::for_listener(&self.finished_links(state, self.states.len()));
            return Some(Step { id: StepId { state, kind: StepKind::Listener }, decision });
        }
        let State { chunk, links, .. } = self.states[position];
        let is_awaited = |link: &Link| {
            link.requisite != Requisite::Listen
                && self.source_of(link).is_some_and(|at| at < position && self.is_pending(at))
        };
        if links.iter().any(is_awaited) {
            return None;
        }
        let kind = if chunk.is_prereq_check { StepKind::PrereqCheck } else { StepKind::Apply };
        let decision = decision::for_state(&self.finished_links(position, position));
        Some(Step { id: StepId { state: position, kind }, decision })
    }

    /// The position of the step whose result the link looks at.
    fn source_of(&self, link: &Link) -> Option<usize> {
        match link.requisite {
            Requisite::Prereq => self.prereq_checks.get(&link.target).copied(),
            _ => Some(link.target),
        }
    }

    /// The state's links that have a result from before position `end`. Later results are left
    /// out, so that a decision does not depend on which steps happened to finish first. In a chain
    /// of `prereq`s, one prereq check can have a link to a later one.
    fn finished_links(&self, state: usize, end: usize) -> Vec<Finished> {
        let earlier = &self.results[..end];
        let result_at = |position: usize| earlier.get(position).copied().flatten();
        let finished = |link: &Link| {
            let source = self.source_of(link)?;
            let prereq_check = result_at(link.target).is_none().then_some(source);
            Some(Finished { link: *link, result: result_at(source)?, prereq_check })
        };
        self.states[state].links.iter().filter_map(finished).collect()
    }
}

/// A prereq check is a copy of its state's chunk, so the two have the same key.
fn find_prereq_checks(states: &[State]) -> HashMap<usize, usize> {
    let mut by_key = HashMap::new();
    for (at, state) in states.iter().enumerate() {
        if state.chunk.is_prereq_check && state.is_wanted {
            by_key.insert(state.chunk.key(), at);
        }
    }
    let targets = states.iter().enumerate().filter(|(_, state)| !state.chunk.is_prereq_check);
    targets.filter_map(|(at, state)| Some((at, *by_key.get(&state.chunk.key())?))).collect()
}

#[cfg(test)]
mod tests;
