//! The scheduler, driven with made-up results.

use super::*;
use crate::states::links;
use crate::{InMemory, Matches};

/// The states of an SLS. Each line of its text is an id and that state's arguments.
struct Compiled {
    chunks: Vec<Chunk>,
    links: Vec<Vec<Link>>,
}

impl Compiled {
    fn new(lines: &[&str]) -> Self {
        let declare = |line: &&str| {
            let (id, arguments) = line.split_once(' ').unwrap_or((line, ""));
            format!("{id}: {{test.nop: [{arguments}]}}\n")
        };
        let text: String = lines.iter().map(declare).collect();
        let mut tree =
            InMemory(vec![("t.sls".into(), text.into())]).into_tree("m1".parse().unwrap());
        let high = tree.high(&Matches::named("base", ["t".into()])).unwrap();
        let chunks = high.resolve().unwrap().low().unwrap();
        Self { links: links(&chunks).unwrap(), chunks }
    }

    /// A state whose id starts with `unwanted` is left out.
    fn scheduler(&self) -> Scheduler<'_> {
        let states = self.chunks.iter().zip(&self.links).map(|(chunk, links)| State {
            chunk,
            links,
            is_wanted: !chunk.id.starts_with("unwanted"),
            failhard: chunk.data.contains_key("failhard"),
        });
        Scheduler::new(states.collect())
    }

    /// A state that runs fails if its id starts with `bad`, and has changes if it starts with `bad`
    /// or `new`.
    fn result_of(&self, step: &Step) -> StepResult {
        let id = &self.chunks[step.id.state].id;
        let (result, has_changes) = match step.decision {
            Decision::Blocked(_) => (Some(false), false),
            Decision::Skip(_) => (Some(true), false),
            _ if id.starts_with("bad") => (Some(false), true),
            _ if !id.starts_with("new") => (Some(true), false),
            _ if step.id.kind == StepKind::PrereqCheck => (None, true),
            _ => (Some(true), true),
        };
        StepResult { result, has_changes }
    }

    /// For example `listener a on new`, or `b blocked by bad`.
    fn describe(&self, step: &Step) -> String {
        let id = |state: usize| self.chunks[state].id.as_str();
        let mut words = match step.id.kind {
            StepKind::Apply => vec![],
            StepKind::PrereqCheck => vec!["check"],
            StepKind::Listener => vec!["listener"],
        };
        words.push(id(step.id.state));
        match &step.decision {
            Decision::Run { changed } if changed.is_empty() => {}
            Decision::Run { changed } => {
                words.push("on");
                words.extend(changed.iter().map(|state| id(*state)));
            }
            Decision::Blocked(blockers) => {
                words.push("blocked by");
                for blocker in blockers {
                    words.extend(blocker.prereq_check.map(|_| "check"));
                    words.push(id(blocker.state));
                }
            }
            Decision::Skip(Skip::PrereqUnchanged) => words.push("skipped for prereq"),
            Decision::Skip(Skip::NoFailure) => words.push("skipped for onfail"),
            Decision::Skip(Skip::NoChanges) => words.push("skipped for onchanges"),
        }
        words.join(" ")
    }

    fn describe_all(&self, steps: &[Step]) -> String {
        steps.iter().map(|step| self.describe(step)).collect::<Vec<_>>().join(", ")
    }

    /// Takes the first step that is ready, until there is none.
    fn run(&self, scheduler: &mut Scheduler) -> Vec<Step> {
        let mut steps = Vec::new();
        loop {
            let Some(step) = scheduler.ready().next() else { return steps };
            scheduler.record(step.id, self.result_of(&step));
            steps.push(step);
        }
    }
}

#[test]
fn each_requisite_decides_by_the_results_of_its_targets() {
    for (requisites, expected) in [
        ("require: [good, new]", "it"),
        ("require: [good, bad]", "it blocked by bad"),
        ("require_any: [good, bad]", "it"),
        ("require_any: [bad, bad2]", "it blocked by bad bad2"),
        ("require_any: [bad], watch: [bad2]", "it blocked by bad2 bad"),
        ("watch: [good]", "it"),
        ("watch: [good, new]", "it on new"),
        ("watch: [bad, new]", "it blocked by bad"),
        ("watch_any: [bad, new]", "it on new"),
        ("watch_any: [bad, good]", "it"),
        ("watch_any: [bad]", "it blocked by bad"),
        ("onchanges: [good, new]", "it"),
        ("onchanges: [good, bad]", "it skipped for onchanges"),
        ("onchanges: [good], onchanges_any: [new]", "it"),
        ("onfail: [good, bad]", "it"),
        ("onfail: [good]", "it skipped for onfail"),
        ("onfail: [bad], onfail_any: [good]", "it skipped for onfail"),
        ("onfail_any: [new, bad]", "it"),
        ("onfail_all: [good, bad]", "it skipped for onfail"),
        ("onfail_all: [bad, bad2]", "it"),
        ("onfail: [good], onchanges: [good]", "it skipped for onfail"),
        ("onfail: [good], require: [bad]", "it blocked by bad"),
    ] {
        let states = Compiled::new(&["good", "new", "bad", "bad2", &format!("it {requisites}")]);
        let steps = states.run(&mut states.scheduler());
        let expected = format!("good, new, bad, bad2, {expected}");
        assert_eq!(states.describe_all(&steps), expected, "{requisites}");
    }
}

/// States, and the steps of their run.
const RUNS: &[(&[&str], &str)] = &[
    (&["a require: [b]", "b"], "b, a"),
    (&["bad", "a require: [bad]", "b require: [a]"], "bad, a blocked by bad, b blocked by a"),
    (&["new", "a prereq: [new]"], "check new, a, new"),
    (&["good", "a prereq: [good]"], "check good, a skipped for prereq, good"),
    (&["new", "bad prereq: [new]"], "check new, bad, new blocked by bad"),
    (&["bad", "a prereq: [bad]"], "check bad, a blocked by check bad, bad blocked by a"),
    (&["a listen: [new]", "new", "b"], "a, new, b, listener a on new"),
    (&["a", "new listen_in: [a]"], "a, new, listener a on new"),
    (&["a listen: [good]", "good"], "a, good"),
    (&["a listen: [new, bad]", "new", "bad"], "a, new, bad, listener a blocked by bad"),
    (
        &["new", "bad", "a listen: [new], require: [bad]"],
        "new, bad, a blocked by bad, listener a blocked by bad",
    ),
    (&["new", "a listen: [new], onfail: [new]"], "new, a skipped for onfail, listener a on new"),
    (&["new", "unwanted listen: [new]", "a listen: [unwanted]"], "new, a"),
];

#[test]
fn prereq_checks_come_first_and_listeners_last() {
    for (lines, expected) in RUNS {
        let states = Compiled::new(lines);
        assert_eq!(states.describe_all(&states.run(&mut states.scheduler())), *expected);
    }
}

#[test]
fn failhard_halts_the_run_but_not_in_a_prereq_check() {
    for (lines, expected) in [
        (&["new", "a listen: [new]", "bad failhard: true", "b"][..], "new, a, bad"),
        (&["bad", "a require: [bad], failhard: true", "b"], "bad, a blocked by bad"),
        (
            &["bad failhard: true", "a prereq: [bad]", "b"],
            "check bad, a blocked by check bad, bad blocked by a",
        ),
    ] {
        let states = Compiled::new(lines);
        let mut scheduler = states.scheduler();
        assert_eq!(states.describe_all(&states.run(&mut scheduler)), expected);
        assert!(scheduler.is_halted());
    }
}

#[test]
fn states_that_wait_for_nothing_are_ready_together() {
    let states =
        Compiled::new(&["new", "a require: [new]", "b listen: [new]", "c require: [a, b]"]);
    let mut scheduler = states.scheduler();
    for expected in ["new, b", "a", "c", "listener b on new", ""] {
        let ready: Vec<Step> = scheduler.ready().collect();
        assert_eq!(states.describe_all(&ready), expected);
        for step in ready {
            scheduler.record(step.id, states.result_of(&step));
        }
    }
}

#[test]
fn a_run_resumes_from_its_results_in_any_order() {
    let mut random = fastrand::Rng::with_seed(1);
    for (lines, _) in RUNS {
        let states = Compiled::new(lines);
        let steps = states.run(&mut states.scheduler());
        for cut in 0..=steps.len() {
            let mut done = steps[..cut].to_vec();
            random.shuffle(&mut done);
            let mut resumed = states.scheduler();
            for step in done {
                resumed.record(step.id, states.result_of(&step));
            }
            assert_eq!(states.run(&mut resumed), steps[cut..], "{lines:?} from step {cut}");
        }
    }
}
