//! How the results of states are shown and published.

use brine_integration_tests::harness::*;
use serde_json::json;

#[test]
fn results_are_shown_in_salts_layout() {
    let fleet = Fleet::start(1);
    fleet.serve_states(
        "a: test.nop\nb: {test.fail_with_changes: [name: bee, comment: \"one\\ntwo\\e[2J\"]}",
    );
    let show = |flags: &[&str]| {
        let text = fleet.brine(&[&["m1", "state.apply", "t"], flags].concat()).exits(1).stdout;
        let is_timed = |line: &&str| {
            ["Started: ", "Duration: ", "Total run time: "]
                .iter()
                .any(|label| line.trim_start().starts_with(label))
        };
        text.lines()
            .filter(|line| !is_timed(line))
            .map(|line| line.split(" - Started").next().unwrap().trim_end())
            .collect::<Vec<_>>()
            .join("\n")
    };
    let full = r"----------
          ID: b
    Function: test.fail_with_changes
        Name: bee
      Result: False
     Comment: one
              two\x1b[2J
     Changes:
              ----------
              testing:
                  ----------
                  new:
                      Something pretended to change
                  old:
                      Unchanged

Summary for m1
------------
Succeeded: 1 (changed=1)
Failed:    1
------------
Total states run:     2";

    assert_eq!(show(&["--state-verbose=False"]), format!("m1:\n{full}"));
    assert_eq!(
        show(&["--state-output", "mixed"]),
        format!("m1:\n  Name: a - Function: test.nop - Result: Clean\n{full}")
    );
    assert!(
        show(&["--state-output=terse_id"])
            .contains("  Name: b - Function: test.fail_with_changes - Result: Failed")
    );
    assert!(show(&["--out=grouped"]).ends_with("Clean: 1"));
    fleet.serve_states("$W: {file.missing: [colour: red]}");
    assert!(show(&["--out=grouped"]).contains("Warning: t.sls:1: "));
}

#[test]
fn each_start_and_result_is_an_event_and_no_log_hides_what_it_should() {
    let fleet = Fleet::start(1);
    let events = fleet.background(&["events", "--out=jsonl"]);
    events.wait_for("Listening");
    let sls = "
secret: {cmd.run: [name: echo 42x, no_log: true, fire_event: done]}
large: {cmd.run: [name: seq 100000, output_loglevel: quiet]}";
    let run = fleet.apply(sls, &[]).has_states("secret changed, large changed");
    events.wait_for("/ret/m1");
    events.signal(Signal::SIGINT);
    let events = events.finish();

    let steps: Vec<_> = events
        .records()
        .into_iter()
        .filter(|event| event.field("topic").ends_with("/state/m1"))
        .collect();
    let told: Vec<_> = steps
        .iter()
        .map(|event| json!([event["data"]["number"], event["data"]["result"]["result"]]))
        .collect();
    assert_eq!(json!(told), json!([[1, null], [1, true], [2, null], [2, true]]));
    assert!(
        events.stdout.contains(&format!("event/salt/state_result/{}/m1/done", run.field("jid")))
    );
    assert_eq!(fleet.brine(&["jobs", "output", run.field("jid"), "m1", "--stderr"]).stdout, "");
    assert!(!events.stdout.contains("42x") && !run.to_string().contains("42x"));
    assert_eq!(run.state("large")["changes"]["stdout"].as_str().unwrap().lines().count(), 100_000);
}
