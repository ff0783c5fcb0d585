//! Each function and argument. The expected values are those of Salt 3008.4.

use brine_integration_tests::harness::*;
use brine_module_api::reference;
use brine_modules::REGISTRY;
use serde_json::Value::Null;
use serde_json::json;

#[test]
fn the_test_functions_answer() {
    let fleet = Fleet::start(1);
    fleet.call(&["m1", "test.ping"]).is("succeeded", true).returns(true);
    fleet.call(&["m1", "test.version"]).returns(brine_messages::VERSION);
    fleet.call(&["m1", "test.sleep", "0.01"]).returns(true);
    for text in ["true", "16:10", "1.10", "010", "{a: 1}", "-5", ""] {
        fleet.call(&["m1", "test.echo", text]).returns(text);
    }
}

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
}

#[test]
fn each_argument_does_what_it_does_in_salt() {
    let fleet = Fleet::start(1);
    let cases: &[(&[&str], &str)] = &[
        (&["true"], ""),
        (&["FOO=1 printenv FOO"], "1"),
        (&["cwd=/etc", "cmd=pwd"], "/etc"),
        (&["pwd", "/etc"], "/etc"),
        (&["echo $A $B", "env={A: 1.10, B: x y}"], "1.10 x y"),
        (&["echo $A $B", r#"env=[{"A": 1}, {"B": "x"}]"#], "1 x"),
        (&["cat", r"stdin=a\nb"], "a\nb"),
        (&["cat", r"stdin=a\nb", "stdin_raw_newlines=True"], r"a\nb"),
        (&["echo $0", "shell=/bin/bash"], "/bin/bash"),
        (&[r#"echo $A "x  y" | cat #z"#, "python_shell=False"], "$A x  y | cat #z"),
        (&["umask", "umask=027"], "0027"),
        (&["echo $PATH", "prepend_path=/opt/x", "env={PATH: /bin}"], "/opt/x:/bin"),
        (&["echo a; exit 3", "success_retcodes=[2, 3]"], "a"),
        (&["echo a; exit 3", "success_retcodes=3"], "a"),
        (&["echo a; exit 3", "ignore_retcode=True"], "a"),
    ];
    for (arguments, expected) in cases {
        fleet
            .call(&[&["m1", "cmd.run"], *arguments].concat())
            .is("succeeded", true)
            .returns(*expected);
    }
    fleet.call(&["m1", "cmd.retcode", "exit 3", "success_retcodes=[3]"]).returns(0);
    fleet.call(&["m1", "cmd.retcode", "exit 3", "ignore_retcode=True"]).returns(3);
    fleet.call(&["m1", "cmd.retcode", "exit 4", "success_retcodes=[3]"]).is("failed", true);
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

#[test]
fn what_cannot_start_is_rejected_with_the_fix() {
    let fleet = Fleet::start(1);
    let touch = "touch $FLEET/f";
    let cases: &[(&[&str], &str)] = &[
        (&["cmd.rnu", touch], "did you mean `cmd.run`?"),
        (&["zfs.create", "vim"], "'zfs.create' is not available"),
        (&["cmd.run"], "needs the argument `cmd`"),
        (&["cmd.run", touch, "timeuot=3"], "did you mean `timeout`?"),
        (&["cmd.run", touch, "template=jinja"], "no argument `template`"),
        (&["cmd.run", touch, "timeout=soon"], "not a duration"),
        (&["cmd.run", touch, "umask=999"], "octal"),
        (&["cmd.run", touch, "bg=perhaps"], "`bg`"),
        (&["cmd.run", touch, "env=A=1"], "write a map"),
        (&["cmd.run", touch, "cwd=/a", "cwd=/b"], "twice"),
        (&["cmd.run", touch, "cwd=/no/such"], "not a folder"),
        (&["cmd.run", touch, "runas=nosuchuser"], "no user"),
        (&["cmd.run", touch, "group=nosuchgroup"], "no group"),
        (&["cmd.run", touch, "shell=/no/sh"], "No such file"),
        (&["cmd.run", "echo", "hi"], "quotes around the whole command"),
        (&["cmd.run", "echo 'a", "python_shell=False"], "never closed"),
        (&["test.ping", "extra"], "at most 0"),
    ];
    for (arguments, reason) in cases {
        fleet
            .call(&[&["m1"], *arguments].concat())
            .is("rejected", false)
            .because(reason)
            .returns(Null);
    }
    assert!(!fleet.path("f").exists());
}

#[test]
fn the_reference_page_matches_the_declarations() {
    check_reference_page("docs/functions.md", &reference::functions::page(&REGISTRY));
}
