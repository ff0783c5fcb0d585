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

    fleet.call(&["m1", "pillar.get", "db:host", "unmask=True"]).returns("m1");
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
fn no_error_that_reaches_a_minion_holds_a_value_and_an_argument_overrides_a_numeric_key() {
    let fleet = Fleet::start(1);
    give(&fleet, "top.sls", "base: {'*': [db]}");
    for text in [
        "a: !hunter2",
        "{hunter2: 1, hunter2: 2}",
        "{{ {}.pop('hunter2') }}",
        "{{ '!hunter2 a' | load_yaml }}",
    ] {
        give(&fleet, "db.sls", text);
        let run = fleet.call(&["m1", "pillar.items"]).is("failed", true).because("db.sls:1: ");
        assert!(!run.field("reason").contains("hunter2"), "{text}");
    }
    give(&fleet, "db.sls", "ports: {80: a}");
    fleet.serve("a.sls", "id: {test.nop: [v: {{ pillar.ports[80] }}]}");
    assert_eq!(
        fleet.call(&["m1", "state.show_low_sls", "a", "pillar={ports: {80: z}}"])["return"][0]["v"],
        "z"
    );
}

#[test]
fn pillar_templates_see_the_calls_pillar_and_its_top_file_is_not_matched_by_that() {
    let fleet = Fleet::start(1);
    give(&fleet, "top.sls", "base: {'*': [app], 'I@role:db': [db]}");
    give(
        &fleet,
        "app.sls",
        "url: {{ pillar.get('role', 'none') }}/{{ salt['pillar.get']('a:b') }}",
    );
    give(&fleet, "db.sls", "claimed: true");
    // This makes the request larger than any other that a minion sends.
    let given = json!({"role": "db", "a": {"b": 1}, "long": "x".repeat(300_000)});
    let mut submit = brine_messages::v1::Submit::new("m1", "pillar.item", ["url", "claimed"]);
    submit.delivery_wait_ms = Some(100_000);
    submit.call.as_mut().unwrap().words.extend([format!("pillar={given}"), "unmask=True".into()]);
    let jid = block_on(fleet.client().submit(submit)).unwrap().jid;
    fleet.attach(&jid).returns(json!({"url": "db/1", "claimed": ""}));
    fleet.call(&["m1", "pillar.get", "url", "unmask=True"]).returns("none/");
}

#[test]
fn top_files_that_have_the_same_target_are_merged() {
    let mut fleet = Fleet::new("");
    let [base, dev] = ["srv/pillar", "dev"].map(|name| fleet.path(MASTER).join(name));
    let roots = format!("pillar_roots: {}", json!({"base": [base], "dev": [dev]}));
    fleet.write("master/master.d/test.conf", &roots);
    fleet.start_service(MASTER);
    fleet.add_minions(1);
    give(&fleet, "top.sls", "base: {'*': [a, b]}");
    fleet.write("master/dev/top.sls", "base: {'*': [b, c]}");
    for name in ["a", "b", "c"] {
        give(&fleet, &format!("{name}.sls"), &format!("{{{name}: 1, last: {name}}}"));
    }
    let pillar = json!({"a": 1, "b": 1, "c": 1, "last": "c"});
    fleet.call(&["m1", "pillar.items", "unmask=True"]).returns(pillar);

    fleet.serve("top.sls", "{include: [more], base: {'*': [a, b]}}");
    fleet.serve("more.sls", "base: {'*': [b, c]}");
    fleet.call(&["m1", "state.show_top"]).returns(json!({"base": ["a", "b", "c"]}));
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
    let jid = fleet.submit(&["m1", "pillar.get", "k", "unmask=True"]);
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
    fleet
        .call(&["m1", "pillar.items", "unmask=True"])
        .returns(json!({"db": {"port": 1, "user": "m1"}}));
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
    let run = fleet.call(&["m1", "pillar.get", "password", "unmask=True"]);
    shell("gpgconf --kill gpg-agent");
    run.returns("hunter2");
}

#[test]
fn a_target_by_pillar_sees_it_as_it_is_now_and_leaves_nobody_out_in_silence() {
    let fleet = Fleet::start(2);
    let matched = |flag, target| fleet.brine(&[flag, target, "--preview-target", "--out=json"]);
    give(&fleet, "top.sls", "base: {m1: [one], m2: [two]}");
    give(&fleet, "one.sls", "app: {role: db}");
    give(&fleet, "two.sls", "app: {role: web}");
    assert_eq!(fleet.call(&["-I", "app:role:d*", "test.ping"]).field("minion"), "m1");
    give(&fleet, "one.sls", "app: {role: cache}");
    matched("-I", "app:role:db").exits(2);
    assert_eq!(fleet.call(&["-J", "app:role:(web|db)", "test.ping"]).field("minion"), "m2");

    give(&fleet, "two.sls", "{{ broken }}");
    matched("-I", "app:role:cache").exits(0).says("m2 may match").says("two.sls:1");
    assert_eq!(fleet.call(&["-C", "m1 and I@app:role:cache", "test.ping"]).field("minion"), "m1");
    fleet.call(&["m1", "match.pillar", "app:role:cache"]).returns(true);
}

#[test]
fn the_documented_source_reads_all_secrets_under_a_path_from_aws_secrets_manager() {
    let Some(python) = needs::python() else { return };
    let moto = Background::start(Command::new(&python).args([
        "-m",
        "moto.server",
        "-H",
        "127.0.0.1",
        "-p",
        "0",
    ]));
    moto.wait_for("Press CTRL+C");
    let text = moto.text();
    let url = text.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    let variables = format!(
        "AWS_ENDPOINT_URL={url} AWS_DEFAULT_REGION=eu-west-1 AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b AWS_EC2_METADATA_DISABLED=true"
    );
    let store = "import boto3
for name, text in [('fleet/m1/db/password', 'hunter2'), ('fleet/m1/api', '{\"key\": 7}'), ('fleet/m10/other', 'no')]:
    boto3.client('secretsmanager').create_secret(Name=name, SecretString=text)";
    assert!(
        Command::new("env")
            .args(variables.split(' '))
            .arg(&python)
            .args(["-c", store])
            .status()
            .unwrap()
            .success()
    );

    let script = repository("examples/aws_secrets.py");
    let fleet = Fleet::start_with(
        1,
        &format!(
            "ext_pillar: [cmd_json: 'env {variables} {} {} fleet/%s/']",
            python.display(),
            script.display()
        ),
    );
    fleet
        .call(&["m1", "pillar.items", "unmask=True"])
        .returns(json!({"db": {"password": "hunter2"}, "api": {"key": 7}}));
}
