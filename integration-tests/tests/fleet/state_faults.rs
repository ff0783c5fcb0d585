//! Runs of states with bad input, and those that are cut short.

use brine_integration_tests::harness::*;
use serde_json::json;

const FIRST: &str = "first: {file.managed: [name: $W/first]}\n";

/// Submits three states, and returns the jid once the second is running.
fn begin(fleet: &Fleet, flags: &[&str]) -> String {
    let daemon = "daemon: {cmd.run: [name: sleep 7771 & echo $! >$W/pid]}";
    fleet.serve_states(&format!("{daemon}\nhangs:\n  cmd.run:\n    - name: echo waiting; {}\nlast: {{file.managed: [name: $W/last]}}", Fleet::GATE));
    let jid = fleet.submit(&[flags, &["m1", "state.apply", "t"]].concat());
    until("the second state runs", || {
        fleet.brine(&["jobs", "output", &jid, "m1", "--stderr"]).stdout.contains("waiting")
    });
    jid
}

const CUT_SHORT: &str = "daemon changed, hangs running, last not_begun";

#[test]
fn nothing_is_applied_if_the_pillar_does_not_render() {
    let fleet = Fleet::start(1);
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    fleet.write("master/srv/pillar/p.sls", "k: {{ nothing }}");
    let sls = "a: {file.managed: [name: $W/a, contents: {{ salt['pillar.get']('k', 'default') }}]}";

    fleet.apply(sls, &[]).is("failed", true).because("Nothing was applied").because("p.sls:1");
    assert_eq!(fleet.shell("ls"), "");
}

#[test]
fn a_timeout_fails_its_own_state_and_the_run_goes_on() {
    let fleet = Fleet::start(1);
    let sls = "
slow: {cmd.run: [name: echo so far; setsid sleep 7772 & sleep 7772, timeout: 1]}
rescue: {cmd.run: [name: 'true', onfail: [slow]]}
later: test.nop";

    let run = fleet
        .apply(sls, &[])
        .is("failed", true)
        .has_states("slow failed, rescue changed, later clean");
    assert_eq!(run.state("slow")["changes"]["stdout"], "so far");
    let comment = run.state("slow")["comment"].as_str().unwrap();
    assert!(comment.contains("\nIt passed its timeout of 1"), "{comment}");
    until("nothing is left", || fleet.commands().is_empty());
}

#[test]
fn a_cancelled_run_reports_every_state_and_spares_what_an_earlier_one_started() {
    let fleet = Fleet::start(1);
    let jid = begin(&fleet, &[]);
    assert_eq!(fleet.show(&jid)["current_state"], "2/3 cmd.run hangs");
    let terminal = Terminal::start(fleet.cli(&["jobs", "attach", &jid]));
    terminal.wait_for("m1: 2/3 cmd.run hangs");
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);

    assert_eq!(
        fleet.attach(&jid).is("cancelled", true).has_states(CUT_SHORT)["current_state"],
        json!(null)
    );
    assert!(process(fleet.read("w/pid").trim()).is_alive());
    let shown =
        fleet.brine(&["jobs", "attach", &jid]).exits(1).says("m1: cancelled: Cancelled by").stdout;
    assert!(shown.contains("Result: Cut short") && shown.contains("Not begun: 1"), "{shown}");
}

#[test]
fn a_run_that_passes_its_deadline_reports_every_state() {
    let fleet = Fleet::start(1);
    fleet.serve_states(
        "daemon: test.succeed_with_changes\nhangs: {cmd.run: [name: sleep 7773]}\nlast: test.nop",
    );
    // On a busy machine, a deadline may pass before the second state.
    let is_late_enough = |seconds: u32| {
        let run = fleet
            .call(&["--deadline", &seconds.to_string(), "m1", "state.apply", "t"])
            .is("timed_out", true);
        run["return"].to_string().contains("\"running\"").then_some(run)
    };
    [2, 8, 30].into_iter().find_map(is_late_enough).unwrap().has_states(CUT_SHORT);
}

#[test]
fn a_run_whose_supervisor_or_worker_dies_reports_every_state_and_frees_its_lock() {
    let fleet = Fleet::start(1);
    let jid = begin(&fleet, &[]);
    fleet.supervisors().iter().for_each(|supervisor| supervisor.signal(Signal::SIGKILL));
    fleet.attach(&jid).is("interrupted", true).has_states(CUT_SHORT);

    let jid = begin(&fleet, &[]);
    children(fleet.supervisors()[0]).iter().for_each(|worker| worker.signal(Signal::SIGKILL));
    fleet.attach(&jid).is("killed", true).has_states(CUT_SHORT);
    assert_eq!(fleet.shell("ls"), "pid");
    fleet.apply(FIRST, &[]).is("succeeded", true);
}

#[test]
fn a_run_goes_on_through_restarts_of_the_minion_and_the_master() {
    let mut fleet = Fleet::start(1);
    fleet.serve("late", "fetched");
    fleet.serve_states(&format!("hangs:\n  cmd.run:\n    - name: echo >>$W/starts; {}\nlast: {{file.managed: [name: $W/last, source: salt://late]}}", Fleet::GATE));
    let jid = fleet.submit(&["m1", "state.apply", "t"]);
    until("it has begun", || !fleet.read("w/starts").is_empty());
    fleet.kill("m1");
    fleet.open_gate();
    fleet.restart(MASTER);
    fleet.start_service("m1");

    fleet.attach(&jid).is("succeeded", true).has_states("hangs changed, last changed");
    assert_eq!(fleet.read("w/starts") + &fleet.read("w/last"), "\nfetched");
}

#[test]
fn a_second_run_is_refused_or_waits_within_its_own_deadline() {
    let fleet = Fleet::start(1);
    let first = begin(&fleet, &[]);
    let second = ["m1", "state.single", "test.nop", "b"];
    let queued = [&second[..], &["queue=True"]].concat();

    fleet.call(&second).is("failed", true).because(&format!("Job {first} is applying states"));
    fleet.call(&[&["--deadline", "1"], &queued[..]].concat()).is("timed_out", true);
    let waiting = fleet.submit(&queued);
    until("it waits", || {
        fleet.brine(&["jobs", "output", &waiting, "m1", "--stderr"]).stdout.contains("Waiting")
    });
    fleet.open_gate();
    fleet.attach(&waiting).is("succeeded", true).has_states("b clean");
    fleet.attach(&first).is("succeeded", true);
}

#[test]
fn no_flood_of_output_costs_a_result_and_ten_thousand_states_all_report() {
    let fleet = Fleet::start_with(1, "max_output: 16MiB");
    let sls = "flood: {cmd.run: [name: 'head -c 30000000 /dev/zero | tr \"\\0\" x']}\n{% for n in range(10000) %}\ns{{ n }}: test.nop\n{% endfor %}";

    let run = fleet.apply(sls, &[]).is("succeeded", true);
    assert_eq!(
        run["return"].as_object().unwrap().values().filter(|state| state["result"] == true).count(),
        10_001
    );
    assert_eq!(run["truncated_bytes"], 0);
}
