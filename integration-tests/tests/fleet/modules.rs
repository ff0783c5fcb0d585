//! The operator's own functions.

use brine_integration_tests::harness::*;
use serde_json::json;

#[test]
fn a_program_gets_json_answers_in_it_and_is_fetched_again_when_it_changes() {
    let fleet = Fleet::start(1);
    fleet.call(&["m1", "app.deploy"]).is("rejected", false).because("not available");
    fleet.serve("_modules/app.sh", "#!/bin/sh\necho \"doing $1\" >&2; cat");
    let run = fleet
        .call(&["m1", "app.deploy", "v2", "3", "force=True", "hosts=[a, b]"])
        .is("succeeded", true);
    let request = &run["return"];
    assert_eq!(
        json!([request["function"], request["args"], request["kwargs"], request["grains"]["id"]]),
        json!(["deploy", ["v2", 3], {"force": true, "hosts": ["a", "b"]}, "m1"])
    );
    assert_eq!(
        fleet.brine(&["jobs", "output", run.field("jid"), "m1", "--stderr"]).stdout,
        "doing deploy\n"
    );
    fleet.serve("_modules/app.sh", "#!/bin/sh\necho false");
    fleet.call(&["m1", "app.deploy"]).is("succeeded", true).returns(false);
    fleet.brine(&["call", "-c", fleet.path("m1").to_str().unwrap(), "app.deploy"]).exits(0);
}

#[test]
fn an_empty_or_broken_reply_is_a_failure_with_the_exit_status_and_stderr() {
    let fleet = Fleet::start(1);
    for (script, retcode, reason) in [
        ("echo oops >&2", 1, "_modules/app exited with status 0 and no reply: oops"),
        (
            "echo '{\"a\":'; echo cut >&2; exit 4",
            4,
            "status 4 and a reply that is not JSON (\"{\\\"a\\\":\"; EOF while parsing a value at line 2 column 0): cut",
        ),
        ("echo 1 2", 1, "not JSON"),
        ("echo '\"half\"'; echo no room >&2; exit 5", 5, "status 5: no room"),
        ("echo dying >&2; kill -SEGV $$", 1, "killed with SIGSEGV: dying"),
    ] {
        fleet.serve("_modules/app", &format!("#!/bin/sh\n{script}"));
        assert_eq!(
            fleet.call(&["m1", "app.go"]).is("failed", true).because(reason)["retcode"],
            retcode
        );
    }
    fleet.serve("_modules/app", "#!/no/such/python\n");
    fleet.call(&["m1", "app.go"]).is("failed", true).because("_modules/app needs /no/such/python");
    fleet.serve("_modules/app", "#!/bin/sh\r\necho 1\r\n");
    fleet.call(&["m1", "app.go"]).is("failed", true).because("line ends");
    fleet.serve("_modules/app", "#!/bin/sh\nsetsid sleep 600 & wait");
    fleet.call(&["m1", "--deadline", "1", "app.go"]).is("timed_out", true);
    assert_eq!(fleet.commands(), []);
}

#[test]
fn a_file_that_is_not_executable_is_named_and_a_python_file_is_no_program() {
    let fleet = Fleet::start(1);
    fleet.serve("_modules/old.py", "#!/bin/sh\ntouch $FLEET/ran; echo 1");
    fleet.serve("_modules/plain", "echo 1");
    fleet.call(&["m1", "plain.go"]).is("rejected", false).because("chmod +x");
    fleet.call(&["m1", "old.go"]).is("rejected", false);
    fleet.serve("_modules/old.sh", "#!/bin/sh\necho 2");
    fleet.call(&["m1", "old.go"]).returns(2);
    assert!(!fleet.path("ran").exists());
}
