//! Pillar, rendered on the master.

use std::fs;
use std::process::Command;

use brine_integration_tests::harness::*;
use serde_json::json;

fn give(fleet: &Fleet, name: &str, text: &str) {
    fs::create_dir_all(fleet.path("master/srv/pillar")).unwrap();
    fleet.write(format!("master/srv/pillar/{name}"), text);
}

#[test]
fn a_minion_gets_only_its_own_pillar_and_none_of_it_reaches_its_disk_or_a_log() {
    let fleet = Fleet::start_with(2, "log_level: trace");
    give(&fleet, "top.sls", "base: {m1: [db], 'G@id:m1': [db]}");
    give(&fleet, "db.sls", "db: {password: hunter2, host: {{ grains.id }}}");
    fleet.serve("a.sls", "id: {test.nop: [length: {{ pillar.db.password | length }}]}");
    assert_eq!(fleet.call(&["m1", "state.show_low_sls", "a"])["return"][0]["length"], 7);
    let holders =
        Command::new("grep").args(["-rlD", "skip", "hunter2"]).arg(fleet.dir()).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&holders.stdout).trim(),
        fleet.path("master/srv/pillar/db.sls").to_str().unwrap()
    );
    assert!(
        !fleet.service("master").text().contains("hunter2")
            && !fleet.service("m1").text().contains("hunter2")
    );

    fleet.call(&["m1", "pillar.get", "db:host"]).returns("m1");
    fleet.call(&["m2", "grains.setval", "id", "m1"]);
    fleet.call(&["m2", "pillar.items"]).returns(json!({}));
}

#[test]
fn a_pillar_that_does_not_render_fails_the_call_and_is_not_quoted() {
    let fleet = Fleet::start(1);
    give(&fleet, "top.sls", "base: {'*': [db]}");
    give(&fleet, "db.sls", "a: 1\npassword: hunter2 {{ salt['cmd.run']('id') }}");
    fleet.serve("a.sls", "id: {test.nop: [k: {{ salt['pillar.get']('k', 'default') }}]}");
    let run = fleet
        .call(&["m1", "state.show_sls", "a"])
        .is("failed", true)
        .because("db.sls:2: ")
        .because("pillar_allow_cmd");
    assert!(!run.field("reason").contains("hunter2"));
}

#[test]
fn a_slow_render_holds_up_nobody_else() {
    let fleet = Fleet::start_with(2, "pillar_allow_cmd: true");
    let (began, gate) = (fleet.path("began"), fleet.path("go"));
    give(&fleet, "top.sls", "base: {m1: [slow]}");
    give(
        &fleet,
        "slow.sls",
        &format!(
            "k: {{{{ salt['cmd.shell']('touch {}; until [ -e {} ]; do sleep 0.05; done; echo v') }}}}",
            began.display(),
            gate.display()
        ),
    );
    let jid = fleet.submit(&["m1", "pillar.get", "k"]);
    until("the render has begun", || began.exists());
    fleet.call(&["m2", "pillar.items"]).returns(json!({}));
    fleet.call(&["m1", "cp.list_master"]).is("succeeded", true);
    fs::write(gate, "").unwrap();
    fleet.attach(&jid).returns("v");
}

#[test]
fn an_external_source_is_merged_and_its_failure_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("secrets");
    let fleet =
        Fleet::start_with(1, &format!("ext_pillar: [cmd_json: 'sh {} %s']", script.display()));
    give(&fleet, "top.sls", "base: {'*': [db]}");
    give(&fleet, "db.sls", "db: {port: 1}");
    fs::write(&script, r#"echo "{\"db\": {\"user\": \"$1\"}}""#).unwrap();
    fleet.call(&["m1", "pillar.items"]).returns(json!({"db": {"port": 1, "user": "m1"}}));
    for (text, reason) in [
        ("kill -SEGV $$", "ext_pillar `sh` was killed with SIGSEGV"),
        ("true", "ext_pillar `sh` has printed nothing"),
        ("echo hunter2; exit 3", "ext_pillar `sh` exited with status 3"),
        ("echo hunter2", "not JSON"),
    ] {
        fs::write(&script, text).unwrap();
        let run = fleet.call(&["m1", "pillar.items"]).is("failed", true).because(reason);
        assert!(!run.field("reason").contains("hunter2"));
    }
}

#[test]
fn a_source_that_hangs_is_named_and_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let pid = folder.path().join("pid");
    let fleet = Fleet::start_with(
        1,
        &format!(
            "pillar_timeout: 5\next_pillar: [cmd_yaml: \"sh -c 'echo $$ >{}; exec sleep 600'\"]",
            pid.display()
        ),
    );
    fleet
        .call(&["m1", "pillar.items"])
        .is("failed", true)
        .because("ext_pillar `sh`")
        .because("stopped");
    let path = format!("/proc/{}/cwd", fs::read_to_string(pid).unwrap().trim());
    until("the source is gone", || fs::read_link(&path).is_err());
}

#[test]
fn the_gpg_renderer_decrypts_with_the_masters_key() {
    if !needs::program("gpg") {
        return;
    }
    let fleet = Fleet::start(1);
    let keys = fleet.path("master/gpgkeys");
    let shell = |script: &str| {
        let done =
            Command::new("sh").args(["-ec", script]).env("GNUPGHOME", &keys).output().unwrap();
        assert!(done.status.success(), "{done:?}");
        String::from_utf8(done.stdout).unwrap()
    };
    let message = shell(
        "mkdir -m 700 $GNUPGHOME; gpg -q --batch --passphrase '' --quick-gen-key pillar future-default default never
         printf hunter2 | gpg -q --batch -ea -r pillar | sed 's/^/  /'",
    );
    give(&fleet, "top.sls", "base: {'*': [db]}");
    give(&fleet, "db.sls", &format!("#!yaml|gpg\npassword: |\n{message}"));
    let run = fleet.call(&["m1", "pillar.get", "password"]);
    shell("gpgconf --kill gpg-agent");
    run.returns("hunter2");
}
