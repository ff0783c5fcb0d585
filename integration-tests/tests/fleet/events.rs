//! Subscribers, and clients in other languages.

use std::process::Command;

use brine_integration_tests::harness::*;

#[test]
fn a_minions_life_and_a_jobs_are_published_in_order() {
    let mut fleet = Fleet::start(0);
    let events = fleet.background(&["events", "--out=jsonl"]);
    events.wait_for("Listening");
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let run = fleet.run("m1", "echo hi");
    fleet.stop("m1");
    events.wait_for("brine/minion/m1/down");
    events.signal(Signal::SIGINT);

    let events = events.finish().exits(130).records();
    let topics: Vec<String> =
        events.iter().map(|event| event.field("topic").replace(run.field("jid"), "JID")).collect();
    let expected = [
        "key/m1",
        "minion/m1/up",
        "job/JID/new",
        "job/JID/started/m1",
        "job/JID/output/m1",
        "job/JID/ret/m1",
        "minion/m1/down",
    ];
    assert_eq!(topics, expected.map(|topic| format!("brine/{topic}")));
    assert_eq!(events[4]["data"]["chunks"][0]["text"], "hi\n");
    assert_eq!(events[5]["data"], *run);
}

#[test]
fn brine_events_says_when_it_misses_events_and_goes_on() {
    let mut fleet = Fleet::start(1);
    let events = fleet.background(&["events"]);
    events.wait_for("Listening");
    fleet.restart(MASTER);
    events.wait_for("Events are missed");
    events.wait_for("Listening again");
    events.wait_for(&format!("brine/job/{}/ret/m1\t{{", fleet.run("m1", "true").field("jid")));
}

/// Runs a Python program that has nothing of Brine's but the `.proto` files.
fn python(fleet: &Fleet, program: &str, arguments: &[&str]) -> Option<Output> {
    let python = needs::python()?;
    let mut protoc = Command::new(&python);
    protoc
        .current_dir(repository("proto"))
        .args(["-m", "grpc_tools.protoc", "-I.", "--python_out"])
        .arg(fleet.dir());
    Background::start(
        protoc.args(["job", "control", "events"].map(|name| format!("brine/v1/{name}.proto"))),
    )
    .finish()
    .exits(0);

    let mut command = Command::new(python);
    command
        .env("PYTHONPATH", fleet.dir())
        .arg(repository(program))
        .arg(fleet.socket_dir())
        .args(arguments);
    Some(Background::start(&mut command).finish())
}

#[test]
fn the_pyzmq_example_submits_a_job_and_follows_its_events() {
    let fleet = Fleet::start(2);
    let Some(output) = python(&fleet, "examples/run_job.py", &["*", "cmd.run", "echo hi; exit 3"])
    else {
        return;
    };
    let output = output.exits(1);
    let mut lines: Vec<&str> = output.stdout.lines().collect();
    lines.sort_by_key(|line| &line[..2]);
    let life = |id| {
        ["started", r"printed b'hi\n'", "STATUS_FAILED The command exited with status 3."]
            .map(|step| format!("{id} {step}"))
    };
    assert_eq!(lines, [life("m1"), life("m2")].concat());
}

#[test]
fn libzmq_gets_multipart_replies_pongs_and_only_what_it_subscribes_to() {
    let fleet = Fleet::start(1);
    if let Some(output) = python(&fleet, "integration-tests/python/libzmq_peer.py", &[]) {
        assert_eq!(output.exits(0).stdout, "ok\n");
    }
}

#[test]
fn the_docs_show_the_example_as_it_is() {
    let read = |path| std::fs::read_to_string(repository(path)).unwrap();
    assert!(read("docs/clients.md").contains(&read("examples/run_job.py")));
}
