//! Runs outlive the minion, the master and the CLI.

use std::time::Duration;

use brine_integration_tests::harness::*;

#[test]
fn kill_9_at_any_moment_runs_a_command_at_most_once_and_tells_the_truth() {
    let mut fleet = Fleet::start(1);
    let mut random = fastrand::Rng::with_seed(2);
    for (round, victims) in
        [&["m1"][..], &[MASTER], &["m1", MASTER]].iter().cycle().take(36).enumerate()
    {
        fleet.wait_until_up(1);
        let file = format!("f{round}");
        let command = format!("echo x >> $FLEET/{file}; echo a; sleep 0.05; echo b");
        let cli = fleet.background(&["-t", "100", "--out=jsonl", "m1", "cmd.run", &command]);
        // From before the submission to after the end, and most often near the start.
        let_pass(Duration::from_secs_f64(0.1 * random.f64().powi(2)));
        victims.iter().for_each(|name| fleet.kill(name));
        victims.iter().for_each(|name| fleet.start_service(name));

        let (output, lines) = (cli.finish(), fleet.read(&file));
        if output.code == Some(69) {
            assert_eq!(lines, "");
            continue;
        }
        match output.record() {
            // The minion died between making the spool and starting the supervisor.
            run if run["status"] == "interrupted" => {
                assert_eq!((run["ran"].is_null(), &*lines), (true, ""))
            }
            run => {
                run.is("succeeded", true).returns("a\nb");
                assert_eq!(lines, "x\n");
            }
        }
    }
}

#[test]
fn output_arrives_whole_and_in_order_across_restarts() {
    let mut fleet = Fleet::start(1);
    let jid = fleet.begin(
        "m1",
        &format!("echo x >> $FLEET/f; seq 1 300000; {}; seq 300001 600000", Fleet::GATE),
    );
    let follower = fleet.background(&["jobs", "attach", "--stream", &jid]);
    follower.wait_for("m1: 1\n");
    fleet.restart(MASTER);
    fleet.stop("m1");
    fleet.start_service("m1");
    fleet.open_gate();
    fleet.restart("m1");
    fleet.stop(MASTER);
    fleet.start_service(MASTER);

    let expected: String = (1..=600_000).map(|number| format!("m1: {number}\n")).collect();
    assert!(follower.finish().exits(0).stdout == expected);
    assert_eq!(fleet.read("f"), "x\n");
}

fn restart_own_minion(fleet: &Fleet) -> String {
    let (pid, brine) = (fleet.service("m1").process.pid, binary());
    format!(
        "kill {pid}; while [ -e /proc/{pid}/exe ]; do sleep 0.02; done
        {} minion -c $FLEET/m1 2> $FLEET/log &
        until grep -qs linked $FLEET/log; do sleep 0.02; done",
        brine.display()
    )
}

#[test]
fn a_command_can_restart_its_own_minion() {
    let fleet = Fleet::start(1);
    fleet
        .run("m1", &format!("{}; echo done", restart_own_minion(&fleet)))
        .is("succeeded", true)
        .returns("done");
    assert!(!fleet.service("m1").process.is_alive());
    fleet.run("m1", "echo again").returns("again");
}

#[test]
fn a_minion_that_a_run_started_is_no_part_of_its_tree() {
    let fleet = Fleet::start(1);
    let parent =
        fleet.begin("m1", &format!("{}; sleep 999 & echo $!; wait", restart_own_minion(&fleet)));
    let member = process(&fleet.output(&parent, "m1"));
    let other = fleet.begin("m1", &format!("echo a; {}", Fleet::GATE));

    let daemon = fleet.run("m1", "env -i FLEET=$FLEET setsid sleep 999 >&- 2>&- & echo $!");
    let daemon = process(daemon.field("return"));
    until("its supervisor is gone", || fleet.supervisors().len() == 2);

    fleet.brine(&["jobs", "cancel", &parent]).exits(0);
    fleet.attach(&parent).is("cancelled", true);
    assert!(!member.is_alive() && daemon.is_alive());
    fleet.open_gate();
    fleet.attach(&other).is("succeeded", true);
}

fn ends_while_the_master_is_down(config: &str, outage: Duration) {
    let mut fleet = Fleet::start_with(1, config);
    let jid = fleet.begin("m1", &format!("echo a; {}; echo b; exit 3", Fleet::GATE));
    fleet.kill(MASTER);
    fleet.open_gate();
    until("the supervisor is done", || fleet.supervisors().is_empty());
    let_pass(outage);
    fleet.start_service(MASTER);
    assert_eq!(fleet.attach(&jid).is("failed", true).returns("a\nb")["retcode"], 3);
    until("the spool is gone", || fleet.spools("m1").is_empty());
}

#[test]
fn an_outcome_waits_for_a_master_that_is_down_for_twice_lost_after() {
    ends_while_the_master_is_down("lost_after: 5", Duration::from_secs(10));
}

#[test]
#[ignore = "takes two minutes; .ci/full runs it"]
fn an_outcome_waits_for_a_master_that_is_down_for_two_minutes() {
    ends_while_the_master_is_down("", Duration::from_secs(120));
}

#[test]
fn a_queued_job_outlasts_the_master() {
    let mut fleet = Fleet::start(1);
    fleet.kill("m1");
    let jid = fleet.submit(&["m1", "cmd.run", "echo late"]);
    fleet.restart(MASTER);
    assert_eq!(fleet.show(&jid)["status"], "queued");
    fleet.start_service("m1");
    fleet.attach(&jid).is("succeeded", true).returns("late");
}

#[test]
fn a_minion_whose_binary_was_replaced_still_starts_runs() {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    let copy = fleet.copy_of_binary();
    fleet.adopt(
        "m1",
        Background::start(
            std::process::Command::new(&copy).args(["minion", "-c"]).arg(fleet.path("m1")),
        ),
    );
    fleet.wait_until_up(1);
    std::fs::remove_file(copy).unwrap();
    fleet.run("m1", "echo a").is("succeeded", true);
}
