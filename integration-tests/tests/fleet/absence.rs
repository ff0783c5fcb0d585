//! Minions and masters that are stopped, frozen or gone.

use std::time::Duration;

use brine_integration_tests::harness::*;
use serde_json::Value::Null;

const TOUCH: [&str; 6] = ["--out=jsonl", "-t", "500ms", "m1", "cmd.run", "touch $FLEET/f"];

#[test]
fn a_job_for_a_stopped_minion_is_undelivered_and_never_runs() {
    let mut fleet = Fleet::start(1);
    fleet.stop("m1");
    fleet.wait_until_up(0);
    let run =
        fleet.brine(&TOUCH).exits(1).record().is("undelivered", false).because("last seen at 20");
    assert_eq!(run["started_at"], Null);
    fleet.start_service("m1");
    fleet.run("m1", "test -e $FLEET/f").is("failed", true);
}

#[test]
fn a_job_for_a_frozen_minion_is_undelivered_and_never_runs() {
    let fleet = Fleet::start(1);
    fleet.freeze("m1");
    let run =
        fleet.brine(&TOUCH).exits(1).record().is("undelivered", false).because("did not answer");
    fleet.thaw("m1");
    fleet.run("m1", "test -e $FLEET/f").is("failed", true);
    assert_eq!(fleet.show(run.field("jid")), run);
}

#[test]
fn a_minion_frozen_for_less_than_lost_after_gives_the_real_outcome() {
    let fleet = Fleet::start_with(1, "lost_after: 15");
    let jid = fleet.begin("m1", &format!("echo a; {}; echo b", Fleet::GATE));
    fleet.freeze("m1");
    fleet.open_gate();
    fleet.wait_until_up(0);
    fleet.thaw("m1");
    fleet.attach(&jid).is("succeeded", true).returns("a\nb");
}

#[test]
fn a_minion_frozen_for_longer_is_lost_and_then_late() {
    let fleet = Fleet::start_with(1, "lost_after: 2");
    let events = fleet.background(&["events"]);
    events.wait_for("Listening");
    let jid = fleet.begin("m1", &format!("echo a; {}; echo b", Fleet::GATE));
    fleet.freeze("m1");
    let lost = fleet.attach(&jid).is("lost", true).because("may still be going");
    assert_eq!(lost["late"], Null);

    fleet.open_gate();
    fleet.thaw("m1");
    fleet.late(&jid).is("succeeded", true).returns("a\nb");
    assert_eq!(fleet.attach(&jid).is("lost", true)["reason"], lost["reason"]);
    events.wait_for(&format!("brine/job/{jid}/late/m1"));
}

#[test]
fn a_cancel_reaches_a_run_that_is_lost() {
    let mut fleet = Fleet::start_with(1, "lost_after: 2");
    let jid = fleet.begin("m1", "echo a; sleep 999");
    fleet.kill("m1");
    fleet.attach(&jid).is("lost", true);
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.start_service("m1");
    fleet.late(&jid).is("cancelled", true);
    assert_eq!(fleet.commands(), []);
}

#[test]
fn a_run_whose_journal_was_wiped_is_lost_and_not_run_again() {
    let mut fleet = Fleet::start(1);
    let jid = fleet.begin("m1", "echo x >> $FLEET/f; echo a; sleep 999");
    fleet.kill("m1");
    std::fs::remove_dir_all(fleet.data_dir("m1").join("spool")).unwrap();
    fleet.start_service("m1");
    fleet.attach(&jid).is("lost", true).because("journal");
    fleet.run("m1", "cat $FLEET/f").returns("x");
}

#[test]
fn a_frozen_master_holds_its_own_silence_against_no_minion() {
    let fleet = Fleet::start_with(1, "lost_after: 5");
    let jid = fleet.begin("m1", &format!("echo a; {}", Fleet::GATE));
    fleet.freeze(MASTER);
    fleet.service("m1").wait_for("the master has gone silent");
    let_pass(Duration::from_secs(5));
    fleet.thaw(MASTER);
    fleet.open_gate();
    fleet.attach(&jid).is("succeeded", true);
}

#[test]
fn the_cli_gives_up_on_a_master_that_stays_away_and_says_how_to_go_on() {
    for frozen in [false, true] {
        let mut fleet = Fleet::start_with(1, "lost_after: 3");
        let cli = fleet.background(&[
            "-t",
            "100",
            "--stream",
            "m1",
            "cmd.run",
            "echo $BRINE_RUN; sleep 999",
        ]);
        cli.wait_for(":m1\n");
        let jid = cli.text()[4..24].to_owned();
        if frozen {
            fleet.freeze(MASTER)
        } else {
            fleet.kill(MASTER)
        }
        cli.finish().exits(75).says("may still run").says(&format!("brine jobs attach {jid}"));
        fleet.brine(&["m1", "test.ping"]).exits(69);
    }
}

#[test]
fn short_stalls_of_the_master_do_not_keep_a_run_open_for_ever() {
    let mut fleet = Fleet::start(1);
    fleet.kill("m1");
    let jid = fleet.submit(&["-t", "2", "m1", "test.ping"]);
    until("the delivery wait runs out", || {
        fleet.freeze(MASTER);
        let_pass(Duration::from_millis(1600));
        fleet.thaw(MASTER);
        fleet.show(&jid)["status"] == "undelivered"
    });
}
