//! Targets, formats and exit codes.

use std::process::Stdio;

use brine_integration_tests::harness::*;
use serde_json::{Value as Json, json};

#[test]
fn targets_choose_minions() {
    let fleet = Fleet::start(3);
    let chosen = |target: &[&str]| -> Vec<String> {
        let output = fleet.brine(&[&["-t", "100", "--out=jsonl"], target, &["test.ping"]].concat());
        output
            .records()
            .iter()
            .map(|run| format!("{} {}", run.field("minion"), run.field("status")))
            .collect()
    };
    assert_eq!(chosen(&["m[!2]"]), ["m1 succeeded", "m3 succeeded"]);
    assert_eq!(chosen(&["-L", "m2,m9,m2"]), ["m2 succeeded", "m9 undelivered"]);
    fleet.brine(&["web*", "test.ping"]).exits(2).says("No minions matched");
    fleet.brine(&["-L", "m8,m9", "test.ping", "--async"]).exits(2);
}

#[test]
fn nested_and_json_output_are_salts() {
    let fleet = Fleet::start(2);
    let shows = |arguments: &[&str], code, expected: &str| {
        let output = fleet.brine(&[&["-t", "100"], arguments].concat()).exits(code);
        assert_eq!(output.stdout, expected);
        output
    };
    shows(&["m1", "test.ping"], 0, "m1:\n    True\n");
    shows(&["m1", "cmd.run", "true"], 0, "m1:\n");
    shows(&["m1", "cmd.run", "echo a; echo b; exit 3"], 1, "m1:\n    a\n    b\n")
        .says("m1: failed: The command exited with status 3.");
    shows(&["m1", "cmd.run", "exit 3", "--out=json"], 1, "{\n    \"m1\": \"\"\n}\n");
    shows(
        &["*", "--out", "json", "--static", "test.ping"],
        0,
        "{\n    \"m1\": true,\n    \"m2\": true\n}\n",
    );

    let output = fleet.brine(&["-t", "100", "*", "no.such", "--out=json"]).exits(1);
    let objects: Vec<Json> = serde_json::Deserializer::from_str(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert_eq!(objects.len(), 2);
    assert!(
        objects
            .iter()
            .flat_map(|object| object.as_object().unwrap().values())
            .all(|value| value.as_str().unwrap().starts_with("rejected: "))
    );
}

#[test]
fn a_jsonl_record_has_every_field() {
    let fleet = Fleet::start(1);
    let run = fleet.run("m1", "echo hi");
    let expected = json!({
        "jid": run["jid"], "minion": "m1", "function": "cmd.run", "status": "succeeded", "ran": true, "retcode": 0,
        "signal": null, "reason": null, "return": "hi", "truncated_bytes": 0, "started_at": run["started_at"],
        "duration_ms": run["duration_ms"].as_u64().unwrap(), "late": null, "current_state": null,
    });
    assert_eq!(*run, expected);
    assert_eq!(
        (run.field("jid").len(), run.field("started_at").len()),
        (20, "2026-01-01T00:00:00.000Z".len())
    );
}

#[test]
fn stream_prints_lines_while_the_command_runs_and_only_once() {
    let fleet = Fleet::start(2);
    let cli = fleet.background(&[
        "-t",
        "100",
        "--stream",
        "*",
        "cmd.run",
        &format!("echo a; {}; printf b", Fleet::GATE),
    ]);
    cli.wait_for("m1: a\n");
    cli.wait_for("m2: a\n");
    fleet.open_gate();
    let output = cli.finish().exits(0);
    let mut lines: Vec<&str> = output.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["m1: a", "m1: b", "m2: a", "m2: b"]);
}

#[test]
fn ctrl_c_detaches_and_the_job_goes_on() {
    let fleet = Fleet::start(1);
    let cli = fleet.background(&[
        "-t",
        "100",
        "--stream",
        "m1",
        "cmd.run",
        &format!("echo a; {}", Fleet::GATE),
    ]);
    cli.wait_for("m1: a");
    cli.signal(Signal::SIGINT);
    let job = fleet.brine(&["jobs", "list", "--out=jsonl"]).record();
    let jid = job.field("jid");
    cli.finish()
        .exits(130)
        .says(&format!("brine jobs attach {jid}"))
        .says(&format!("brine jobs cancel {jid}"));

    fleet.show(job.field("request_id")).is("running", true);
    fleet.open_gate();
    fleet.attach(jid).is("succeeded", true);
}

#[test]
fn jobs_are_listed_and_an_unknown_one_is_exit_1() {
    let fleet = Fleet::start(1);
    let jids = ["exit 0", "exit 1", "exit 0"]
        .map(|command| fleet.run("m1", command).field("jid").to_owned());
    let listing = fleet.brine(&["jobs", "list", "-n", "2"]).exits(0).says("older jobs").stdout;
    let rows: Vec<&str> = listing.lines().collect();
    assert_eq!(rows.len(), 3);
    assert!(
        rows[1].starts_with(&jids[1])
            && rows[1].contains("1 failed")
            && rows[1].ends_with("cmd.run 'exit 1'")
    );
    assert!(fleet.brine(&["jobs", "cancel", &jids[0]]).exits(0).stdout.contains("already ended"));

    for action in ["show", "attach", "cancel"] {
        fleet.brine(&["jobs", action, "20000101000000000000"]).exits(1).says("there is no job");
    }
    fleet.brine(&["jobs", "output", &jids[0], "m9"]).exits(1).says("no run on m9");
}

#[test]
fn minions_shows_who_is_up() {
    let mut fleet = Fleet::start(2);
    fleet.stop("m2");
    fleet.wait_until_up(1);
    fleet.restart(MASTER);
    fleet.wait_until_up(1);
    let minions = fleet.brine(&["minions", "--out=jsonl"]).exits(0).records();
    assert_eq!((minions[0].field("state"), minions[1].field("state")), ("up", "down"));
    assert_eq!(minions[1].field("version"), brine_messages::VERSION);
    assert!(minions[1]["last_seen"].is_string());
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let fleet = Fleet::start(1);
    let mut command = fleet.cli(&["-t", "100", "m1", "cmd.run", "seq 100000"]);
    let mut cli = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(cli.stdout.take());
    let output = cli.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(141), &b""[..]));
}

#[test]
fn a_root_dir_too_deep_for_a_socket_name_works() {
    let mut fleet = Fleet::new("");
    let root = fleet.path(&"deep/".repeat(30));
    std::fs::write(fleet.path("master/master.d/z.conf"), format!("root_dir: {}", root.display()))
        .unwrap();
    fleet.start_service(MASTER);
    fleet.brine(&["key", "-L"]).exits(0);
}

#[test]
fn ctrl_c_works_while_stdout_is_blocked() {
    let fleet = Fleet::start(1);
    let mut command = fleet.cli(&["-t", "100", "m1", "cmd.run", "seq 100000"]);
    let mut cli = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    until("it prints", || brine_sys::descriptors::bytes_waiting(cli.stdout.as_ref().unwrap()) > 0);
    process(&cli.id().to_string()).signal(Signal::SIGINT);
    assert_eq!(cli.wait().unwrap().code(), Some(130));
}
