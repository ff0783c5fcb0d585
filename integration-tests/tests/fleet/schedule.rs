//! `schedule` and `startup_states`.

use brine_integration_tests::harness::*;
use serde_json::json;

fn jobs_of(fleet: &Fleet, user: &str) -> Vec<Record> {
    fleet.brine(&["jobs", "list", "--user", user, "--out=jsonl"]).exits(0).records()
}

fn start(config: &str) -> Fleet {
    let mut fleet = Fleet::start(0);
    fleet.serve_states("a: {file.managed: [name: $W/a]}");
    fleet.configure_minion("m1", config);
    fleet.start_service("m1");
    fleet
}

#[test]
fn a_scheduled_run_is_a_job_like_any_other() {
    let fleet = start(
        "schedule:\n  often: {function: state.apply, args: [t], kwargs: {test: true}, seconds: 1, splay: 1}\n  off: {function: test.ping, seconds: 1, enabled: false}",
    );
    until("it has run three times", || jobs_of(&fleet, "schedule:often").len() >= 3);

    let job = &jobs_of(&fleet, "schedule:often")[0];
    assert_eq!((&job["target"], &job["function"]), (&json!("m1"), &json!("state.apply")));
    assert_eq!(job["kwargs"], json!({"test": true, "queue": true}));
    fleet.attach(job.field("jid")).is("succeeded", true).has_states("a differs");
    assert_eq!(jobs_of(&fleet, "schedule:off"), []);
}

#[test]
fn a_job_is_left_out_while_its_last_run_is_open() {
    let fleet = start(&format!(
        "schedule:\n  slow:\n    function: cmd.run\n    args: ['{}']\n    seconds: 1",
        Fleet::GATE
    ));
    fleet.service("m1").wait_for("its last run is still open");
    assert_eq!(jobs_of(&fleet, "schedule:slow").len(), 1);
    fleet.open_gate();
    until("it runs again", || jobs_of(&fleet, "schedule:slow").len() > 1);
}

#[test]
fn a_cron_line_goes_by_the_hosts_clock() {
    if !needs::program("faketime") {
        return;
    }
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "schedule: {due: {function: test.ping, cron: '* 3 * * *'}, not: {function: test.ping, cron: '0 4 * * *'}}");
    let (minion, mut command) =
        (fleet.service_command("m1"), std::process::Command::new("faketime"));
    command
        .args(["--exclude-monotonic", "2030-01-01 02:59:55"])
        .arg(minion.get_program())
        .args(minion.get_args());
    fleet.adopt("m1", Background::start(command.env("FLEET", fleet.dir())));

    until("it has run", || !jobs_of(&fleet, "schedule:due").is_empty());
    assert_eq!(jobs_of(&fleet, "schedule:not"), []);
}

#[test]
fn startup_states_run_once_for_each_start_even_if_the_master_comes_later() {
    let mut fleet = Fleet::new("");
    fleet.serve_states("a: {cmd.run: [name: echo x >>$W/runs]}");
    fleet.configure_minion("m1", "startup_states: sls\nsls_list: [t]");
    fleet.start_service("m1");
    fleet.start_service(MASTER);
    until("they have run", || fleet.read("w/runs") == "x\n");

    fleet.restart(MASTER);
    fleet.call(&["m1", "test.ping"]).is("succeeded", true);
    assert_eq!(jobs_of(&fleet, "schedule:startup_states").len(), 1);
    fleet.restart("m1");
    until("they have run again", || fleet.read("w/runs") == "x\nx\n");
}

#[test]
fn a_wrong_schedule_stops_the_minion_and_says_why() {
    let fleet = Fleet::new("");
    for (entry, error) in [
        ("{function: a.b, minuts: 1}", "did you mean `minutes`?"),
        ("{function: a.b}", "give either"),
        ("{function: a.b, cron: '61 * * * *'}", "the cron line is wrong"),
        ("{function: a.b, when: 5pm}", "Brine has no `when`"),
    ] {
        fleet.configure_minion("m1", &format!("schedule: {{job: {entry}}}"));
        Background::start(&mut fleet.service_command("m1"))
            .finish()
            .exits(78)
            .says("test.conf:1")
            .says(error);
    }
}
