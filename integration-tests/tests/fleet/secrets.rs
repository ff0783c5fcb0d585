//! Secrets reach the hosts that need them, and no store, log, event or other user.

use std::fs;
use std::path::Path;
use std::process::Command;

use brine_integration_tests::harness::*;
use serde_json::json;

const MASK: &str = "**********";
const NO_DIFF: &str = "<no diff: the file holds a secret, or held one>";
/// Every planted secret has this in it.
const PLANTED: &str = "S3CR3T";
/// It goes wherever the secrets would, so a search that misses it has looked in the wrong place.
const ORDINARY: &str = "ordinary-value";

fn give_pillar(fleet: &Fleet, sls: &str) {
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [all]}");
    fleet.write("master/srv/pillar/all.sls", sls);
}

fn files_under(path: &Path) -> Vec<u8> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files_under(&entry.path())).collect(),
        Err(_) => fs::read(path).unwrap_or_default(),
    }
}

fn store_of(fleet: &Fleet) -> Vec<u8> {
    let Some(database) = fleet.its_database() else { return files_under(&fleet.data_dir(MASTER)) };
    let columns = ["spec FROM brine.jobs", "record FROM brine.runs", "data FROM brine.output"];
    let more = ["page FROM brine.events", "entry FROM brine.commits", "record FROM brine.records"];
    let dump = |source: &&str| {
        let (column, table) = source.split_once(' ').unwrap();
        database.sql(&format!("SELECT encode({column}, 'escape') {table}"))
    };
    columns.iter().chain(&more).map(dump).collect::<String>().into()
}

#[track_caller]
fn assert_no_secret(place: &str, contents: impl AsRef<[u8]>, landmark: &str) {
    let text = String::from_utf8_lossy(contents.as_ref());
    if let Some(at) = text.find(PLANTED) {
        let around =
            text.floor_char_boundary(at.saturating_sub(300))..text.floor_char_boundary(at + 60);
        panic!("{place} has a secret: {:?}", &text[around]);
    }
    assert!(text.contains(landmark), "{place} lacks {landmark}: {text:.500}");
}

/// A PGP message on one line, for the master's key. `None` without gpg.
fn encrypted(fleet: &Fleet, text: &str) -> Option<String> {
    let script = "if mkdir -m 700 $GNUPGHOME 2>/dev/null; then
            gpg -q --batch --passphrase '' --quick-gen-key pillar future-default default never
        fi
        printf %s $0 | gpg -q --batch -ea -r pillar";
    needs::program("gpg").then(|| {
        let mut command = Command::new("sh");
        command.args(["-ec", script, text]).env("GNUPGHOME", fleet.path("master/gpgkeys"));
        Background::start(&mut command).finish().exits(0).stdout.trim().replace('\n', "\\n")
    })
}

/// Uses each secret of the pillar in every way that a result or an event could show it.
const STATES: &str = r#"
{% set all = [pillar.db.password, pillar.get('decrypted', ''), pillar.external, pillar.get('given', '')] | join(' ') %}
from-pillar: {file.managed: [name: $W/from-pillar, contents_pillar: 'db:password']}
key: {file.managed: [name: $W/key, contents_pillar: tls]}
template: {file.managed: [name: $W/template, source: 'salt://template', template: jinja]}
edit: {file.append: [name: $W/template, text: more]}
serialized: {file.serialize: [name: $W/serialized, dataset_pillar: db, serializer: json]}
ini: {ini.options_present: [name: $W/ini, sections: {db: {login: {{ pillar.db.password }}}}]}
ordinary: {file.managed: [name: $W/ordinary, contents: {{ pillar.motd }}]}
echo {{ all }}; echo {{ all }} {{ pillar.motd }} >&2: {cmd.run: [fire_event: true]}
literal: {cmd.run: [name: 'echo $API_TOKEN; exit 1', env: {API_TOKEN: S3CR3T-in-the-sls}]}
module: {module.run: [pillar.items: []]}
event: {module.run: [event.send: [app/login, {data: {text: {{ all }}}}]]}
{% do salt.log.warning(all) %}
"#;

#[test]
fn planted_secrets_reach_their_hosts_and_nothing_else() {
    let mut fleet = Fleet::new("");
    // Each run's spool is open while its pillar is rendered, so this keeps it past its deletion.
    let dir = fleet.dir().display();
    let source = fleet.write(
        "source",
        &format!(
            "#!/bin/sh\nmkdir -p {dir}/spools; find {dir}/m1 -path '*/spool/*' -type f -exec ln -f {{}} {dir}/spools ';'
             echo '{{\"external\": \"S3CR3T-external\"}}'"
        ),
    );
    let config = format!("log_level: trace\next_pillar: [cmd_json: {source}]");
    fleet.write("master/master.d/test.conf", &config);
    fleet.configure_http();
    fleet.start_service(MASTER);
    let subscriber = fleet.background(&["events", "--since=0", "--out=jsonl"]);
    fleet.configure_minion(
        "m1",
        "log_level: trace\nschedule: {login: {function: cmd.run, args: ['true'], kwargs: {env: {A: S3CR3T-scheduled}}, days: 1}}",
    );
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let viewer = fleet.api(&["viewer", "--read-only"]);
    let streams = ["events", "/events"].map(|path| {
        let messages = viewer.stream(path, &[]).map(|message| message.to_string());
        std::thread::spawn(|| messages.take_while(|it| !it.contains("the/end")).collect::<String>())
    });

    let mut message = None;
    fleet.serve("template", "{{ pillar.get('decrypted', pillar.external) }}\n");
    fleet.serve("_modules/app.sh", "#!/bin/sh\ntee /dev/stderr");
    for version in ["old", "new"] {
        message = encrypted(&fleet, &format!("S3CR3T-decrypted-{version}"));
        let decrypted = message.as_ref().map(|it| format!("decrypted: '{it}'")).unwrap_or_default();
        give_pillar(
            &fleet,
            &format!(
            "#!yaml|gpg\nmotd: {ORDINARY}-{version}\ndb: {{password: S3CR3T-{version}}}\n{decrypted}
tls: \"-----BEGIN PRIVATE KEY-----\\nS3CR3T-key-{version}\\n-----END PRIVATE KEY-----\""
        ),
        );
        for test in ["test=True", "test=False"] {
            let run =
                fleet.apply(STATES, &[test, &format!("pillar={{given: S3CR3T-given-{version}}}")]);
            assert_no_secret("the submitter's result", run.0.to_string(), ORDINARY);
        }
    }
    assert_eq!(fleet.read("w/from-pillar"), "S3CR3T-new\n");
    let template = if message.is_some() { "S3CR3T-decrypted-new" } else { "S3CR3T-external" };
    assert_eq!(fleet.read("w/template"), format!("{template}\nmore\n"));

    let jobs: &[(&[&str], &str)] = &[
        (&["pillar.items"], "succeeded"),
        (&["pillar.items", "unmask=True"], "succeeded"),
        (&["pillar.item", "db", "unmask=True"], "succeeded"),
        (&["pillar.get", "db:password", "unmask=True"], "succeeded"),
        (&["pillar.fetch", "external"], "succeeded"),
        (&["pillar.raw"], "succeeded"),
        (&["config.get", "db"], "succeeded"),
        (&["state.show_sls", "t", "pillar={given: S3CR3T-shown}"], "succeeded"),
        (&["state.show_low_sls", "t", "base", "base", "{given: S3CR3T-positional}"], "succeeded"),
        (&["state.single", "cmd.run", "cat", "stdin=S3CR3T-single"], "succeeded"),
        (&["state.apply", "t", "pillar={db_password: S3CR3T-unclosed"], "rejected"),
        (&["cmd.run", "true", "env={A: S3CR3T-env}", "stdin=S3CR3T-stdin"], "succeeded"),
        (&["cmd.run", "true", "env=S3CR3T-no-map"], "rejected"),
        (&["mine.send", "db", "mine_function=pillar.get", "key=db"], "succeeded"),
        (&["mine.get", "*", "db"], "succeeded"),
        (
            &["app.login", "api_token=S3CR3T-keyword", "site=https://ann:S3CR3T-url@web/"],
            "succeeded",
        ),
    ];
    for (words, status) in jobs {
        let run = fleet.call(&[&["m1"], *words].concat());
        assert_eq!(run["status"], *status, "{run:?}");
    }
    for broken in
        ["a: {{ pillar.db.password }}: x", "a: {user.present: [password: S3CR3T-line: x]}"]
    {
        fleet.apply(broken, &[]).is("failed", true).because("t.sls:1");
    }
    let full = fleet.api(&["alice", "--full"]);
    let typed = json!({"target": "m1", "function": "cmd.run", "args": ["false"], "kwargs": {"env": {"A": "S3CR3T-http"}}});
    let jid = full.post("jobs", typed).is(201)["jid"].as_str().unwrap().to_owned();
    full.wait(&jid);
    full.wait(full.post(&format!("jobs/{jid}/retry"), json!({})).is(201)["jid"].as_str().unwrap());
    let low = json!({"client": "local", "tgt": "m1", "fun": "pillar.items", "kwarg": {"unmask": true, "pillar": {"a": "S3CR3T-salt-api"}}});
    assert_eq!(full.post("/", low).is(200)["return"][0]["m1"]["a"], "S3CR3T-salt-api");
    fleet.call(&["m1", "event.send", "the/end"]);
    subscriber.wait_for("the/end");

    let mut paths = Vec::from(["jobs", "minions/m1", "/jobs", "/metrics"].map(String::from));
    for job in viewer.get("jobs").is(200)["jobs"].as_array().unwrap() {
        let jid = job["jid"].as_str().unwrap();
        let ends = ["", "/changes", "/runs", "/runs?brief=true", "/runs/m1", "/runs/m1/output"];
        let raw = ["/runs/m1/output/raw", "/runs/m1/output/raw?stderr=true"];
        paths.extend(ends.iter().chain(&raw).map(|end| format!("jobs/{jid}{end}")));
        paths.push(format!("/jobs/{jid}"));
    }
    let answer = |path: &String| {
        let answer = until_some("the rate limit allows it", || {
            Some(viewer.get(path)).filter(|answer| answer.status != 429)
        });
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        answer.text()
    };
    assert_no_secret("a read-only answer", paths.iter().map(answer).collect::<String>(), ORDINARY);
    assert_no_secret("a replay", viewer.get("events?since=0&wait_ms=3000").bytes, ORDINARY);
    for stream in streams {
        assert_no_secret("a stream of events", stream.join().unwrap(), ORDINARY);
    }
    assert_no_secret("a subscriber", subscriber.text(), ORDINARY);
    fleet.brine(&["master", "--backup", fleet.path("backup").to_str().unwrap()]).exits(0);
    let backup = fs::read(fleet.path("backup")).unwrap();
    assert_no_secret("the backup", &backup, ORDINARY);
    assert!(!String::from_utf8_lossy(&backup).contains(&secrets_key(&fleet)));
    assert_no_secret("the store", store_of(&fleet), ORDINARY);
    assert_no_secret("a spool", files_under(&fleet.path("spools")), ORDINARY);
    assert_no_secret("the master's log", fleet.service(MASTER).text(), "new job");
    assert_no_secret("the minion's log", fleet.service("m1").text(), "starting a run");
    if message.is_some() {
        let mut stop = Command::new("gpgconf");
        stop.args(["--kill", "gpg-agent"]).env("GNUPGHOME", fleet.path("master/gpgkeys"));
        Background::start(&mut stop).finish().exits(0);
    }
}

fn secrets_key(fleet: &Fleet) -> String {
    let text = fs::read_to_string(fleet.data_dir(MASTER).join("pki/master.key")).unwrap();
    text.split_once("Secrets key: ").unwrap().1.trim().into()
}

#[test]
fn pillar_is_masked_as_in_salt_and_unmasked_only_for_the_submitter_and_full_access() {
    let fleet = Fleet::start_with_http(1, "");
    give_pillar(&fleet, "{db: {host: db1, port: 5432, tls: false}, none: '', list: [a]}");
    let masked = json!({"host": MASK, "port": MASK, "tls": false});
    fleet.call(&["m1", "pillar.items"]).returns(json!({"db": masked, "none": "", "list": [MASK]}));
    fleet.call(&["m1", "pillar.item", "db"]).returns(json!({"db": masked}));
    fleet.call(&["m1", "pillar.get", "missing", "default"]).returns(MASK);
    fleet.call(&["m1", "pillar.ls"]).returns(json!(["db", "none", "list"]));
    fleet.call(&["m1", "config.get", "db:host"]).returns("db1");

    fleet.serve_states(
        "a: {test.nop: [password: in-the-sls, db: {{ salt.pillar.item('db', unmask=True).db.host }}]}",
    );
    for (unmask, password) in [("unmask=False", MASK), ("unmask=True", "in-the-sls")] {
        let state = &fleet.call(&["m1", "state.show_low_sls", "t", unmask])["return"][0];
        assert_eq!([&state["password"], &state["db"]], [password, "db1"]);
    }

    give_pillar(&fleet, "db: {host: db1, password: 1234}");
    fleet.call(&["m1", "config.get", "db"]).returns(json!({"host": "db1", "password": MASK}));
    fleet.call(&["m1", "config.get", "db:password"]).returns(MASK);

    let limited = |name| fleet.api(&[name, "--allow", "pillar.*", "--allow", "@jobs"]);
    let submitter = limited("ann");
    let jid = submitter.submit("m1", "pillar.get", &["db:host", "unmask=True"]);
    let readers = [
        (submitter, "db1"),
        (fleet.api(&["admin", "--full"]), "db1"),
        (limited("bob"), MASK),
        (fleet.api(&["viewer", "--read-only"]), MASK),
    ];
    for (reader, value) in readers {
        assert_eq!(reader.wait(&jid)["m1"]["return"], value);
        assert_eq!(reader.get(&format!("/jobs/{jid}")).is(200)["return"][0]["m1"], value);
        let event = reader.stream(&format!("events?since=0&topic=brine/job/{jid}/ret"), &[]).next();
        assert_eq!(event.unwrap()["data"]["data"]["return"], MASK);
    }
}

#[test]
fn a_diff_hides_only_former_passwords_and_the_values_of_the_pillar_argument() {
    let fleet = Fleet::start(1);
    let diff = |contents: &str, arguments: &[&str]| {
        let sls = format!("a: {{file.managed: [name: $W/f, contents: '{contents}']}}");
        let run = fleet.apply(&sls, arguments);
        let result = run["return"].as_object().unwrap().values().next().unwrap();
        result["changes"]["diff"].as_str().unwrap().rsplit("@@\n").next().unwrap().to_owned()
    };
    fleet.write("w/f", "password=former\n");
    assert_eq!(
        diff("mode=production", &["pillar={env: production}"]),
        format!("-password={MASK}\n+mode={MASK}\n")
    );
    assert_eq!(diff("mode=plain", &[]), NO_DIFF);
    assert_eq!(diff("server_tokens off", &[]), "-mode=plain\n+server_tokens off\n");
}

#[test]
fn the_mine_masks_short_values_under_a_secrets_name() {
    let fleet = Fleet::start(1);
    give_pillar(&fleet, "db: {host: db1, password: abc}");
    fleet.call(&["m1", "mine.send", "all", "mine_function=pillar.items"]).returns(true);
    fleet
        .call(&["m1", "mine.send", "one", "db:password", "mine_function=pillar.get"])
        .returns(true);
    let all = json!({"db": {"host": "db1", "password": MASK}});
    fleet
        .call(&["m1", "mine.get", "m1", "all,one"])
        .returns(json!({"all": {"m1": all}, "one": {"m1": MASK}}));
}

#[test]
fn an_external_source_is_secret_unless_it_says_otherwise() {
    let sources = "ext_pillar:\n- cmd_yaml: 'echo a: from-vault'\n- cmd_yaml: 'echo b: from-cmdb'\n  secret: false";
    let fleet = Fleet::start_with(1, sources);
    let result = fleet.apply_one("cmd.run: [name: 'echo {{ pillar.a }} {{ pillar.b }}']");
    assert_eq!(result["changes"]["stdout"], format!("{MASK} from-cmdb"));
}

#[test]
fn secret_arguments_outlast_a_restart_and_only_their_owners_may_retry_with_them() {
    let mut fleet = Fleet::start_with_http(1, "");
    let limited = |name| fleet.api(&[name, "--allow", "cmd.run", "--allow", "@jobs"]);
    let (ann, bob) = (limited("ann"), limited("bob"));
    let job = |stdin: &str| {
        let arguments = ["cat >>$FLEET/f; false", stdin];
        json!({"target": "m1", "function": "cmd.run", "arguments": arguments, "delivery_wait_ms": 100_000})
    };
    let send = |api: &Api, stdin| {
        let headers = [("content-type", "application/json"), ("idempotency-key", "k")];
        api.send("jobs", &headers, Some(&job(stdin).to_string()))
    };
    fleet.kill("m1");
    let record = send(&ann, "stdin=abc").is(201);
    assert_eq!(record["arguments"][1], "stdin=…");
    fleet.restart(MASTER);
    let (ann, bob) = (Api::at(&ann.url, &ann.token), Api::at(&bob.url, &bob.token));
    assert_eq!(send(&ann, "stdin=abc").is(201)["jid"], record["jid"]);
    send(&ann, "stdin=other").fails(409, "conflict", "");
    fleet.start_service("m1");
    let jid = record["jid"].as_str().unwrap();
    ann.wait(jid);

    let retry = format!("jobs/{jid}/retry");
    bob.post(&retry, json!({})).fails(403, "not_allowed", "secret arguments");
    ann.post("jobs", job("stdin=…")).fails(422, "invalid", "stands for a secret");
    ann.wait(ann.post(&retry, json!({})).is(201)["jid"].as_str().unwrap());
    fleet.brine(&["--retry", jid]).exits(1);
    assert_eq!(fleet.read("f"), "abcabcabc");
}

#[test]
fn without_the_key_a_job_with_secret_arguments_neither_runs_nor_is_retried() {
    let mut fleet = Fleet::start(1);
    fleet.kill("m1");
    let jid = fleet.submit(&["m1", "cmd.run", "touch $FLEET/ran", "env={A: b}"]);
    let key_file = fleet.data_dir(MASTER).join("pki/master.key");
    let text = fs::read_to_string(&key_file).unwrap();
    fs::write(&key_file, text.replace(&secrets_key(&fleet), &"0".repeat(64))).unwrap();
    fleet.restart(MASTER);
    fleet.start_service("m1");
    fleet.attach(&jid).is("rejected", false).because("a key that this master does not have");
    fleet.brine(&["--retry", &jid]).exits(64).says("submit the job anew");
    assert!(!fleet.path("ran").exists());
}

#[test]
fn masters_on_one_database_read_each_others_secrets_or_do_not_start() {
    if !needs::postgres() {
        return;
    }
    let (mut fleet, _proxies) = Fleet::with_masters(2, "");
    fleet.add_minion_on("m1", &[MASTERS[1]]);
    give_pillar(&fleet, "password: S3CR3T-pillar");
    fleet.call(&["m1", "cmd.run", "cat >$FLEET/f", "stdin=S3CR3T-stdin"]).is("succeeded", true);
    assert_eq!(fleet.read("f"), "S3CR3T-stdin");
    fleet.call(&["m1", "pillar.get", "password", "unmask=True"]).returns("S3CR3T-pillar");
    assert_no_secret("the database", store_of(&fleet), "cat >$FLEET/f");

    fleet.kill(MASTERS[1]);
    let key_file = fleet.data_dir(MASTER).join("pki/master.key");
    let text = fs::read_to_string(&key_file).unwrap();
    fs::write(&key_file, text.replace(&secrets_key(&fleet), &"0".repeat(64))).unwrap();
    let refusal = Background::start(&mut fleet.service_command(MASTERS[1])).finish();
    refusal.exits(78).says("encrypt secrets with another key").says("copy master.key");
}
