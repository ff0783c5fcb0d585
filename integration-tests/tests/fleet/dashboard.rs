//! The dashboard in headless Chromium. Each test sets a scene for its namesake in
//! `python/dashboard.py`.

use std::process::Command;

use brine_integration_tests::harness::*;

fn browse(scene: &str, set_up: impl FnOnce() -> Fleet) {
    let Some(python) = needs::python().filter(|_| needs::program("chromium")) else { return };
    let fleet = set_up();
    let api = fleet.api(&["alice"]);
    let mut command = Command::new(python);
    command.arg(repository("integration-tests/python/dashboard.py")).args([scene, &api.url]);
    let ended = command.env("TOKEN", api.token).current_dir(fleet.dir()).output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
}

#[test]
fn a_job_is_run_by_keyboard_and_its_output_arrives_live() {
    browse("live_output", || Fleet::start_with_http(2, ""));
}

#[test]
fn a_job_is_cancelled_and_retried() {
    browse("cancel_and_retry", || {
        let fleet = Fleet::start_with_http(1, "");
        fleet.begin("m1", &format!("echo waiting; {}", Fleet::GATE));
        fleet
    });
}

#[test]
fn what_a_minion_says_stays_text_and_states_show_their_diffs() {
    browse("markup", || {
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
    browse("broken_tree", || {
        let fleet = Fleet::start_with_http(1, "");
        fleet.serve("site.sls", "a: b: \"c\"");
        fleet.call(&["m1", "state.apply", "site"]).is("failed", true);
        fleet
    });
}

#[test]
fn a_pending_key_is_accepted() {
    browse("keys", || {
        let mut fleet = Fleet::start_with_http(0, "auto_accept: false");
        fleet.configure_minion("m1", "");
        fleet.start_service("m1");
        fleet
    });
}

#[test]
fn a_fleet_of_more_than_one_page_is_shown_whole_and_searched() {
    browse("crowd", || {
        let mut fleet = Fleet::start_with_http(0, "");
        fleet.spawn_swarm(1100);
        fleet.wait_until_up(1100);
        fleet.submit(&["*", "test.ping"]);
        fleet
    });
}
