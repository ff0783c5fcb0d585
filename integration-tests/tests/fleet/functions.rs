//! Commands as jobs, and the reference page. The expected values are those of Salt 3008.4.

use brine_integration_tests::harness::*;
use serde_json::Value::Null;
use serde_json::json;

#[test]
fn each_cmd_function_has_its_shape() {
    let fleet = Fleet::start(1);
    let call = |function| {
        fleet
            .call(&["m1", function, "echo a; echo b >&2; echo c; echo ' '; exit 3"])
            .is("failed", true)
    };
    call("cmd.run").because("status 3").returns("a\nb\nc");
    call("cmd.shell").returns("a\nb\nc");
    call("cmd.run_stdout").returns("a\nc");
    call("cmd.run_stderr").returns("b");
    call("cmd.retcode").returns(3);
    let all = call("cmd.run_all");
    let pid = all["return"]["pid"].as_u64().unwrap();
    all.returns(json!({"pid": pid, "retcode": 3, "stdout": "a\nc", "stderr": "b"}));
    assert!(fleet.call(&["m1", "cmd.which", "sh"]).field("return").ends_with("/bin/sh"));
}

#[test]
fn a_background_command_is_left_alone() {
    let fleet = Fleet::start(1);
    let run = fleet
        .call(&["m1", "cmd.run_all", "exec sleep 999", "bg=True", "--deadline=10ms"])
        .is("succeeded", true);
    assert_eq!((&run["return"]["retcode"], &run["return"]["stdout"]), (&Null, &json!("")));
    until("the supervisor is gone", || children(fleet.service("m1").process).is_empty());
    assert!(process(&run["return"]["pid"].to_string()).is_alive());
}

#[test]
fn secrets_stay_out_of_the_logs() {
    let mut fleet = Fleet::start_with(0, "log_level: trace");
    fleet.configure_minion("m1", "log_level: trace");
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let secrets = ["env={KEY: secret1}", "stdin=secret2"];
    let hidden = fleet
        .call(&["m1", "cmd.run", "echo $KEY; cat", secrets[0], secrets[1], "hide_output=True"])
        .returns("");
    assert_eq!(fleet.output(hidden.field("jid"), "m1"), "");
    fleet.call(&["m1", "cmd.run", "echo secret3", "output_loglevel=quiet"]).returns("secret3");
    let loud = fleet.call(&["m1", "cmd.run", "echo lo''ud", "output_loglevel=warning"]);
    fleet.call(&["m1", "http.query", "no-url", "password=p"]).is("rejected", false);
    let jobs = fleet.brine(&["jobs"]).stdout;
    assert!(jobs.contains("no-url") && !jobs.contains("password=p"), "{jobs}");

    let log = fleet.service("m1").text();
    let line = log.lines().find(|line| line.contains("loud")).unwrap();
    assert!(
        line.contains("WARN")
            && line.contains(&format!("jid={}", loud.field("jid")))
            && line.contains("minion=m1"),
        "{line}"
    );
    assert!(
        !(log
            + &fleet.service(MASTER).text()
            + &fleet.brine(&["jobs", "show", hidden.field("jid")]).stdout)
            .contains("secret")
    );
}
