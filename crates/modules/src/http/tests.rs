//! `http.query`, against servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::sandbox::{RecordingServer, Sandbox, TestMinion, self_signed};

/// Answers with the request that it got. The path is the status.
fn echo(stream: impl Read + Write) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request)? > 0 {}
    let length =
        request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request)?;
    let status = request.split('/').nth(1).unwrap_or("400").get(..3).unwrap_or("400");
    let body = json!(request).to_string();
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} X\r\nset-cookie: a=b\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )?;
    stream.get_mut().flush()
}

#[test]
fn http_queries_share_nothing_and_an_error_is_a_failure() {
    let sandbox = Sandbox::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        listener.incoming().take(3).for_each(|stream| echo(stream.unwrap()).unwrap());
        listener
    });
    let query = |path: &str, more: &[&str]| {
        sandbox.call(&[&["http.query", &format!("{url}{path}")], more].concat())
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
}

#[test]
fn https_is_verified() {
    let sandbox = Sandbox::new();
    let (certificate, wrap) = self_signed("127.0.0.1");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/200", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().take(3) {
            let _ = echo(wrap(stream.unwrap()));
        }
    });
    sandbox.call(&["http.query", &url]).is("failed", true).because("certificate");
    sandbox.call(&["http.query", &url, "verify_ssl=False"]).is("succeeded", true);
    sandbox
        .call(&[
            "http.query",
            &url,
            &format!("ca_bundle={}", sandbox.write("ca.pem", &certificate)),
        ])
        .is("succeeded", true);
}

#[test]
fn a_redirect_is_followed_as_by_curl() {
    let sandbox = Sandbox::new();
    let one = RecordingServer::start();
    let other = RecordingServer::start();
    let query = |path: &str, more: &[&str]| {
        let url = format!("http://{}/{path}", one.address);
        sandbox.call(&[&["http.query", &url], more].concat())
    };
    let login = ["username=u", "password=p@"];
    query("302//a_b?c_d", &login).is("succeeded", true);
    assert_eq!(one.take_requests()[1], "GET /a%20b?c+d Basic dTpwQA==");
    query(&format!("301/http://{}/f", other.address), &login).is("succeeded", true);
    assert_eq!((one.take_requests().len(), other.take_requests()), (1, vec!["GET /f".into()]));
    for (status, second) in
        [(302, "GET /f"), (303, "GET /f"), (307, "POST /f x"), (308, "POST /f x")]
    {
        query(&format!("{status}//f"), &["method=POST", "data=x"]).is("succeeded", true);
        assert_eq!(one.take_requests()[1], second);
    }

    let url = format!("http://u:p%40@{0}/302/http://{0}/a_b", one.address);
    sandbox
        .apply(&format!("$W/f: {{file.managed: [source: '{url}', skip_verify: true]}}"), &[])
        .is("succeeded", true);
    assert_eq!(
        (sandbox.read("w/f"), one.take_requests().remove(1)),
        ("ok".into(), "GET /a%20b Basic dTpwQA==".into())
    );
    query("302/?", &[]).because("more than 50 times");
    query("302/file:///nothing", &[]).because("not an http or https URL");
}
