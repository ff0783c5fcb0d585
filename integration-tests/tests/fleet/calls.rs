//! What works on a host alone: `brine call`, `brine doc` and completion.

use brine_module_api::reference;
use brine_modules::REGISTRY;
use std::process::Command;

use brine_integration_tests::harness::*;

fn call(fleet: &Fleet, arguments: &[&str]) -> Background {
    Background::start(fleet.tool("salt-call", arguments).arg("-c").arg(fleet.path("m1")))
}

#[test]
fn a_local_call_needs_no_master_and_no_minion() {
    let fleet = Fleet::new("");
    let dir = fleet.dir().display();
    fleet.write("m1/minion", &format!("root_dir: {dir}/m1\njob_env: {{FLEET: {dir}}}"));
    fleet.write("m1/srv/salt/_modules/app", "#!/bin/sh\necho 7");
    let local = |arguments: &[&str]| call(&fleet, &[&["--local"], arguments].concat()).finish();
    assert_eq!(local(&["cmd.run", "sleep 600 & echo hi"]).exits(0).stdout, "local:\n    hi\n");
    assert_eq!(local(&["--out=txt", "app.go"]).exits(0).stdout, "local: 7\n");
    assert_eq!(
        local(&["--out=txt", "cp.list_master"]).exits(0).stdout,
        "local: ['_modules/app']\n"
    );
    local(&["grains.setval", "a", "1"]).exits(0);
    assert_eq!(local(&["--out=txt", "grains.get", "a"]).stdout, "local: 1\n");
    local(&["cmd.run", "exit 3"]).exits(1);
    local(&["--retcode-passthrough", "cmd.run", "exit 3"]).exits(3);
    local(&["--retcode-passthrough", "--out=jsonl", "cmd.run", "sleep 600", "timeout=0.2"])
        .exits(1)
        .record()
        .is("timed_out", true);
    local(&["--out=jsonl", "event.send", "a"]).exits(1).record().because("needs a master");
    call(&fleet, &["--out=jsonl", "cp.list_master"])
        .finish()
        .exits(1)
        .record()
        .because("the minion is not running");
}

#[test]
fn with_master_type_disable_a_call_is_local() {
    let fleet = Fleet::new("");
    let root = fleet.path("m1");
    fleet.write("m1/minion", &format!("root_dir: {}\nmaster_type: disable", root.display()));
    fleet.write("m1/srv/salt/a", "");
    for flags in [&["--local", "--out=txt"][..], &["--out=txt"]] {
        let listed = call(&fleet, &[flags, &["cp.list_master"]].concat()).finish().exits(0);
        assert_eq!(listed.stdout, "local: ['a']\n");
    }
    let service = Background::start(&mut fleet.service_command("m1")).finish().exits(78);
    assert!(service.stderr.contains("use `brine call`"), "{}", service.stderr);
}

#[test]
fn a_call_reaches_the_master_through_its_minion() {
    let fleet = Fleet::start(1);
    fleet.serve("a", "");
    assert_eq!(
        call(&fleet, &["--out=txt", "cp.list_master"]).finish().exits(0).stdout,
        "local: ['a']\n"
    );
    call(&fleet, &["--local", "grains.setval", "role", "web"]).finish().exits(0);
    fleet.brine(&["-G", "role:web", "test.ping"]).exits(0);
}

#[test]
fn stopping_a_call_stops_its_whole_tree() {
    let fleet = Fleet::new("");
    fleet.configure_minion("m1", "");
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let running = call(&fleet, &["--stream", "cmd.run", "setsid sleep 600 & echo begun; wait"]);
        running.wait_for("local: begun");
        running.signal(signal);
        assert!(running.finish().exits(130).stdout.contains("cancelled"));
        assert_eq!(fleet.commands(), []);
    }
}

#[test]
fn the_manual_comes_from_the_declarations() {
    let fleet = Fleet::new("");
    assert_eq!(
        fleet.brine(&["doc"]).exits(0).stdout.lines().count(),
        REGISTRY.function_names().count() + reference::states::manual(&REGISTRY, &[]).len()
    );
    assert!(
        fleet
            .brine(&["doc", "cp"])
            .exits(0)
            .stdout
            .contains("\n    makedirs  Make the folders on the way.")
    );
    fleet.brine(&["doc", "cmd.rnu"]).exits(1).says("did you mean `cmd.run`");
}

#[test]
fn bash_completes_minions_functions_and_their_arguments() {
    let fleet = Fleet::start(2);
    let complete = |words: &[&str]| {
        let script = r#"source <(BRINE_COMPLETE=bash "$0"); compopt() { :; }; COMP_WORDS=("$0" "$@") COMP_CWORD=$# COMP_TYPE=9
            "$(complete -p brine | grep -o '_clap[a-z_]*')" "$0" "${!#}"; echo "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        bash.env("BRINE_CONFIG_DIR", fleet.path(MASTER))
            .args(["-c", script])
            .arg(binary())
            .args(words);
        Background::start(&mut bash).finish().exits(0).stdout.trim().to_owned()
    };
    assert_eq!(complete(&["m"]), "master minion minions m1 m2");
    assert_eq!(complete(&["m1", "cmd.run_s"]), "cmd.run_stderr cmd.run_stdout");
    assert_eq!(complete(&["m1", "cmd.run", "ls", "ru"]), "runas=");
    assert_eq!(complete(&["call", "grains.se"]), "grains.setval");
    assert_eq!(complete(&["jobs", "list", "--minion", "m"]), "m1 m2");
}
