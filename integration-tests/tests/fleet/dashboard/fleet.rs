//! Fleet and Keys stay true while they are open, or say that they may not be.

use brine_integration_tests::harness::*;
use brine_messages::v1::KeyState;

use super::browse_with_cues;

#[test]
fn an_open_page_follows_keys_and_restarts_and_says_when_the_master_hangs() {
    let on_cue = |fleet: &mut Fleet, cue: &str| match cue {
        "delete m3" => {
            fleet.kill("m3");
            fleet.brine(&["key", "-y", "-d", "m3"]).exits(0);
        }
        "restart the master without m2" => {
            fleet.kill(MASTER);
            fleet.kill("m2");
            fleet.start_service(MASTER);
            fleet.wait_until_up(1);
        }
        "freeze the master" => fleet.freeze(MASTER),
        "thaw the master" => fleet.thaw(MASTER),
        _ => drop(fleet.brine(&["key", "-y", "-d", "m2"]).exits(0)),
    };
    browse_with_cues("fleet.changes", &["alice"], || Fleet::start_with_http(3, ""), on_cue);
}

fn with_two_pending_keys() -> Fleet {
    let mut fleet = Fleet::start_with_http(0, "auto_accept: false");
    for id in ["m1", "m2"] {
        fleet.configure_minion(id, "");
        fleet.start_service(id);
    }
    until("both have asked", || key_states(&fleet).len() == 2);
    fleet
}

fn key_states(fleet: &Fleet) -> Vec<KeyState> {
    block_on(fleet.client().minions()).unwrap().iter().map(|minion| minion.key_state()).collect()
}

fn reject_m1_and_accept_m2(fleet: &Fleet) {
    fleet.brine(&["key", "-y", "-r", "m1"]).exits(0);
    fleet.brine(&["key", "-y", "-a", "m2"]).exits(0);
}

#[test]
fn an_old_dialog_does_not_override_a_colleagues_decision() {
    let on_cue = |fleet: &mut Fleet, _: &str| reject_m1_and_accept_m2(fleet);
    let fleet = browse_with_cues("fleet.old_dialog", &["alice"], with_two_pending_keys, on_cue);
    let Some(fleet) = fleet else { return };
    assert_eq!(key_states(&fleet), [KeyState::Rejected, KeyState::Accepted]);
}

#[test]
fn an_old_prompt_of_the_cli_does_not_either() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let fleet = with_two_pending_keys();
    let mut command = fleet.cli(&["key", "-A"]);
    let mut cli = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(cli.stdout.take().unwrap());
    stdout.read_until(b'?', &mut Vec::new()).unwrap();
    reject_m1_and_accept_m2(&fleet);
    writeln!(cli.stdin.take().unwrap(), "y").unwrap();
    assert_eq!(cli.wait().unwrap().code(), Some(1));
    assert_eq!(key_states(&fleet), [KeyState::Rejected, KeyState::Accepted]);
}

#[test]
fn what_a_token_may_not_see_is_not_called_absent() {
    let rule = "m1: [test.ping]";
    let set_up = || {
        let fleet = Fleet::start_with_http(2, "");
        fleet.call(&["m1", "test.ping"]);
        let (limited, full) = (fleet.api(&["bob", "--allow", rule]), fleet.api(&["carol"]));
        for list in ["minions", "keys", "jobs"] {
            assert_eq!(limited.get(list).is(200)["partial"], true);
            assert_eq!(full.get(list).is(200)["partial"], false);
        }
        // The answer does not tell which of them exists.
        for id in ["m2", "m3"] {
            limited.get(&format!("minions/{id}")).fails(403, "not_allowed", "if there is one");
        }
        fleet
    };
    browse_with_cues("fleet.token_with_rules", &["alice", "--allow", rule], set_up, |_, _| {});
}
