//! salt-api's routes, with its own client.

use std::path::Path;
use std::process::Command;

use brine_integration_tests::harness::*;
use serde_json::{Value as Json, json};

fn pepper(python: &Path, fleet: &Fleet, api: &Api, arguments: &[&str]) -> Output {
    let mut command = Command::new(python.with_file_name("pepper"));
    command.env_clear().env("HOME", fleet.dir()).env("SALTAPI_URL", &api.url);
    command.envs([("SALTAPI_USER", "any"), ("SALTAPI_PASS", &api.token), ("SALTAPI_EAUTH", "pam")]);
    Background::start(command.args(arguments)).finish()
}

#[test]
fn pepper_runs_a_command_and_looks_up_its_job() {
    let Some(python) = needs::python() else { return };
    let fleet = Fleet::start_with_http(2, "");
    let api = fleet.api(&["alice"]);
    let returned = |arguments: &[&str]| {
        let printed = pepper(&python, &fleet, &api, arguments).exits(0).stdout;
        serde_json::from_str::<Json>(&printed).unwrap()["return"][0].take()
    };
    // pepper asks for full returns, so each value is under `ret`.
    let both = returned(&["*", "cmd.run", "pwd", "cwd=/usr"]);
    assert_eq!([&both["m1"]["ret"], &both["m2"]["ret"]], ["/usr", "/usr"]);
    assert_eq!(returned(&["--run-uri", "-L", "m2", "test.ping"])["m2"]["ret"], true);
    assert_eq!(returned(&["-T", "-G", "id:m1", "test.ping"])["m1"]["ret"], true);

    let started = returned(&["--client=local_async", "m1", "cmd.run", "echo later"]);
    let jid = started["jid"].as_str().unwrap();
    assert_eq!(
        (&started["minions"], &api.wait(jid)["m1"]["return"]),
        (&json!(["m1"]), &json!("later"))
    );
    let lookup = ["--client=runner", "jobs.lookup_jid", &format!("jid={jid}")];
    assert_eq!(returned(&lookup)["data"]["return"], json!({"m1": "later"}));
    assert_eq!(returned(&["--client=runner", "manage.up"])["data"]["return"], json!(["m1", "m2"]));
    let jobs = returned(&["--client=runner", "jobs.list_jobs"]);
    assert_eq!(jobs["data"]["return"][jid]["User"], "alice");

    assert_eq!(returned(&["m1", "cmd.run", "exit 3"])["m1"]["retcode"], 3);
    let wrong = Api::at(&api.url, "wrong");
    pepper(&python, &fleet, &wrong, &["*", "test.ping"]).exits(1).says("Authentication denied");
}

#[test]
fn the_routes_have_salts_shapes() {
    let mut fleet = Fleet::start_with_http(2, "");
    let (api, anonymous) = (fleet.api(&["alice"]), fleet.anonymous_api());
    let form = ("content-type", "application/x-www-form-urlencoded");
    let login = format!("username=alice&password={}&eauth=pam", api.token);
    let grant = anonymous.send("/login", &[form], Some(&login)).is(200)["return"][0].take();
    assert_eq!(grant["user"], "alice");
    let signed = [form, ("x-auth-token", grant["token"].as_str().unwrap())];
    let ran =
        anonymous.send("/", &signed, Some("client=local&tgt=m1&fun=cmd.run&arg=pwd&arg=cwd=/usr"));
    assert_eq!(ran.is(200), json!({"return": [{"m1": "/usr"}]}));

    let started = api
        .post(
            "/minions",
            json!({"tgt": ["m1"], "tgt_type": "list", "fun": "test.echo", "arg": ["a"]}),
        )
        .is(202);
    api.wait(started["return"][0]["jid"].as_str().unwrap());
    let job = api.get(started["_links"]["jobs"][0]["href"].as_str().unwrap()).is(200);
    assert_eq!(
        (&job["return"], &job["info"][0]["Function"]),
        (&json!([{"m1": "a"}]), &json!("test.echo"))
    );

    let batch = json!({"client": "local_batch", "tgt": "*", "fun": "test.ping", "batch": "1"});
    let nobody = json!({"client": "local", "tgt": "db*", "fun": "test.ping"});
    let both = api.post("/", json!([batch, nobody])).is(200);
    assert_eq!(both["return"], json!([{"m1": true}, {"m2": true}, {}]));

    fleet.kill("m2");
    fleet.wait_until_up(1);
    let minions = api.get("/minions").is(200)["return"][0].take();
    assert_eq!((&minions["m1"]["id"], &minions["m2"]), (&json!("m1"), &json!(false)));
    let ping = json!({"client": "local", "tgt": "m2", "fun": "test.ping", "timeout": 0.1});
    let absent = api.post("/", ping).is(200)["return"][0]["m2"].take();
    assert!(absent.as_str().unwrap().starts_with("undelivered"), "{absent}");
}

#[test]
fn what_is_not_supported_is_refused_before_anything_runs() {
    let fleet = Fleet::start_with_http(1, "");
    let api = fleet.api(&["alice"]);
    let good = json!({"client": "local", "tgt": "*", "fun": "test.ping"});
    for (low, cause) in [
        (json!({"client": "wheel", "fun": "key.list_all"}), "/api/v1/keys"),
        (json!({"client": "runner", "fun": "state.orchestrate"}), "state.orchestrate"),
        (json!({"client": "local", "tgt": "*", "fun": "test.ping", "ret": "mysql"}), "`ret`"),
    ] {
        let answer = api.post("/", json!([good, low]));
        assert!(answer.status == 400 && answer.text().contains(cause), "{}", answer.text());
    }
    assert_eq!(api.get("/jobs").is(200), json!({"return": [{}]}));
}

#[test]
fn events_have_salts_tags_and_payloads() {
    let fleet = Fleet::start_with_http(1, "");
    let api = fleet.api(&["alice"]);
    let stream = fleet.anonymous_api().stream(&format!("/events?token={}", api.token), &[]);
    let jid = api.submit("m1", "cmd.run", &["echo hi"]);
    let events: Vec<_> =
        stream.filter(|it| it["tag"].as_str().unwrap().starts_with("salt/job/")).take(2).collect();
    let (new, ret) = (&events[0]["data"], &events[1]["data"]);
    assert_eq!(
        (&new["tag"], &new["data"]["minions"]),
        (&json!(format!("salt/job/{jid}/new")), &json!(["m1"]))
    );
    assert_eq!(ret["tag"], format!("salt/job/{jid}/ret/m1"));
    let fields =
        ["id", "fun", "fun_args", "return", "retcode", "success"].map(|it| &ret["data"][it]);
    assert_eq!(json!(fields), json!(["m1", "cmd.run", ["echo hi"], "hi", 0, true]));
}
