//! The dashboard in headless Chromium. Each test prepares a fleet for a scene of
//! `python/dashboard`.

mod fleet;
mod results;
mod running;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use brine_integration_tests::harness::*;

fn browse(scene: &str, set_up: impl FnOnce() -> Fleet) {
    browse_with_cues(scene, &["alice"], set_up, |_, cue| panic!("nothing is planned for {cue}"));
}

/// Runs a scene. `on_cue` does to the fleet what the scene asks for, while the scene waits. `token`
/// has the arguments of `brine token create`. Returns the fleet, unless the test is skipped.
fn browse_with_cues(
    scene: &str,
    token: &[&str],
    set_up: impl FnOnce() -> Fleet,
    mut on_cue: impl FnMut(&mut Fleet, &str),
) -> Option<Fleet> {
    let python = needs::python().filter(|_| needs::program("chromium"))?;
    let mut fleet = set_up();
    let api = fleet.api(token);
    let mut browser = Command::new(python)
        .arg("-B")
        .arg(repository("integration-tests/python/dashboard"))
        .args([scene, &api.url])
        .env("TOKEN", api.token)
        .current_dir(fleet.dir())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(fleet.path("browser.log")).unwrap())
        .spawn()
        .unwrap();
    let mut answers = browser.stdin.take().unwrap();
    for cue in BufReader::new(browser.stdout.take().unwrap()).lines() {
        on_cue(&mut fleet, &cue.unwrap());
        writeln!(answers, "done").unwrap();
    }
    assert!(browser.wait().unwrap().success(), "{}", fleet.read("browser.log"));
    Some(fleet)
}

#[test]
fn a_job_is_run_by_keyboard_and_its_output_arrives_live() {
    browse("basics.live_output", || Fleet::start_with_http(2, ""));
}

#[test]
fn a_job_is_cancelled_and_retried() {
    browse("basics.cancel_and_retry", || {
        let fleet = Fleet::start_with_http(1, "");
        fleet.begin("m1", &format!("echo waiting; {}", Fleet::GATE));
        fleet
    });
}

#[test]
fn what_a_minion_says_stays_text_and_states_show_their_diffs() {
    browse("basics.markup", || {
        let markup = "<img src=x onerror=alert(1)>";
        let mut fleet = Fleet::start_with_http(0, "");
        fleet.configure_minion("m1", &format!("grains: {{os: '{markup}', '{markup}': 1}}"));
        fleet.start_service("m1");
        fleet.wait_until_up(1);
        let file = fleet.write("managed", "old\n");
        fleet.serve(
            "site.sls",
            &format!("'{markup}': {{file.managed: [name: {file}, contents: '{markup}']}}"),
        );
        fleet.call(&["m1", "state.apply", "site"]).is("succeeded", true);
        fleet.run("m1", &format!("echo '{markup}'; false"));
        fleet
    });
}

#[test]
fn an_error_in_a_tree_is_shown_once_and_in_its_lines() {
    browse("basics.broken_tree", || {
        let fleet = Fleet::start_with_http(1, "");
        fleet.serve("site.sls", "a: b: \"c\"");
        fleet.call(&["m1", "state.apply", "site"]).is("failed", true);
        fleet
    });
}

#[test]
fn a_pending_key_is_accepted() {
    browse("basics.keys", || {
        let mut fleet = Fleet::start_with_http(0, "auto_accept: false");
        fleet.configure_minion("m1", "");
        fleet.start_service("m1");
        fleet
    });
}

#[test]
fn a_fleet_of_more_than_one_page_is_shown_whole_and_searched() {
    browse("basics.large_fleet", || {
        let mut fleet = Fleet::start_with_http(0, "");
        fleet.spawn_swarm(1100);
        fleet.wait_until_up(1100);
        fleet.submit(&["*", "test.ping"]);
        fleet
    });
}
