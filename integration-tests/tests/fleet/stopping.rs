//! Timeouts and cancellations.

use brine_integration_tests::harness::*;
use brine_sys::user;
use serde_json::json;

#[test]
fn a_timeout_kills_a_tree_that_ignores_sigterm_and_leaves_its_session() {
    let fleet = Fleet::start(1);
    let command = "trap '' TERM; echo a; setsid sleep 999 & wait";
    fleet
        .call(&["m1", "cmd.run", command, "timeout=1"])
        .is("timed_out", true)
        .because("1s")
        .returns("a");
    assert_eq!(fleet.commands(), []);
}

#[test]
fn a_deadline_kills_a_tree_that_is_still_forking() {
    let fleet = Fleet::start(1);
    let command = "while :; do (setsid sleep 999 &); sleep 0.01; done";
    fleet.call(&["--deadline", "500ms", "m1", "cmd.run", command]).is("timed_out", true);
    assert_eq!(fleet.commands(), []);
}

#[test]
fn timeout_takes_the_place_of_the_default_deadline() {
    let fleet = Fleet::start_with(1, "job_deadline: 100ms");
    fleet.call(&["m1", "test.sleep", "999"]).is("timed_out", true).because("100ms");
    fleet.call(&["m1", "cmd.run", "sleep 0.5", "timeout=100"]).is("succeeded", true);
    fleet.call(&["m1", "test.sleep", "0.5", "--deadline=none"]).is("succeeded", true).returns(true);
}

#[test]
fn a_cancel_from_a_second_cli_names_its_user_and_the_tree_is_gone_first() {
    let fleet = Fleet::start(1);
    let first = fleet.background(&[
        "-t",
        "100",
        "--stream",
        "--out=jsonl",
        "m1",
        "cmd.run",
        "echo a; sleep 1200; echo b",
    ]);
    first.wait_for("m1: a");
    let job = fleet.brine(&["jobs", "--out=jsonl"]).record();
    fleet.brine(&["jobs", "cancel", job.field("jid")]).exits(0);

    let by_whom = format!("Cancelled by {}", user::name_of(user::current_uid()));
    first.finish().exits(1).record().is("cancelled", true).because(&by_whom).returns("a");
    assert_eq!(fleet.commands(), []);
}

#[test]
fn a_stopped_command_is_woken_to_clean_up() {
    let fleet = Fleet::start(1);
    let jid = fleet.begin(
        "m1",
        "trap 'echo cleaned up; exit' TERM; echo a; kill -STOP $$; while :; do :; done",
    );
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.attach(&jid).is("cancelled", true).returns("a\ncleaned up");
}

#[test]
fn a_cancel_that_races_the_exit_gives_one_true_outcome() {
    let fleet = Fleet::start(1);
    for round in 0..30 {
        let command = format!(
            "echo a >> $FLEET/{round}; sleep 0.0{:02}; echo b >> $FLEET/{round}",
            round * 2
        );
        let jid = fleet.submit(&["m1", "cmd.run", &command]);
        fleet.brine(&["jobs", "cancel", &jid]).exits(0);
        let run = fleet.attach(&jid);
        assert_eq!(fleet.commands(), []);
        match (run.field("status"), run["ran"].as_bool().unwrap()) {
            ("succeeded", true) => assert_eq!(fleet.read(&round.to_string()), "a\nb\n"),
            ("cancelled", false) => assert_eq!(fleet.read(&round.to_string()), ""),
            ("cancelled", true) => assert!("a\nb\n".starts_with(&fleet.read(&round.to_string()))),
            _ => panic!("{run:?}"),
        }
        assert_eq!(fleet.show(&jid), run);
    }
}

#[test]
fn an_exit_that_the_master_has_not_heard_of_beats_a_cancel() {
    let mut fleet = Fleet::start(1);
    let jid = fleet.begin("m1", &format!("echo a; {}", Fleet::GATE));
    fleet.kill("m1");
    fleet.open_gate();
    until("the supervisor is done", || fleet.supervisors().is_empty());
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.start_service("m1");
    fleet.attach(&jid).is("succeeded", true);
}

#[test]
fn a_cancel_outlasts_a_restart_of_both_ends() {
    let mut fleet = Fleet::start(1);
    let running = fleet.begin("m1", "echo a; sleep 999");
    fleet.kill("m1");
    let queued = fleet.submit(&["m1", "cmd.run", "touch $FLEET/f"]);
    for jid in [&running, &queued] {
        fleet.brine(&["jobs", "cancel", jid]).exits(0);
    }
    fleet.show(&queued).is("cancelled", false);

    fleet.restart(MASTER);
    fleet.start_service("m1");
    fleet.attach(&running).is("cancelled", true);
    assert!(!fleet.path("f").exists());
}

#[test]
fn the_minion_kills_a_supervisor_that_cannot_stop_its_run() {
    let fleet = Fleet::start(1);
    let jid = fleet.begin(
        "m1",
        &format!(
            "trap '' TERM; echo a; {}; while :; do kill -STOP $PPID; sleep 0.01; done",
            Fleet::GATE
        ),
    );
    fleet.open_gate();
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.attach(&jid).is("cancelled", true).returns("a");
    assert_eq!((fleet.commands(), fleet.supervisors()), (vec![], vec![]));
}

#[test]
fn a_process_that_keeps_changing_its_pid_is_caught() {
    let fleet = Fleet::start(1);
    let hop = r#"[ -d "$FLEET" ] && echo >> $FLEET/hops && sh -c "$0" "$0" &"#;
    for kill_supervisor in [false, true] {
        let hopping =
            format!("trap '' TERM; : > $FLEET/hops; sh -c '{hop}' '{hop}'; echo $PPID; sleep 999");
        let jid = fleet.begin("m1", &hopping);
        until("it hops", || fleet.read("hops").len() > 1);
        if kill_supervisor {
            process(&fleet.output(&jid, "m1")).signal(Signal::SIGKILL);
        } else {
            fleet.brine(&["jobs", "cancel", &jid]).exits(0);
        }
        fleet.attach(&jid).because("its processes are gone");
        let hops = fleet.read("hops");
        fleet.run("m1", "sleep 0.1").is("succeeded", true);
        assert!(fleet.read("hops") == hops);
    }
}

#[test]
fn a_file_named_like_a_minions_mark_spares_nobody() {
    let fleet = Fleet::start(1);
    let jid = fleet.begin("m1", "exec 9> $FLEET/brine-minion-mark; echo a; sleep 999");
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.attach(&jid).is("cancelled", true);
    assert_eq!(fleet.commands(), []);
}

#[test]
fn one_minions_run_is_seen_and_cancelled_and_the_others_go_on() {
    let fleet = Fleet::start(2);
    let jid =
        fleet.submit(&["*", "cmd.run", &format!("echo a; {}", Fleet::GATE), "env={KEY: secret}"]);
    until("both are running", || {
        ["m1", "m2"].iter().all(|minion| !fleet.output(&jid, minion).is_empty())
    });
    let running = fleet.call(&["m1", "saltutil.running"])["return"].clone();
    assert_eq!(
        json!([running.as_array().unwrap().len(), running[0]["jid"], running[0]["fun"]]),
        json!([1, jid, "cmd.run"])
    );
    assert!(
        fleet.supervisors().iter().any(|supervisor| running[0]["pid"] == supervisor.pid)
            && !running.to_string().contains("secret")
    );
    Background::start(fleet.cli(&["m1", "saltutil.kill_job", &jid]).env("SUDO_USER", "alice"))
        .finish()
        .exits(0);
    until("it has ended", || fleet.call(&["m1", "saltutil.find_job", &jid])["return"] == json!({}));
    fleet.open_gate();
    let job = fleet.brine(&["jobs", "attach", &jid, "--out=jsonl"]).exits(1);
    assert_eq!(job.statuses(), "m1 cancelled, m2 succeeded");
    job.records().remove(0).because("sudo_alice");
    fleet.call(&["m1", "saltutil.kill_job", &jid]).returns("");
}
