//! Compares the master's record of each run with the witness files, in which the commands
//! themselves noted their start and their end.

use std::collections::HashMap;

use brine_messages::v1::{Outcome, Run, Status};
use brine_proto::client::Client;

use super::load::{Script, Sent};
use super::rollback::Rollback;
use super::{MINIONS, Report};

/// How many times a run has noted its start, and its end, in the witness files.
#[derive(Clone, Copy, Default)]
struct Marks {
    started: u32,
    finished: u32,
}

/// Which checks a rollback of the store relaxes for a run. Running twice is never exempt.
#[derive(Clone, Copy, Default)]
struct Exemptions {
    /// The run was open in the restored copy, so `lost` replaces any outcome that it got after the
    /// copy.
    reopened: bool,
    /// As `reopened`, but the masters' whole disks went back. A master could then end the run in
    /// another way before a minion revealed the rollback.
    reopened_unnoticed: bool,
    /// The minion may have delivered the outcome in the commits that were lost.
    report_lost: bool,
}

pub struct Witnesses(HashMap<String, Marks>);

impl Witnesses {
    pub fn new(started: &str, finished: &str) -> Self {
        let mut marks: HashMap<String, Marks> = HashMap::new();
        started.lines().for_each(|name| marks.entry(name.into()).or_default().started += 1);
        finished.lines().for_each(|name| marks.entry(name.into()).or_default().finished += 1);
        Self(marks)
    }
}

pub async fn compare(
    client: &mut Client,
    sent: &[Sent],
    mut witnesses: Witnesses,
    rollbacks: &[Rollback],
    report: &mut Report,
) {
    let is_forgotten = |jid: &str| rollbacks.iter().any(|it| it.has_forgotten(jid));
    for (name, marks) in witnesses.0.extract_if(|name, _| is_forgotten(name)) {
        report.violations.extend((marks.started > 1).then(|| format!("{name} ran twice")));
    }
    let forgotten = MINIONS * sent.iter().filter(|job| is_forgotten(&job.jid)).count();
    report
        .outcomes
        .insert("forgotten with their job, as the store went back".into(), forgotten as u32);
    report.runs += forgotten;

    let sent = Vec::from_iter(sent.iter().filter(|job| !is_forgotten(&job.jid)));
    let stored = client.jobs(usize::MAX).await.unwrap().len();
    if stored != sent.len() {
        report.violations.push(format!("{} submissions have made {stored} jobs", sent.len()));
    }
    for job in sent {
        let runs = client.runs(&job.jid, "").await.unwrap().runs;
        if (runs.len(), job.runs.len()) != (MINIONS, MINIONS) {
            report.violations.push(format!("job {} has lost some of its runs", job.jid));
        }
        for (run, first_seen) in runs.iter().zip(&job.runs) {
            let name = format!("{}:{}", run.jid, run.minion);
            let marks = witnesses.0.remove(&name).unwrap_or_default();
            let output = read_output(client, run).await;
            let reopening =
                || rollbacks.iter().filter(|it| it.may_have_reopened(&job.jid, job.ended_at));
            let exemptions = Exemptions {
                reopened: reopening().next().is_some(),
                reopened_unnoticed: reopening().any(|rollback| rollback.with_whole_disk),
                report_lost: rollbacks.iter().any(|rollback| rollback.had_spool(&name)),
            };
            if let Err(violation) =
                check_run(run, first_seen, marks, &job.script, &output, exemptions)
            {
                report.violations.push(format!("{name} {violation}: {:.600}", format!("{run:?}")));
            }
            let late = run.late.as_ref().map(|late| format!(", then {}", late.status().name()));
            let label = format!("{}{}", run.status().name(), late.unwrap_or_default());
            *report.outcomes.entry(label).or_default() += 1;
            report.runs += 1;
        }
    }
    report.violations.extend(witnesses.0.keys().map(|name| format!("{name} ran, and is unknown")));
}

async fn read_output(client: &mut Client, run: &Run) -> Vec<u8> {
    let (mut bytes, mut position) = (Vec::new(), 0);
    while position < run.output_end {
        let page = client.output(&run.jid, &run.minion, position).await.unwrap();
        page.chunks.iter().for_each(|chunk| bytes.extend_from_slice(&chunk.data));
        position = page.next;
    }
    bytes
}

/// Checks one run against the guarantees. `first_seen` is the run as the client saw it end.
fn check_run(
    run: &Run,
    first_seen: &Run,
    marks: Marks,
    script: &Script,
    output: &[u8],
    exemptions: Exemptions,
) -> Result<(), &'static str> {
    let require = |holds: bool, violation| if holds { Ok(()) } else { Err(violation) };
    let outcome = run.outcome.as_ref().ok_or("has no outcome")?;
    let without_value = |outcome: &Outcome| Outcome { value: None, ..outcome.clone() };
    let is_rolled_back = exemptions.reopened && outcome.reason.contains("store has gone back");
    let is_unnoticed = exemptions.reopened_unnoticed && !is_rolled_back;
    let is_unchanged =
        Some(without_value(outcome)) == first_seen.outcome.as_ref().map(without_value);
    require(is_unchanged || is_rolled_back || is_unnoticed, "has changed its outcome")?;
    require(marks.started <= 1 && marks.finished <= 1, "ran twice")?;
    let expected = script.output(&format!("{}:{}", run.jid, run.minion));
    require(
        expected.as_bytes().starts_with(output),
        "has output missing, doubled or out of order",
    )?;

    let last = run.late.as_ref().unwrap_or(outcome);
    let denies_its_start = last.ran == Some(false) && marks.started > 0;
    require(!denies_its_start || is_unnoticed, "ran, and says that it did not")?;
    // The command prints its last line of output before it notes its end.
    let is_whole = output.len() == expected.len();
    let has_its_supervisor = last.status() != Status::Interrupted && last.duration_ms.is_some();
    require(
        is_whole || marks.finished == 0 || !has_its_supervisor,
        "has the end of its output missing",
    )?;
    match last.status() {
        Status::Succeeded | Status::Failed => {
            require(marks.finished == 1, "did not run to its end, and says that it did")?;
            require(last.retcode == Some(script.exit_code), "has the wrong exit code")?;
            require(
                (last.status() == Status::Succeeded) == (script.exit_code == 0),
                "has the wrong status",
            )?;
            require(is_whole, "has the end of its output missing")
        }
        // No spool is ever deleted in this test, so a run that started must be reported in the end.
        Status::Lost => {
            let is_exempt = is_rolled_back || is_unnoticed || exemptions.report_lost;
            require(marks.started == 0 || is_exempt, "ran, and has no late outcome")
        }
        Status::Cancelled => require(script.cancelled, "is cancelled, and nobody asked"),
        Status::Killed | Status::Rejected => Err("has an outcome that no fault explains"),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lie_is_caught() {
        let script = Script::new(2, 0);
        let run = |status, ran| Run {
            jid: "j".into(),
            minion: "m".into(),
            outcome: Some(Outcome { retcode: Some(0), ..Outcome::new(status, Some(ran), "") }),
            ..Run::default()
        };
        let verdict = |run: &Run, seen: &Run, (started, finished), output: &str| {
            check_run(
                run,
                seen,
                Marks { started, finished },
                &script,
                output.as_bytes(),
                Exemptions::default(),
            )
            .err()
            .unwrap_or("")
        };
        let (good, whole) = (&run(Status::Succeeded, true), "j:m\n1\n2\nend\n");
        let (absent, lost) = (&run(Status::Undelivered, false), &run(Status::Lost, true));
        let cancelled = &run(Status::Cancelled, true);
        assert_eq!(verdict(good, good, (1, 1), whole), "");
        for (violation, words) in [
            (verdict(&Run::default(), good, (0, 0), ""), "no outcome"),
            (verdict(good, lost, (1, 1), whole), "changed"),
            (verdict(good, good, (2, 1), whole), "twice"),
            (verdict(good, good, (1, 0), whole), "did not run to its end"),
            (verdict(good, good, (1, 1), "j:m\n1\n1\n2\nend\n"), "doubled"),
            (verdict(good, good, (1, 1), "j:m\n1\n"), "missing"),
            (verdict(absent, absent, (1, 0), ""), "says that it did not"),
            (verdict(lost, lost, (1, 0), ""), "no late outcome"),
            (verdict(cancelled, cancelled, (1, 0), ""), "nobody asked"),
        ] {
            assert!(violation.contains(words), "{violation:?} lacks {words:?}");
        }
        let all = Exemptions { reopened: true, reopened_unnoticed: true, report_lost: true };
        let twice = Marks { started: 2, finished: 2 };
        assert_eq!(check_run(good, good, twice, &script, whole.as_bytes(), all), Err("ran twice"));
    }
}
