//! A job runs only as the form or the dialog has shown it.

use brine_integration_tests::harness::*;
use serde_json::json;

use super::browse_with_cues;

fn job_count(fleet: &Fleet) -> usize {
    block_on(fleet.client().jobs(100)).unwrap().len()
}

#[test]
fn a_run_needs_its_button_and_a_stale_preview_a_second_look() {
    let on_cue = |fleet: &mut Fleet, cue: &str| match cue {
        "add a minion" => {
            fleet.configure_minion("m2", "");
            fleet.start_service("m2");
            fleet.wait_until_up(2);
        }
        _ => assert_eq!(job_count(fleet), 0),
    };
    let set_up = || Fleet::start_with_http(1, "");
    browse_with_cues("running.stale_preview", &["alice"], set_up, on_cue);
}

#[test]
fn two_arguments_on_a_line_are_not_sent_as_one_and_a_command_stays_whole() {
    let set_up = || {
        let fleet = Fleet::start_with_http(1, "");
        fleet.serve("top.sls", "base: {'*': [motd, site]}");
        fleet.serve("motd.sls", "motd: test.nop");
        fleet.serve("site.sls", "touch $FLEET/applied: cmd.run");
        fleet
    };
    let Some(fleet) = browse_with_cues("running.arguments", &["alice"], set_up, |_, _| {}) else {
        return;
    };
    assert!(!fleet.path("applied").exists());
    assert_eq!(job_count(&fleet), 3);
}

#[test]
fn a_retry_goes_where_its_dialog_says_and_not_where_an_earlier_retry_has_succeeded() {
    let set_up = || {
        let fleet = Fleet::start_with_http(3, "");
        let command = format!(
            "id=${{BRINE_RUN#*:}}; echo $id >>$FLEET/starts; [ $id = m1 ] || {}; test -e $FLEET/$id.ok",
            Fleet::GATE
        );
        fleet.submit(&["*", "cmd.run", &command]);
        fleet
    };
    let on_cue = |fleet: &mut Fleet, cue: &str| match cue {
        "let the others fail" => {
            fleet.open_gate();
            let jid = block_on(fleet.client().jobs(1)).unwrap().remove(0).jid;
            block_on(fleet.client().wait(&jid)).unwrap();
        }
        _ => {
            assert_eq!(job_count(fleet), 1);
            fleet.write("m1.ok", "");
            fleet.write("m2.ok", "");
        }
    };
    let Some(fleet) = browse_with_cues("running.retries", &["alice"], set_up, on_cue) else {
        return;
    };
    assert_eq!(["m1", "m2", "m3"].map(|id| fleet.read("starts").matches(id).count()), [2, 2, 3]);
}

#[test]
fn retries_that_are_sent_at_once_run_once() {
    let fleet = Fleet::start_with_http(1, "");
    let api = fleet.api(&["alice"]);
    let jid = api.submit("m1", "cmd.run", &["echo x >>$FLEET/starts; test -e $FLEET/mended"]);
    api.wait(&jid);
    fleet.write("mended", "");
    let retry = || api.post(&format!("jobs/{jid}/retry"), json!({})).status;
    let mut statuses = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(retry)).map(|thread| thread.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [201, 409, 409, 409, 409, 409, 409, 409]);
    let job = api.get(&format!("jobs/{jid}")).is(200);
    let retry = job["retries"][0].as_str().unwrap();
    api.wait(retry);
    assert_eq!(api.get(&format!("jobs/{retry}")).is(200)["retry_of"], json!(jid));
    assert_eq!(fleet.read("starts"), "x\nx\n");
}

#[test]
fn an_exclude_that_has_swallowed_another_argument_is_rejected() {
    let fleet = Fleet::start(1);
    for word in ["exclude=motd test=True", "exclude=motd,test=True"] {
        fleet.call(&["m1", "state.apply", word]).is("rejected", false).because("another argument");
    }
}
