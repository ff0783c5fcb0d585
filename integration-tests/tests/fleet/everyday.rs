//! The small functions of a day's work. `scripts/beside-salt` holds their shapes against Salt's.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use brine_integration_tests::harness::*;
use serde_json::json;

#[test]
fn the_host_is_described() {
    let fleet = Fleet::start(1);
    let value = |arguments: &[&str]| {
        fleet.call(&[&["m1"], arguments].concat()).is("succeeded", true)["return"].clone()
    };
    let uptime = || {
        fs::read_to_string("/proc/uptime")
            .unwrap()
            .split('.')
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let (before, told) = (uptime(), value(&["status.uptime"])["seconds"].as_u64().unwrap());
    assert!((before..=uptime()).contains(&told));
    assert!(value(&["status.loadavg"])["15-min"].is_f64());
    assert!(
        value(&["disk.usage"])
            .as_object()
            .unwrap()
            .values()
            .any(|mount| mount["capacity"].as_str().unwrap().ends_with('%'))
    );
    assert_eq!(value(&["network.interfaces"])["lo"]["inet"][0]["netmask"], "255.0.0.0");
    assert_eq!(
        value(&["network.ip_addrs", "lo", "include_loopback=True", "cidr=127.0.0.0/8"]),
        json!(["127.0.0.1"])
    );
    assert_eq!(value(&["network.ip_addrs", "cidr=127.0.0.0/8"]), json!([]));
    assert_eq!(
        json!([value(&["user.info", "root"])["uid"], value(&["user.info", "no such"])]),
        json!([0, {}])
    );
    assert!(value(&["cmd.which", "sh"]).as_str().unwrap().ends_with("/bin/sh"));
    assert_eq!(
        json!([value(&["cmd.which", "/etc/passwd"]), value(&["cmd.has_exec", "none"])]),
        json!([null, false])
    );
}

/// Answers with the request that it got. The path is the status.
fn echo(stream: impl Read + Write) -> std::io::Result<()> {
    let (mut stream, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request)? > 0 {}
    let length =
        request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request)?;
    let (status, body) = (
        request.split('/').nth(1).unwrap_or("400").get(..3).unwrap_or("400"),
        json!(request).to_string(),
    );
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} X\r\nset-cookie: a=b\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )?;
    stream.get_mut().flush()
}

#[test]
fn http_queries_share_nothing_and_an_error_is_a_failure() {
    let fleet = Fleet::start(1);
    let listener = TcpListener::bind((fleet.address.ip(), 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        listener.incoming().take(3).for_each(|stream| echo(stream.unwrap()).unwrap());
        listener
    });
    let query = |path: &str, more: &[&str]| {
        fleet.call(&[&["m1", "http.query", &format!("{url}{path}")], more].concat())
    };
    let options = [
        "method=post",
        "data=a b",
        "params={q: 1 & 2}",
        "header_dict={X-Id: 07}",
        "username=u",
        "password=p",
        "decode=True",
        "status=True",
        "headers=True",
    ];
    let first = query("/201", &options).is("succeeded", true)["return"].clone();
    let request = first["dict"].as_str().unwrap();
    assert!(
        request.starts_with("POST /201?q=1%20%26%202 ") && request.ends_with("\r\n\r\na b"),
        "{request}"
    );
    assert!(request.contains("x-id: 07") && request.contains("Basic dTpw"), "{request}");
    assert_eq!(json!([first["status"], first["headers"]["Set-Cookie"]]), json!([201, "a=b"]));
    let second = query("/200", &[])["return"]["body"].to_string().to_lowercase();
    assert!(second.contains("get /200") && !second.contains("cookie") && !second.contains("basic"));
    assert_eq!(query("/503", &[]).is("failed", true).because("HTTP 503")["return"]["status"], 503);
    let silent = server.join().unwrap();
    query("/200", &["timeout=0.2"]).is("failed", true).because("timeout");
    drop(silent);
    query("/200", &["header_dict={a: \"b\\r\\nc: d\"}"]).is("rejected", false);
    assert!(!fleet.brine(&["jobs"]).stdout.contains("password=p"));
}

#[test]
fn https_is_verified() {
    let fleet = Fleet::start(1);
    let (certificate, wrap) = self_signed(&fleet.address.ip().to_string());
    let listener = TcpListener::bind((fleet.address.ip(), 0)).unwrap();
    let url = format!("https://{}/200", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().take(3) {
            let _ = echo(wrap(stream.unwrap()));
        }
    });
    fleet.call(&["m1", "http.query", &url]).is("failed", true).because("certificate");
    fleet.call(&["m1", "http.query", &url, "verify_ssl=False"]).is("succeeded", true);
    fleet
        .call(&[
            "m1",
            "http.query",
            &url,
            &format!("ca_bundle={}", fleet.write("ca.pem", &certificate)),
        ])
        .is("succeeded", true);
}

#[test]
fn one_minions_run_is_seen_and_cancelled_and_the_others_go_on() {
    let fleet = Fleet::start(2);
    let jid =
        fleet.submit(&["*", "cmd.run", &format!("echo a; {}", Fleet::GATE), "env={KEY: secret}"]);
    until("both are running", || {
        ["m1", "m2"].iter().all(|minion| !fleet.output(&jid, minion).is_empty())
    });
    let running = fleet.call(&["m1", "saltutil.running"])["return"].clone();
    assert_eq!(
        json!([running.as_array().unwrap().len(), running[0]["jid"], running[0]["fun"]]),
        json!([1, jid, "cmd.run"])
    );
    assert!(
        fleet.supervisors().iter().any(|supervisor| running[0]["pid"] == supervisor.pid)
            && !running.to_string().contains("secret")
    );
    Background::start(fleet.cli(&["m1", "saltutil.kill_job", &jid]).env("SUDO_USER", "alice"))
        .finish()
        .exits(0);
    until("it has ended", || fleet.call(&["m1", "saltutil.find_job", &jid])["return"] == json!({}));
    fleet.open_gate();
    let job = fleet.brine(&["jobs", "attach", &jid, "--out=jsonl"]).exits(1);
    assert_eq!(job.statuses(), "m1 cancelled, m2 succeeded");
    job.records().remove(0).because("sudo_alice");
    fleet.call(&["m1", "saltutil.kill_job", &jid]).returns("");
}
