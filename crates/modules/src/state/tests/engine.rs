//! Requisites, conditions and the other arguments that every state takes, and states of `_states/`.

use serde_json::json;

use crate::sandbox::{Sandbox, TestMinion};

const EARLIER: &str =
    "good: test.nop\nchanged: test.succeed_with_changes\nbad: test.fail_with_changes\n";

#[test]
fn each_requisite_decides_as_in_salt() {
    let sandbox = Sandbox::new();
    let cases = [
        ("require: [good, changed]", "clean"),
        ("require: [good, bad]", "blocked"),
        ("require_any: [good, bad]", "clean"),
        ("require_any: [bad]", "blocked"),
        ("watch: [good]", "clean"),
        ("watch: [good, changed]", "changed"),
        ("watch: [bad, changed]", "blocked"),
        ("watch_any: [bad, changed]", "changed"),
        ("watch_any: [bad, good]", "clean"),
        ("onchanges: [good, changed]", "clean"),
        ("onchanges: [good, bad]", "passed over"),
        ("onchanges_any: [bad, changed]", "clean"),
        ("onfail: [good, bad]", "clean"),
        ("onfail: [good]", "passed over"),
        ("onfail_any: [changed, bad]", "clean"),
        ("onfail_all: [good, bad]", "passed over"),
        ("onfail_all: [bad]", "clean"),
        ("onfail: [good], onchanges: [changed]", "passed over"),
    ];
    let sls: String = cases
        .iter()
        .enumerate()
        .map(|(at, (requisite, _))| {
            format!("s{at}: {{test.succeed_without_changes: [{requisite}]}}\n")
        })
        .collect();
    let expected: String =
        cases.iter().enumerate().map(|(at, (_, word))| format!(", s{at} {word}")).collect();

    let run = sandbox
        .apply(&format!("{EARLIER}{sls}"), &[])
        .is("failed", true)
        .because("4 of 21 states failed: bad, s1");
    assert_eq!(
        (&run["retcode"], &run.state("s1")["comment"]),
        (&json!(2), &json!("One or more requisite failed: t.bad"))
    );
    run.has_states(&format!("good clean, changed changed, bad failed{expected}"));
}

#[test]
fn a_prereq_runs_first_and_only_if_its_object_would_change_and_listeners_run_last() {
    let sandbox = Sandbox::new();
    let sls = "
hear: {cmd.wait: [name: echo hear >>$W/log, listen: [file: code]]}
also: {cmd.watch: [name: echo also >>$W/log]}
code: {file.managed: [name: $W/code, contents: new, listen_in: [cmd: also]]}
drain: {cmd.run: [name: test ! -e $W/code && echo drain >>$W/log, prereq: [code]]}
after: {cmd.wait: [name: echo after >>$W/log, watch: [code]]}";

    sandbox.apply(sls, &[]).has_states("hear clean, also clean, drain changed, code changed, after changed, listener_hear changed, listener_also changed");
    sandbox
        .apply(sls, &[])
        .has_states("hear clean, also clean, drain passed over, code clean, after clean");
    assert_eq!(sandbox.read("w/log"), "drain\nafter\nhear\nalso\n");
    let failing =
        "code: {file.managed: [name: $W/other]}\ndrain: {cmd.run: [name: 'false', prereq: [code]]}";
    sandbox.apply(failing, &[]).has_states("drain failed, code blocked");
    let failing = "code: {file.managed: [name: $W/code, source: salt://gone]}
drain: {cmd.run: [name: 'true', prereq: [code]]}";
    let run = sandbox.apply(failing, &[]).has_states("drain blocked, code blocked");
    let comment = run.state("drain")["comment"].as_str().unwrap();
    assert!(comment.contains("code would fail:") && comment.contains("salt://gone"), "{comment}");
}

#[test]
fn a_failed_requisite_stops_a_listener() {
    let sandbox = Sandbox::new();
    let sls = "
config: {file.managed: [name: $W/conf, contents: broken]}
check: {cmd.run: [name: 'false', require: [config]]}
requires: {cmd.wait: [name: echo requires >>$W/log, require: [check], listen: [config]]}
hears: {cmd.wait: [name: echo hears >>$W/log, listen: [config, check]]}
free: {cmd.wait: [name: echo free >>$W/log, require_any: [config, check], listen: [config]]}";

    sandbox.apply(sls, &[]).has_states("config changed, check failed, requires blocked, hears clean, free clean, listener_requires blocked, listener_hears blocked, listener_free changed");
    assert_eq!(sandbox.read("w/log"), "free\n");
}

#[test]
fn conditions_keep_a_state_from_running() {
    let sandbox = Sandbox::new();
    let sls = "
a: {cmd.run: [name: touch here, cwd: $W, unless: test -e here]}
b: {cmd.run: [name: 'true', onlyif: ['true', 'false']]}
c: {cmd.run: [name: 'true', unless: ['true', 'false']]}
d: {cmd.run: [name: 'true', creates: [$W/here, $W]]}
e: {cmd.run: [name: 'true', onlyif: [{fun: file.search, args: [$W/here, '^$']}, {fun: pillar.get, key: go}]]}
f: {cmd.run: [name: 'true', unless: [{fun: cmd.run_all, cmd: echo x | cat, get_return: stdout}]]}
g: {cmd.run: [name: 'false', check_cmd: [test -e $W/here]]}
h: {test.nop: [check_cmd: 'false', parallel: true, reload_modules: true]}";

    sandbox.apply(sls, &["pillar={go: 1}"]).has_states("a changed, b passed over, c changed, d passed over, e changed, f passed over, g changed, h failed");
    sandbox.apply(sls, &["test=True"]).has_states("a passed over, b passed over, c differs, d passed over, e passed over, f passed over, g differs, h clean");
}

#[test]
fn a_state_is_retried_and_failhard_stops_the_run() {
    let sandbox = Sandbox::new();
    let sls = "
third: {cmd.run: [name: 'echo >>$W/n; test $(wc -l <$W/n) = 3', retry: {attempts: 5, interval: 0}]}
stop: {test.fail_without_changes: [failhard: true]}
never: test.nop";

    let run = sandbox
        .apply(sls, &[])
        .because("the other 1 never began")
        .has_states("third changed, stop failed");
    assert!(
        run.state("third")["comment"]
            .as_str()
            .unwrap()
            .contains("Attempt 2: Returned a result of \"False\"")
    );
    sandbox.apply(sls, &["test=True"]).has_states("third differs, stop failed, never clean");
    sandbox
        .apply(&format!("{EARLIER}never: test.nop"), &["failhard=True"])
        .has_states("good clean, changed changed, bad failed");
}

#[test]
fn a_minion_whose_config_says_test_changes_nothing_unless_told_to() {
    let sandbox = Sandbox::new();
    sandbox.configure("test: true");
    sandbox.apply("{{ opts.test }}x: test.succeed_with_changes", &[]).has_states("Truex differs");
    sandbox
        .apply("{{ opts.test }}x: test.succeed_with_changes", &["test=False"])
        .has_states("Falsex changed");
}

#[test]
fn a_program_in_states_is_a_state() {
    let sandbox = Sandbox::new();
    let program = r#"#!/bin/sh
request=$(cat) file=$SANDBOX/w/mark
case $1:$request in
broken:*) echo '{"comment": "no result"}' ;;
*'"watch":true'*) echo "{\"result\": $(echo "$request" | grep -q '"test":true' && echo null || echo true), \"changes\": {\"woken\": 1}}" ;;
*) if [ -e "$file" ]; then echo '{"result": true}'
   elif echo "$request" | grep -q '"test":true'; then echo '{"result": null, "changes": {"new": 1}}'
   else echo "$request" >"$file"; echo '{"result": true, "changes": {"new": 1}}'; fi ;;
esac"#;
    sandbox.serve("_states/app", program);

    sandbox.converges("app.present: [name: one, size: 2]");
    assert!(sandbox.read("w/mark").contains(r#""name":"one","kwargs":{"size":2}"#));
    sandbox
        .apply("a: test.succeed_with_changes\nb: {app.present: [watch: [a]]}", &[])
        .has_states("a changed, b changed");
    sandbox.refuses("app.broken: []", "missing field `result`");
}

#[test]
fn an_exclude_or_an_order_that_has_no_effect_gets_a_warning() {
    let sandbox = Sandbox::new();
    let sls = "a: {test.nop: [order: early]}\nb: {test.nop: []}\nc: {test.nop: [order: 1]}";
    let run = sandbox.apply(sls, &["exclude=[{id: b}, {id: d}]"]).has_states("c clean, a clean");
    let warnings = run.state("c")["warnings"].as_array().unwrap();
    let [exclude, order] = &warnings[..] else { panic!("{warnings:?}") };
    assert_eq!(exclude, r#"exclude={"id":"d"} matches no state of this run"#);
    assert!(order.as_str().unwrap().contains("t.sls:1: this `order` is not a number"), "{order}");
}

#[test]
fn opts_has_the_environment_of_the_call() {
    let sandbox = Sandbox::new();
    sandbox.serve("top.sls", "base: {'*': [t]}");
    sandbox.serve_states("$W/env: {file.managed: [contents: '{{ opts.saltenv }}']}");
    for (arguments, seen) in
        [(&["t"][..], "base\n"), (&[], "None\n"), (&["saltenv=base"], "base\n")]
    {
        sandbox.call(&[&["state.apply"], arguments].concat()).is("succeeded", true);
        assert_eq!(sandbox.read("w/env"), seen, "{arguments:?}");
    }
}
