//! What the results of earlier states mean for a later one.

use brine_module_api::state::plan::Report;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the watched states that have changed.
    Run(Vec<usize>),
    /// These have failed.
    Blocked(Vec<usize>),
    Needless(&'static str),
}

/// Each is the name of a requisite, a state, and its report: for `prereq`, that of its trial.
pub fn judge(earlier: &[(&str, usize, &Report)]) -> Verdict {
    let of = |names: &'static [&str]| {
        earlier
            .iter()
            .filter(move |(name, ..)| names.contains(name))
            .map(|(_, at, report)| (*at, *report))
    };
    let has_failed = |(_, report): &(usize, &Report)| report.result == Some(false);
    let has_changed = |it: &(usize, &Report)| !has_failed(it) && it.1.has_changes();

    let mut failed: Vec<usize> =
        of(&["require", "watch", "prereq"]).filter(has_failed).map(|(at, _)| at).collect();
    for any in [&["require_any"], &["watch_any"]] {
        if of(any).all(|it| has_failed(&it)) {
            failed.extend(of(any).map(|(at, _)| at));
        }
    }
    // `None` where the state has no such requisite.
    let any = |names, test: &dyn Fn(&(usize, &Report)) -> bool| {
        of(names).map(|it| test(&it)).reduce(|a, b| a || b)
    };
    let changes = any(&["onchanges", "onchanges_any"], &has_changed);
    let failures = [
        any(&["onfail"], &has_failed),
        any(&["onfail_any"], &has_failed),
        any(&["onfail_all"], &|it| !has_failed(it)).map(|one_is_fine| !one_is_fine),
    ];
    if !failed.is_empty() {
        Verdict::Blocked(failed)
    } else if any(&["prereq"], &|(_, trial)| trial.result.is_none()) == Some(false) {
        Verdict::Needless("No changes detected")
    } else if failures.contains(&Some(false)) {
        Verdict::Needless("State was not run because onfail req did not change")
    } else if changes == Some(false) {
        Verdict::Needless("State was not run because none of the onchanges reqs changed")
    } else {
        Verdict::Run(of(&["watch", "watch_any"]).filter(has_changed).map(|(at, _)| at).collect())
    }
}
