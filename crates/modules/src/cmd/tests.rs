//! The functions and states of `cmd`. The expected values are those of Salt 3008.4.

use serde_json::Value::Null;
use serde_json::json;

use crate::sandbox::{Sandbox, TestMinion, needs};

#[test]
fn each_argument_does_what_it_does_in_salt() {
    let sandbox = Sandbox::new();
    sandbox.allow("/bin/bash");
    sandbox.allow("echo");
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
        sandbox.call(&[&["cmd.run"], *arguments].concat()).is("succeeded", true).returns(*expected);
    }
    sandbox.call(&["cmd.retcode", "exit 3", "success_retcodes=[3]"]).returns(0);
    sandbox.call(&["cmd.retcode", "exit 3", "ignore_retcode=True"]).returns(3);
    sandbox.call(&["cmd.retcode", "exit 4", "success_retcodes=[3]"]).is("failed", true);
}

#[test]
fn what_cannot_start_is_rejected_with_the_fix() {
    let sandbox = Sandbox::new();
    sandbox.allow("/no/sh");
    let touch = "touch $SANDBOX/f";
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
        sandbox.call(arguments).is("rejected", false).because(reason).returns(Null);
    }
    assert!(!sandbox.path("f").exists());
}

#[test]
fn commands_and_scripts_have_salts_options() {
    let sandbox = Sandbox::new();
    sandbox.serve("hi.sh", "#!/bin/sh\necho {{ word }} $1 >$2\n");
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

    sandbox.apply(sls, &["test=True"]).has_states("env differs, code differs, quiet differs, loud clean, script differs, new differs, old differs, waits differs, falsy differs");
    assert_eq!(sandbox.read("w/hi"), "");
    let run = sandbox.apply(sls, &[]).has_states("env changed, code changed, quiet clean, loud changed, script changed, new changed, old changed, waits changed, falsy failed");
    assert_eq!(run.state("env")["changes"]["stdout"], "1\ntext0077");
    assert_eq!(
        (&run.state("quiet")["comment"], &run.state("loud")["changes"]["n"]),
        (&json!("all well"), &json!(2))
    );
    assert_eq!(run.state("new")["changes"], json!({"test.echo": "one", "file.basename": "b"}));
    assert_eq!(
        (sandbox.read("w/hi"), &run.state("waits")["changes"]),
        ("hi a;b\n".into(), &json!({"ret": "two"}))
    );
    let again = sandbox.apply(sls, &[]);
    assert!(["script", "waits"].iter().all(|id| again.state(id)["changes"] == json!({})));
}

#[test]
fn runas_holds_for_commands_and_their_conditions() {
    if !needs::root() {
        return;
    }
    let sls = "cmd.run: [name: id -un, runas: nobody, onlyif: test $(id -un) = nobody]";
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.apply_one(sls)["changes"]["stdout"], "nobody");
    sandbox.apply("id: {cmd.run: [runas: no-such-user]}", &["test=True"]).has_states("id failed");
}

#[test]
fn a_relative_cwd_is_a_failure_that_no_earlier_state_could_mend() {
    let sandbox = Sandbox::new();
    let sls = "a: {file.directory: [name: $W/d]}\nb: {cmd.run: [name: 'true', cwd: d]}";
    let run = sandbox.apply(sls, &["test=True"]).has_states("a differs, b failed");
    assert_eq!(run.state("b")["comment"], "The cwd \"d\" must be an absolute path.");
}

#[test]
fn the_hosts_programs_are_found() {
    let sandbox = Sandbox::new();
    sandbox.allow("sh");
    assert!(sandbox.value(&["cmd.which", "sh"]).as_str().unwrap().ends_with("/bin/sh"));
    assert_eq!(sandbox.value(&["cmd.which", "/etc/passwd"]), Null);
    assert_eq!(sandbox.value(&["cmd.has_exec", "none"]), false);
}
