//! Requisites, conditions, and the ways to ask for states.

use brine_integration_tests::harness::*;
use brine_module_api::reference;
use brine_modules::REGISTRY;
use serde_json::json;

const EARLIER: &str =
    "good: test.nop\nchanged: test.succeed_with_changes\nbad: test.fail_with_changes\n";

#[test]
fn each_requisite_decides_as_in_salt() {
    let fleet = Fleet::start(1);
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

    let run = fleet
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
    let fleet = Fleet::start(1);
    let sls = "
hear: {cmd.wait: [name: echo hear >>$W/log, listen: [file: code]]}
also: {cmd.watch: [name: echo also >>$W/log]}
code: {file.managed: [name: $W/code, contents: new, listen_in: [cmd: also]]}
drain: {cmd.run: [name: test ! -e $W/code && echo drain >>$W/log, prereq: [code]]}
after: {cmd.wait: [name: echo after >>$W/log, watch: [code]]}";

    fleet.apply(sls, &[]).has_states("hear clean, also clean, drain changed, code changed, after changed, listener_hear changed, listener_also changed");
    fleet
        .apply(sls, &[])
        .has_states("hear clean, also clean, drain passed over, code clean, after clean");
    assert_eq!(fleet.read("w/log"), "drain\nafter\nhear\nalso\n");
    let failing =
        "code: {file.managed: [name: $W/other]}\ndrain: {cmd.run: [name: 'false', prereq: [code]]}";
    fleet.apply(failing, &[]).has_states("drain failed, code blocked");
    let doomed = "code: {file.managed: [name: $W/code, source: salt://gone]}
drain: {cmd.run: [name: 'true', prereq: [code]]}";
    let run = fleet.apply(doomed, &[]).has_states("drain blocked, code blocked");
    let comment = run.state("drain")["comment"].as_str().unwrap();
    assert!(comment.contains("code would fail:") && comment.contains("salt://gone"), "{comment}");
}

#[test]
fn a_failed_requisite_stops_a_listener() {
    let fleet = Fleet::start(1);
    let sls = "
config: {file.managed: [name: $W/conf, contents: broken]}
check: {cmd.run: [name: 'false', require: [config]]}
requires: {cmd.wait: [name: echo requires >>$W/log, require: [check], listen: [config]]}
hears: {cmd.wait: [name: echo hears >>$W/log, listen: [config, check]]}
free: {cmd.wait: [name: echo free >>$W/log, require_any: [config, check], listen: [config]]}";

    fleet.apply(sls, &[]).has_states("config changed, check failed, requires blocked, hears clean, free clean, listener_requires blocked, listener_hears blocked, listener_free changed");
    assert_eq!(fleet.read("w/log"), "free\n");
}

#[test]
fn conditions_keep_a_state_from_running() {
    let fleet = Fleet::start(1);
    let sls = "
a: {cmd.run: [name: touch here, cwd: $W, unless: test -e here]}
b: {cmd.run: [name: 'true', onlyif: ['true', 'false']]}
c: {cmd.run: [name: 'true', unless: ['true', 'false']]}
d: {cmd.run: [name: 'true', creates: [$W/here, $W]]}
e: {cmd.run: [name: 'true', onlyif: [{fun: file.search, args: [$W/here, '^$']}, {fun: pillar.get, key: go}]]}
f: {cmd.run: [name: 'true', unless: [{fun: cmd.run_all, cmd: echo x | cat, get_return: stdout}]]}
g: {cmd.run: [name: 'false', check_cmd: [test -e $W/here]]}
h: {test.nop: [check_cmd: 'false', parallel: true, reload_modules: true]}";

    fleet.apply(sls, &["pillar={go: 1}"]).has_states("a changed, b passed over, c changed, d passed over, e changed, f passed over, g changed, h failed");
    fleet.apply(sls, &["test=True"]).has_states("a passed over, b passed over, c differs, d passed over, e passed over, f passed over, g differs, h clean");
}

#[test]
fn a_state_is_retried_and_failhard_stops_the_run() {
    let fleet = Fleet::start(1);
    let sls = "
third: {cmd.run: [name: 'echo >>$W/n; test $(wc -l <$W/n) = 3', retry: {attempts: 5, interval: 0}]}
stop: {test.fail_without_changes: [failhard: true]}
never: test.nop";

    let run = fleet
        .apply(sls, &[])
        .because("the other 1 never began")
        .has_states("third changed, stop failed");
    assert!(
        run.state("third")["comment"]
            .as_str()
            .unwrap()
            .contains("Attempt 2: Returned a result of \"False\"")
    );
    fleet.apply(sls, &["test=True"]).has_states("third differs, stop failed, never clean");
    fleet
        .apply(&format!("{EARLIER}never: test.nop"), &["failhard=True"])
        .has_states("good clean, changed changed, bad failed");
}

#[test]
fn commands_and_scripts_have_salts_options() {
    let fleet = Fleet::start(1);
    fleet.serve("hi.sh", "#!/bin/sh\necho {{ word }} $1 >$2\n");
    let sls = r#"
env: {cmd.run: [name: 'echo $A; cat; umask', env: [A: 1, B: true], stdin: text, umask: 077]}
code: {cmd.run: [name: exit 3, success_retcodes: [3]]}
quiet: {cmd.run: [name: "echo 'changed=no comment=\"all well\"'", stateful: true]}
loud: {cmd.run: [name: "echo '{\"changed\": true, \"n\": 2}'", stateful: [test_name: echo changed=no]]}
script: {cmd.script: [source: salt://hi.sh, args: a;b $W/hi, template: jinja, word: hi, creates: $W/hi]}
new: {module.run: [test.echo: [text: one], file.basename: [/a/b]]}
old: {module.run: [name: cmd.which, cmd: sh]}
waits: {module.wait: [name: test.echo, m_text: two, watch: [script]]}
falsy: {module.run: [file.file_exists: [$W/nothing]]}"#;

    fleet.apply(sls, &["test=True"]).has_states("env differs, code differs, quiet differs, loud clean, script differs, new differs, old differs, waits differs, falsy differs");
    assert_eq!(fleet.read("w/hi"), "");
    let run = fleet.apply(sls, &[]).has_states("env changed, code changed, quiet clean, loud changed, script changed, new changed, old changed, waits changed, falsy failed");
    assert_eq!(run.state("env")["changes"]["stdout"], "1\ntext0077");
    assert_eq!(
        (&run.state("quiet")["comment"], &run.state("loud")["changes"]["n"]),
        (&json!("all well"), &json!(2))
    );
    assert_eq!(run.state("new")["changes"], json!({"test.echo": "one", "file.basename": "b"}));
    assert_eq!(
        (fleet.read("w/hi"), &run.state("waits")["changes"]),
        ("hi a;b\n".into(), &json!({"ret": "two"}))
    );
    let again = fleet.apply(sls, &[]);
    assert!(["script", "waits"].iter().all(|id| again.state(id)["changes"] == json!({})));
}

#[test]
fn runas_holds_for_commands_and_their_conditions() {
    if !needs::root() {
        return;
    }
    let sls = "cmd.run: [name: id -un, runas: nobody, onlyif: test $(id -un) = nobody]";
    let fleet = Fleet::start(1);
    assert_eq!(fleet.apply_one(sls)["changes"]["stdout"], "nobody");
    fleet.apply("id: {cmd.run: [runas: no-such-user]}", &["test=True"]).has_states("id failed");
}

#[test]
fn the_test_states_say_what_they_are_told_to() {
    let sls = "
a: {test.configurable_test_state: [result: false, changes: false, warnings: careful]}
b: {test.show_notification: [text: hello]}
c: {test.check_pillar: [integer: n, listing: [l]]}
d: {test.check_pillar: [string: n, present: 'a:b']}";

    let run = Fleet::start(1)
        .apply(sls, &["pillar={n: 1, l: []}"])
        .has_states("a failed, b clean, c clean, d failed");
    assert_eq!(
        run.state("d")["comment"],
        "Pillar key \"a:b\" is missing.\nPillar key \"n\" is not text."
    );
}

#[test]
fn there_are_five_ways_to_ask_and_each_returns_salts_fields() {
    let fleet = Fleet::start(1);
    fleet.call(&["m1", "state.highstate"]).is("failed", true).because("top");
    fleet.serve("top.sls", "base: {'*': [t, u]}");
    fleet.serve("u.sls", "u: test.nop");
    fleet.serve_states("a: test.nop\nb: test.nop\nc: {test.nop: [name: sea, require: [a]]}");

    for (words, states) in [
        (&["state.highstate"][..], "a clean, b clean, c clean, u clean"),
        (&["state.apply", "exclude=t"], "u clean"),
        (&["state.sls", "u,t", "exclude=[{id: b}]"], "u clean, a clean, c clean"),
        (&["state.sls_id", "c", "t"], "a clean, c clean"),
        (
            &["state.single", "test.succeed_with_changes", "x", "comment=hi", "test=True"],
            "x differs",
        ),
    ] {
        fleet.call(&[&["m1"], words].concat()).is("succeeded", true).has_states(states);
    }
    let run = fleet.call(&["m1", "state.sls", "t"]);
    let fields: Vec<&String> =
        run["return"]["test_|-c_|-sea_|-nop"].as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        [
            "name",
            "changes",
            "result",
            "comment",
            "__sls__",
            "__run_num__",
            "start_time",
            "duration",
            "__id__"
        ]
    );
    fleet
        .call(&["m1", "state.sls_id", "d", "t"])
        .is("failed", true)
        .because("no state with the id `d`");
}

#[test]
fn a_minion_whose_config_says_test_changes_nothing_unless_told_to() {
    let fleet = Fleet::start(1);
    fleet.configure_minion("m1", "test: true");
    fleet.apply("{{ opts.test }}x: test.succeed_with_changes", &[]).has_states("Truex differs");
    fleet
        .apply("{{ opts.test }}x: test.succeed_with_changes", &["test=False"])
        .has_states("Falsex changed");
}

#[test]
fn results_are_shown_in_salts_layout() {
    let fleet = Fleet::start(1);
    fleet.serve_states(
        "a: test.nop\nb: {test.fail_with_changes: [name: bee, comment: \"one\\ntwo\\e[2J\"]}",
    );
    let show = |flags: &[&str]| {
        let text = fleet.brine(&[&["m1", "state.apply", "t"], flags].concat()).exits(1).stdout;
        let is_timed = |line: &&str| {
            ["Started: ", "Duration: ", "Total run time: "]
                .iter()
                .any(|label| line.trim_start().starts_with(label))
        };
        text.lines()
            .filter(|line| !is_timed(line))
            .map(|line| line.split(" - Started").next().unwrap().trim_end())
            .collect::<Vec<_>>()
            .join("\n")
    };
    let full = r"----------
          ID: b
    Function: test.fail_with_changes
        Name: bee
      Result: False
     Comment: one
              two\x1b[2J
     Changes:
              ----------
              testing:
                  ----------
                  new:
                      Something pretended to change
                  old:
                      Unchanged

Summary for m1
------------
Succeeded: 1 (changed=1)
Failed:    1
------------
Total states run:     2";

    assert_eq!(show(&["--state-verbose=False"]), format!("m1:\n{full}"));
    assert_eq!(
        show(&["--state-output", "mixed"]),
        format!("m1:\n  Name: a - Function: test.nop - Result: Clean\n{full}")
    );
    assert!(
        show(&["--state-output=terse_id"])
            .contains("  Name: b - Function: test.fail_with_changes - Result: Failed")
    );
    assert!(show(&["--out=grouped"]).ends_with("Clean: 1"));
    fleet.serve_states("$W: {file.missing: [colour: red]}");
    assert!(show(&["--out=grouped"]).contains("Warning: t.sls:1: "));
}

#[test]
fn each_start_and_result_is_an_event_and_no_log_hides_what_it_should() {
    let fleet = Fleet::start(1);
    let events = fleet.background(&["events", "--out=jsonl"]);
    events.wait_for("Listening");
    let sls = "
secret: {cmd.run: [name: echo 42x, no_log: true, fire_event: done]}
large: {cmd.run: [name: seq 100000, output_loglevel: quiet]}";
    let run = fleet.apply(sls, &[]).has_states("secret changed, large changed");
    events.wait_for("/ret/m1");
    events.signal(Signal::SIGINT);
    let events = events.finish();

    let steps: Vec<_> = events
        .records()
        .into_iter()
        .filter(|event| event.field("topic").ends_with("/state/m1"))
        .collect();
    let told: Vec<_> = steps
        .iter()
        .map(|event| json!([event["data"]["number"], event["data"]["result"]["result"]]))
        .collect();
    assert_eq!(json!(told), json!([[1, null], [1, true], [2, null], [2, true]]));
    assert!(
        events.stdout.contains(&format!("event/salt/state_result/{}/m1/done", run.field("jid")))
    );
    assert_eq!(fleet.brine(&["jobs", "output", run.field("jid"), "m1", "--stderr"]).stdout, "");
    assert!(!events.stdout.contains("42x") && !run.to_string().contains("42x"));
    assert_eq!(run.state("large")["changes"]["stdout"].as_str().unwrap().lines().count(), 100_000);
}

#[test]
fn a_program_in_states_is_a_state() {
    let fleet = Fleet::start(1);
    let program = r#"#!/bin/sh
request=$(cat) file=$FLEET/w/mark
case $1:$request in
broken:*) echo '{"comment": "no result"}' ;;
*'"watch":true'*) echo "{\"result\": $(echo "$request" | grep -q '"test":true' && echo null || echo true), \"changes\": {\"woken\": 1}}" ;;
*) if [ -e "$file" ]; then echo '{"result": true}'
   elif echo "$request" | grep -q '"test":true'; then echo '{"result": null, "changes": {"new": 1}}'
   else echo "$request" >"$file"; echo '{"result": true, "changes": {"new": 1}}'; fi ;;
esac"#;
    fleet.serve("_states/app", program);
    fleet.serve("_states/old.py", "def present(name): pass");

    fleet.converges("app.present: [name: one, size: 2]");
    assert!(fleet.read("w/mark").contains(r#""name":"one","kwargs":{"size":2}"#));
    fleet
        .apply("a: test.succeed_with_changes\nb: {app.present: [watch: [a]]}", &[])
        .has_states("a changed, b changed");
    fleet.refuses("app.broken: []", "missing field `result`");
    fleet.apply("a: old.present", &[]).is("failed", true).because("Python module");
}

#[test]
fn every_state_is_in_a_test_and_in_the_reference() {
    let files = [
        "tests/fleet/archives.rs",
        "tests/fleet/state_engine.rs",
        "tests/fleet/state_files.rs",
        "tests/fleet/state_software.rs",
        "guests/states.sh",
        "guests/lib.sh",
    ];
    let tests = files
        .map(|file| std::fs::read_to_string(repository("integration-tests").join(file)).unwrap())
        .concat();
    let untested: Vec<_> = reference::states::manual(&REGISTRY, &[])
        .into_iter()
        .map(|(name, _)| name)
        .filter(|name| !tests.contains(name))
        .collect();
    assert_eq!(untested, [""; 0]);
    check_reference_page("docs/state-reference.md", &reference::states::page(&REGISTRY));
}

#[test]
fn a_relative_cwd_is_a_failure_that_no_earlier_state_could_mend() {
    let fleet = Fleet::start(1);
    let sls = "a: {file.directory: [name: $W/d]}\nb: {cmd.run: [name: 'true', cwd: d]}";
    let run = fleet.apply(sls, &["test=True"]).has_states("a differs, b failed");
    assert_eq!(run.state("b")["comment"], "The cwd \"d\" must be an absolute path.");
}
