//! Tokens, TLS and the limits of the HTTP side.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use brine_integration_tests::harness::*;
use serde_json::{Value as Json, json};

fn job(target: &str, function: &str) -> Json {
    json!({"target": target, "function": function})
}

/// Sends these very bytes, and returns all that comes back.
fn raw(fleet: &Fleet, request: &str) -> String {
    let (mut socket, mut answer) = (TcpStream::connect(fleet.http_address()).unwrap(), Vec::new());
    let _ = socket.write_all(request.as_bytes());
    let _ = socket.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into()
}

#[test]
fn http_is_off_by_default_and_plain_only_on_loopback() {
    let fleet = Fleet::start(0);
    fleet.brine(&["token", "create", "alice", "--full"]).exits(0).says("the master serves no HTTP");
    for (http, cause) in [
        ("{listen: '0.0.0.0:18000'}", "plain HTTP is only for loopback"),
        ("{listen: '[::]:18000'}", "plain HTTP is only for loopback"),
        ("{listen: '127.0.0.1:0', ssl_crt: /a}", "set both ssl_crt and ssl_key"),
        ("{listen: '127.0.0.1:0', ssl_crt: /none, ssl_key: /none}", "certificate in /none"),
        ("{port: 8000}", "its keys are listen"),
    ] {
        Fleet::new(&format!("http: {http}")).brine(&["master"]).exits(78).says(cause);
    }
}

#[test]
fn https_serves_its_certificate_and_tells_a_plain_client_what_is_wrong() {
    if !needs::program("curl") {
        return;
    }
    let mut fleet = Fleet::new("");
    let address = fleet.http_address();
    let made = rcgen::generate_simple_self_signed([address.ip().to_string()]).unwrap();
    let pem = fleet.write("tls.pem", &(made.cert.pem() + &made.signing_key.serialize_pem()));
    let config = format!("http: {{listen: '{address}', ssl_crt: {pem}, ssl_key: {pem}}}");
    fleet.write("master/master.d/http.conf", &config);
    fleet.start_service(MASTER);
    let header = format!("Authorization: Bearer {}", fleet.api(&["alice"]).token);
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "--cacert", &pem, "-H", &header]);
    let answer = Background::start(curl.arg(format!("https://{address}/api/v1/whoami"))).finish();
    assert_eq!(answer.exits(0).record()["name"], "alice");
    assert!(raw(&fleet, "GET / HTTP/1.1\r\n\r\n").contains("only https://"));
}

#[test]
fn every_operation_of_the_document_but_the_probes_needs_a_token() {
    let fleet = Fleet::start_with_http(0, "");
    let anonymous = fleet.anonymous_api();
    let document = anonymous.get("openapi.json").is(200);
    let mut open = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let path = path.replace("{jid}", "20000101000000000000").replace("{minion}", "m1");
            if anonymous.send(&path, &[], (method == "post").then_some("{}")).status != 401 {
                open.push(path);
            }
        }
    }
    assert_eq!(open, ["/healthz", "/readyz", "/metrics"]);
    for path in ["/jobs", "/jobs/1", "/minions", "/minions/m1", "/events", "/events?token=x"] {
        anonymous.get(path).fails(401, "no_token", "brine token create");
    }
    for path in ["/", "/run", "/minions", "/login", "/token", "/logout"] {
        anonymous.post(path, json!({"password": "x"})).fails(401, "no_token", "brine token create");
    }
}

#[test]
fn a_token_ends_when_it_is_revoked_or_expires_and_so_do_its_streams() {
    let mut fleet = Fleet::start_with_http(0, "");
    let (alice, brief) = (fleet.api(&["alice"]), fleet.api(&["brief", "--expires", "8s"]));
    let (revoked, expiring) = (alice.stream("events", &[]), brief.stream("events", &[]));
    let salts = alice.stream("/events", &[]);
    fleet.brine(&["token", "create", "alice", "--full"]).exits(64).says("brine token revoke alice");
    fleet.brine(&["token", "revoke", "alice"]).exits(0);
    assert_eq!((revoked.last().unwrap()["event"].take(), salts.count()), (json!("closed"), 0));
    assert_eq!(expiring.last().unwrap()["event"], "closed");

    fleet.restart(MASTER);
    Api::at(&alice.url, &alice.token).get("whoami").fails(401, "no_token", "revoked");
    Api::at(&brief.url, &brief.token).get("whoami").fails(401, "no_token", "expired at");
    assert_eq!(fleet.brine(&["token", "list", "--out=jsonl"]).exits(0).record()["name"], "brief");
    fleet.brine(&["token", "create", "root"]).exits(64).says("choose another name");
    fleet.brine(&["token", "create", "x", "--allow", "[a"]).exits(64);
}

#[test]
fn a_token_with_no_flag_and_no_rule_is_refused() {
    let fleet = Fleet::start_with(0, "publisher_acl: {ci: [test.ping]}");
    let refusal = fleet.brine(&["token", "create", "alice"]).exits(64);
    assert_eq!(refusal.says("--read-only").says("--allow").says("--full").stdout, "");
    fleet.brine(&["token", "create", "ci"]).exits(0).says("as publisher_acl grants");
    assert_eq!(fleet.brine(&["token", "list", "--out=jsonl"]).record()["name"], "ci");
}

#[test]
fn a_read_only_token_sees_all_and_changes_nothing() {
    let fleet = Fleet::start_with_http(1, "");
    let (api, jid) =
        (fleet.api(&["viewer", "--read-only"]), fleet.begin("m1", "echo a; sleep 600"));
    assert_eq!(api.get(&format!("jobs/{jid}/runs/m1/output/raw")).text(), "a\n");
    let key = api.get("keys").is(200)["keys"][0]["fingerprint"].take();
    let delete = json!({"changes": [{"minion": "m1", "fingerprint": key, "state": "deleted"}]});
    for (path, body) in [
        ("jobs".into(), job("*", "test.ping")),
        (format!("jobs/{jid}/cancel"), json!({})),
        (format!("jobs/{jid}/retry?force=true"), json!({})),
        ("keys".into(), delete),
    ] {
        api.post(&path, body).fails(403, "not_allowed", "read-only");
    }
    let low = json!({"client": "local", "tgt": "*", "fun": "test.ping"});
    api.post("/", low).fails(401, "not_allowed", "read-only");
    fleet.show(&jid).is("running", true);
}

#[test]
fn a_limited_token_has_its_rules_and_sees_only_its_own() {
    let fleet = Fleet::start_with_http(2, "publisher_acl: {ci: [{m1: [test.*]}]}");
    let others = fleet.run("m1", "echo private")["jid"].as_str().unwrap().to_owned();
    let key = fleet.api(&["alice"]).get("keys").is(200)["keys"][0]["fingerprint"].take();
    let delete = json!({"changes": [{"minion": "m1", "fingerprint": key, "state": "deleted"}]});
    for api in [fleet.api_as_typed(&["ci"]), fleet.api(&["deploy", "--allow", "m1: [test.*]"])] {
        api.post("jobs", job("m1", "cmd.run")).fails(403, "not_allowed", "cmd.run");
        api.post("jobs", job("*", "test.ping")).fails(403, "not_allowed", "test.ping");
        api.post("keys", delete.clone()).fails(403, "not_allowed", "full access");
        for path in ["", "/runs", "/runs/m1", "/runs/m1/output", "/runs/m1/output/raw", "/changes"]
        {
            assert!(
                [403, 404].contains(&api.get(&format!("jobs/{others}{path}")).status),
                "{path}"
            );
        }
        assert_eq!(api.get("minions/m1").is(200)["grains"], Json::Null);
        assert_eq!(api.get("minions").is(200)["minions"].as_array().unwrap().len(), 1);

        let mut streams = ["", "&since=0"]
            .map(|since| api.stream(&format!("events?topic=brine/job/{since}"), &[]));
        fleet.run("m1", "echo private");
        let own = api.submit("m1", "test.ping", &[]);
        for stream in &mut streams {
            assert_eq!(stream.next().unwrap()["data"]["data"]["jid"], own);
        }
        assert_eq!(pick(&api.get("jobs").is(200)["jobs"], "jid"), [own.as_str()]);
    }
}

fn pick(list: &Json, field: &str) -> Vec<Json> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_token_is_in_no_log_file_or_metric_and_in_no_cookie() {
    let fleet = Fleet::start_with_http(1, &format!("log_level: trace\n{SLED}"));
    let (api, anonymous) = (fleet.api(&["alice"]), fleet.anonymous_api());
    let secret = api.token.trim_start_matches("brine-api-");
    api.wait(&api.submit("m1", "test.ping", &[]));
    let login = anonymous.post("/login", json!({"username": "alice", "password": api.token}));
    assert!(login.status == 200 && !login.headers.contains_key("set-cookie"));
    drop(anonymous.stream(&format!("/events?token={}", api.token), &[]));
    assert_eq!(anonymous.get(&format!("/{}", api.token)).status, 404);

    let log = fleet.service(MASTER).text();
    assert!(log.contains("/login") && !log.contains(secret));
    assert!(!anonymous.get("/metrics").text().contains(secret));
    assert_eq!(anonymous.send("/metrics", &[("X-Forwarded-For", "192.0.2.1")], None).status, 401);
    let grep = |text| {
        Background::start(Command::new("grep").args(["-rq", text]).arg(fleet.data_dir(MASTER)))
            .finish()
    };
    grep("alice").exits(0);
    grep(secret).exits(1);
}

#[test]
fn no_other_site_may_read_frame_or_script_it() {
    let fleet = Fleet::start_with_http(0, "");
    let from_elsewhere = [("origin", "https://other.example"), ("accept", "text/html")];
    for path in ["/", "/ui/main.js", "jobs", "/none"] {
        let headers = fleet.anonymous_api().send(path, &from_elsewhere, None).headers;
        let policy = headers["content-security-policy"].to_str().unwrap();
        assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
        assert!(!policy.contains("unsafe") && !headers.contains_key("access-control-allow-origin"));
        assert_eq!(headers["x-content-type-options"], "nosniff");
    }
}

#[test]
fn bodies_heads_streams_and_rates_have_bounds() {
    let fleet = Fleet::start_with_http(0, "");
    let (api, other) = (fleet.api(&["alice"]), fleet.api(&["bob"]));
    let post = |path: &str, token: &str, length: usize| {
        let head =
            format!("POST {path} HTTP/1.1\r\nconnection: close\r\nx-auth-token: {token}\r\n");
        raw(
            &fleet,
            &format!("{head}content-type: application/json\r\ncontent-length: {length}\r\n\r\n"),
        )
    };
    assert!(post("/api/v1/jobs", &api.token, 3 << 20).contains("2097152 bytes at most"));
    assert!(post("/login", "none", 65_537).contains("65536 bytes at most"));
    let long = format!("GET / HTTP/1.1\r\nx: {}", "y".repeat((32 << 10) - 19));
    assert!(raw(&fleet, &long).starts_with("HTTP/1.1 431"));

    let streams: Vec<_> = (0..64).map(|_| api.stream("events", &[])).collect();
    api.get("events").fails(429, "too_many", "64 streams");
    drop((other.stream("events", &[]), streams));
    until("the places are free", || api.get("events?wait_ms=0").status == 200);

    // Send the requests in one write, so that a busy machine cannot slow them to the allowed rate.
    let flood = "GET /login HTTP/1.1\r\n\r\n".repeat(1000) + "GET /healthz HTTP/1.0\r\n\r\n";
    let answers = raw(&fleet, &flood);
    assert!(answers.contains("429 Too Many Requests") && answers.ends_with(r#"{"status":"ok"}"#));
    api.get("whoami").is(200);
}
