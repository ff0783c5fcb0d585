//! Rolling runs.

use std::time::Duration;

use brine_integration_tests::harness::*;

/// Wraps the command, so that it logs `+MINION` when it starts and `-` when it ends.
fn witnessed(command: &str) -> String {
    format!("echo +${{BRINE_RUN#*:}} >>$FLEET/log; {command}; echo - >>$FLEET/log")
}

fn most_at_once(fleet: &Fleet) -> i32 {
    let steps =
        fleet.read("log").lines().map(|line| if line == "-" { -1 } else { 1 }).collect::<Vec<_>>();
    (1..=steps.len()).map(|count| steps[..count].iter().sum()).max().unwrap()
}

fn roll(fleet: &Fleet, arguments: &[&str]) -> Output {
    fleet.brine(&[&["--out=jsonl", "*", "-t", "100"], arguments].concat())
}

#[test]
fn a_batch_over_stopped_minions_ends() {
    let mut fleet = Fleet::start(2);
    fleet.kill("m1");
    fleet.freeze("m2");
    assert_eq!(
        roll(&fleet, &["-b", "1", "-t", "1", "test.ping"]).exits(1).statuses(),
        "m1 undelivered, m2 undelivered"
    );
}

#[test]
fn a_batch_of_one_never_runs_two_at_once_however_long_one_takes() {
    let fleet = Fleet::start_with(3, "lost_after: 6");
    let jid = fleet.submit(&["-b", "1", "-t", "5", "*", "cmd.run", &witnessed(Fleet::GATE)]);
    until("one has started", || !fleet.read("log").is_empty());
    // The runs that wait for their batch must outlast both the delivery wait and `lost_after`.
    let_pass(Duration::from_secs(7));
    assert_eq!(fleet.read("log"), "+m1\n");
    fleet.open_gate();
    fleet.brine(&["jobs", "attach", &jid]).exits(0);
    assert_eq!(fleet.read("log"), "+m1\n-\n+m2\n-\n+m3\n-\n");
}

#[test]
fn too_many_failures_skip_the_rest() {
    let fleet = Fleet::start(3);
    let stopped = roll(&fleet, &["-b", "1", "--failhard", "cmd.run", "false"]).exits(1);
    assert_eq!(stopped.statuses(), "m1 failed, m2 skipped, m3 skipped");
    stopped.records().remove(1).is("skipped", false).because("a run had failed");
    let later = roll(&fleet, &["-b", "1", "--max-failures", "2", "cmd.run", "false"]).exits(1);
    assert_eq!(later.statuses(), "m1 failed, m2 failed, m3 skipped");
    assert_eq!(
        roll(&fleet, &["-b", "1", "cmd.run", "false"]).exits(1).statuses(),
        "m1 failed, m2 failed, m3 failed"
    );
}

#[test]
fn absent_minions_go_last_and_stop_nothing() {
    let mut fleet = Fleet::start(4);
    fleet.kill("m1");
    fleet.kill("m2");
    fleet.wait_until_up(2);
    let jid = fleet.submit(&[
        "-b",
        "1",
        "--failhard",
        "-t",
        "8",
        "*",
        "cmd.run",
        &witnessed(Fleet::GATE),
    ]);
    until("one has started", || !fleet.read("log").is_empty());
    fleet.start_service("m2");
    fleet.wait_until_up(3);
    fleet.open_gate();
    let job = fleet.brine(&["jobs", "attach", &jid, "--out=jsonl"]).exits(1);
    assert_eq!(job.statuses(), "m1 undelivered, m2 succeeded, m3 succeeded, m4 succeeded");
    assert!(fleet.read("log").starts_with("+m3\n"));
}

#[test]
fn a_batch_outlives_the_cli_and_the_master() {
    let mut fleet = Fleet::start(5);
    let cli = fleet.background(&[
        "-b",
        "50%",
        "-t",
        "100",
        "--show-jid",
        "*",
        "cmd.run",
        &witnessed(Fleet::GATE),
    ]);
    until("two have started", || fleet.read("log").lines().count() == 2);
    cli.wait_for("jid: ");
    let jid = cli.text()[5..25].to_owned();
    drop(cli);
    fleet.kill(MASTER);
    fleet.open_gate();
    fleet.start_service(MASTER);
    assert_eq!(fleet.brine(&["jobs", "attach", &jid, "--out=jsonl"]).exits(0).records().len(), 5);
    assert_eq!((most_at_once(&fleet), fleet.read("log").lines().count()), (2, 10));
}

#[test]
fn the_wait_between_runs_holds_across_a_restart_and_a_cancel_ends_it() {
    let mut fleet = Fleet::start(2);
    let runs =
        roll(&fleet, &["-b", "1", "--batch-wait", "1", "cmd.run", "cut -d' ' -f1 /proc/uptime"])
            .exits(0)
            .records();
    let [first, second] = [0, 1].map(|index| runs[index].field("return").parse::<f64>().unwrap());
    assert!(second - first > 0.98, "{first} {second}");

    let jid = fleet.submit(&["-b", "1", "--batch-wait", "1h", "*", "test.ping"]);
    let show = |fleet: &Fleet| fleet.brine(&["jobs", "show", &jid, "--out=jsonl"]).statuses();
    until("the first has ended", || show(&fleet) == "m1 succeeded, m2 queued");
    fleet.restart(MASTER);
    fleet.wait_until_up(2);
    fleet.brine(&["*", "test.ping"]).exits(0);
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    assert_eq!(show(&fleet), "m1 succeeded, m2 cancelled");
}
