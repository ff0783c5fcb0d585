//! Keys and tokens.

use std::os::unix::fs::PermissionsExt;

use brine_integration_tests::harness::*;

pub fn manual_fleet() -> Fleet {
    Fleet::start_with(0, "auto_accept: false")
}

pub fn add_pending(fleet: &mut Fleet, name: &str, config: &str) {
    fleet.configure_minion(name, config);
    fleet.start_service(name);
    fleet.service(name).wait_for("the key is pending");
}

#[test]
fn a_key_goes_from_pending_to_accepted_or_rejected() {
    let mut fleet = manual_fleet();
    ["m1", "m2", "m3"].iter().for_each(|name| add_pending(&mut fleet, name, ""));
    fleet.brine(&["*", "test.ping"]).exits(2);
    fleet.brine(&["key", "-a", "m1"]).exits(64).says("add -y");
    fleet.brine(&["key", "-a", "m9", "-y"]).exits(2);

    let accepted = fleet.brine(&["key", "-a", "m1", "-y"]).exits(0).stdout;
    assert_eq!(
        accepted,
        "The following keys are going to be accepted:\nUnaccepted Keys:\nm1\nKey for minion m1 accepted.\n"
    );
    fleet.brine(&["key", "-y", "-r", "m2"]).exits(0);
    let listing = fleet.brine(&["key", "-L"]).exits(0).stdout;
    assert_eq!(
        listing,
        "Accepted Keys:\nm1\nDenied Keys:\nUnaccepted Keys:\nm3\nRejected Keys:\nm2\n"
    );
    fleet.service("m2").wait_for("this key was rejected");

    fleet.brine(&["key", "-A", "-y"]).exits(0);
    fleet.restart(MASTER);
    let runs = fleet.brine(&["-t", "100", "*", "test.ping", "--out=jsonl"]).exits(0).records();
    assert_eq!(runs.iter().map(|run| run.field("minion")).collect::<Vec<_>>(), ["m1", "m3"]);
}

#[test]
fn the_prompt_takes_no_for_an_answer() {
    let fleet = Fleet::start(1);
    for (answer, code, keys_left) in [("\n", 1, 1), ("y\n", 0, 0)] {
        std::fs::write(fleet.path("answer"), answer).unwrap();
        fleet.freeze("m1");
        let stdin = std::fs::File::open(fleet.path("answer")).unwrap();
        Background::with_stdin(&mut fleet.cli(&["key", "-d", "m1"]), stdin).finish().exits(code);
        assert_eq!(fleet.brine(&["key", "--out=jsonl"]).records().len(), keys_left);
    }
}

#[test]
fn fingerprints_agree_and_key_files_are_private() {
    let mut fleet = manual_fleet();
    let master = fleet.brine(&["key", "-f", "master.pub", "--out=jsonl"]).record();
    add_pending(
        &mut fleet,
        "m1",
        &format!("trust_first_master: false\nmaster_finger: {}", master.field("fingerprint")),
    );
    let shown = fleet.brine(&["key", "-f", "m1"]).exits(0).stdout;
    fleet.service("m1").wait_for(&format!(
        "fingerprint={}",
        shown.strip_prefix("Unaccepted Keys:\nm1:  ").unwrap()
    ));

    for (name, file) in [(MASTER, "pki/master.key"), ("m1", "pki/minion.key")] {
        assert_eq!(
            fleet.data_dir(name).join(file).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
}

pub fn token_config(fleet: &Fleet, flags: &[&str]) -> String {
    let token = fleet.brine(&[&["key", "token"], flags].concat()).exits(0).stdout;
    assert_eq!(token.lines().count(), 1);
    format!("trust_first_master: false\njoin_token: {token}")
}

#[test]
fn a_token_enrols_as_many_minions_as_it_has_uses_and_is_then_not_needed() {
    let mut fleet = manual_fleet();
    let config = token_config(&fleet, &["--uses", "2"]);
    fleet.restart(MASTER);
    for name in ["m1", "m2"] {
        fleet.configure_minion(name, &config);
        fleet.start_service(name);
    }
    fleet.wait_until_up(2);
    add_pending(&mut fleet, "m3", &config);

    fleet.configure_minion("m1", "trust_first_master: false");
    fleet.restart("m1");
    fleet.run("m1", "true").is("succeeded", true);
}

#[test]
fn deleting_a_key_drops_its_link_and_ends_its_runs() {
    let mut fleet = Fleet::start_with(0, "auto_accept: false\nmax_runs: 1");
    add_pending(&mut fleet, "m1", "");
    fleet.brine(&["key", "-A", "-y"]).exits(0);
    let running = fleet.begin("m1", "echo a; sleep 999");
    let queued = fleet.submit(&["m1", "cmd.run", "true"]);

    fleet.brine(&["key", "-d", "m1", "-y"]).exits(0);
    fleet.show(&running).is("lost", true).because("key was removed");
    fleet.show(&queued).is("undelivered", false);
    fleet.service("m1").wait_for("the link is down");
    fleet.brine(&["m1", "test.ping"]).exits(2);
}

#[test]
fn a_minion_named_like_a_command_is_accepted_with_a_warning() {
    let mut fleet = manual_fleet();
    add_pending(&mut fleet, "m1", "id: jobs");
    fleet.brine(&["key", "-A", "-y"]).exits(0).says("brine -L jobs");
    fleet.call(&["-L", "jobs", "test.ping"]).is("succeeded", true);
}

#[test]
fn a_rejection_that_leaves_the_key_accepted_does_not_pass_for_a_success() {
    let fleet = Fleet::start(1);
    fleet.brine(&["key", "-r", "m1", "-y"]).exits(2).says("--include-accepted");
    fleet.brine(&["key", "-a", "m1", "-y"]).exits(0);
}
