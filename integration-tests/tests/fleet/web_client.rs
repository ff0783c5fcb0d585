//! Proxies, redirects and files of checksums, for `http.query` and for sources.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use brine_integration_tests::harness::*;

/// A server on loopback that tells what it was asked. It redirects `/STATUS/REST` to `REST`, with
/// `_` for a space, and answers all else with `ok`.
struct Witness {
    address: String,
    requests: Receiver<String>,
}

impl Witness {
    fn start() -> Self {
        Self::at("127.0.0.1")
    }

    fn at(host: &str) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (sender, requests) = channel();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = (&mut reader).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let header = |name: &str| {
                    let mut pairs = head.iter().filter_map(|line| line.split_once(": "));
                    pairs.find(|pair| pair.0.eq_ignore_ascii_case(name)).map(|pair| pair.1)
                };
                let length = header("content-length").map_or(0, |text| text.parse().unwrap());
                let body = std::io::read_to_string(reader.take(length)).unwrap();
                let request = head[0].strip_suffix(" HTTP/1.1").unwrap();
                let proxy = header("proxy-authorization").map(|value| format!("proxy {value}"));
                let parts = [Some(request), header("authorization"), proxy.as_deref(), Some(&body)];
                let _ = sender
                    .send(parts.into_iter().flatten().collect::<Vec<_>>().join(" ").trim().into());
                let redirect = request.split_once(" /").and_then(|(_, path)| path.split_once('/'));
                let status = match redirect.filter(|(status, _)| status.starts_with("30")) {
                    Some((status, to)) => {
                        format!("{status} -\r\nLocation: {}", to.replace('_', " "))
                    }
                    None if request.starts_with("CONNECT") => "403 -".into(),
                    None => "200 -".into(),
                };
                let _ = write!(
                    &stream,
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"
                );
            }
        });
        Self { address, requests }
    }

    fn heard(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

#[test]
fn a_redirect_is_followed_as_by_curl() {
    let (fleet, one, other) = (Fleet::start(1), Witness::start(), Witness::start());
    let query = |path: &str, more: &[&str]| {
        let url = format!("http://{}/{path}", one.address);
        fleet.call(&[&["m1", "http.query", &url], more].concat())
    };
    let login = ["username=u", "password=p@"];
    query("302//a_b?c_d", &login).is("succeeded", true);
    assert_eq!(one.heard()[1], "GET /a%20b?c+d Basic dTpwQA==");
    query(&format!("301/http://{}/f", other.address), &login).is("succeeded", true);
    assert_eq!((one.heard().len(), other.heard()), (1, vec!["GET /f".into()]));
    for (status, second) in
        [(302, "GET /f"), (303, "GET /f"), (307, "POST /f x"), (308, "POST /f x")]
    {
        query(&format!("{status}//f"), &["method=POST", "data=x"]).is("succeeded", true);
        assert_eq!(one.heard()[1], second);
    }

    let url = format!("http://u:p%40@{0}/302/http://{0}/a_b", one.address);
    fleet
        .apply(&format!("$W/f: {{file.managed: [source: '{url}', skip_verify: true]}}"), &[])
        .is("succeeded", true);
    assert_eq!(
        (fleet.read("w/f"), one.heard().remove(1)),
        ("ok".into(), "GET /a%20b Basic dTpwQA==".into())
    );
    query("302/?", &[]).because("more than 50 times");
    query("302/file:///nothing", &[]).because("not an http or https URL");
}

#[test]
fn each_request_goes_through_the_proxy_of_its_scheme_unless_its_host_is_exempt() {
    let (plain, tls, server) = (Witness::start(), Witness::start(), Witness::start());
    let mut fleet = Fleet::start(0);
    let variables = format!(
        "http_proxy: 'http://u:p%40@{}', https_proxy: '{}', no_proxy: 'example.org, 127.0.0.1'",
        plain.address, tls.address
    );
    fleet.configure_minion("m1", &format!("job_env: {{{variables}}}"));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let query = |url: &str| fleet.call(&["m1", "http.query", url]);
    let beyond = Witness::at("127.0.0.2");
    let far = &beyond.address;

    query(&format!("http://{}/302/http://{far}/f", server.address)).is("succeeded", true);
    assert_eq!(server.heard(), [format!("GET /302/http://{far}/f")]);
    assert_eq!(plain.heard(), [format!("GET http://{far}/f proxy Basic dTpwQA==")]);
    query(&format!("https://{far}/f")).because("403");
    assert_eq!((tls.heard(), plain.heard()), (vec![format!("CONNECT {far}")], vec![]));
    let sls = format!("$W/f: {{file.managed: [source: 'http://{far}/g', skip_verify: true]}}");
    fleet.apply(&sls, &[]).is("succeeded", true);
    assert_eq!(plain.heard(), [format!("GET http://{far}/g proxy Basic dTpwQA==")]);
    assert!(beyond.heard().is_empty());
}

#[test]
fn a_source_gets_its_own_sum_from_a_file_that_has_others_of_its_name() {
    let (fleet, server) = (Fleet::start(1), WebServer::start());
    let sums = fleet.shell(
        "mkdir gtk net; printf one >gtk/initrd; printf two >net/initrd; printf three >'net/my initrd'
        sha256sum ./gtk/initrd './net/my initrd' ./net/initrd",
    );
    for (path, body) in [
        ("/SUMS", &*sums),
        ("/net/initrd", "two"),
        ("/latest", "two"),
        ("/net/my%20initrd", "three"),
    ] {
        server.serve(path, body);
    }
    let state = |path: &str, more: &str| {
        format!(
            "file.managed: [name: $W/f, source: '{0}/{path}', source_hash: '{0}/SUMS', {more}]",
            server.url
        )
    };
    for (path, more, contents) in [
        ("latest", "source_hash_name: ./net/initrd", "two"),
        ("net/initrd", "", "two"),
        ("net/my%20initrd", "", "three"),
        ("net/my initrd", "source_hash_name: my initrd", "three"),
    ] {
        fleet.write("w/f", "one");
        fleet.converges(&state(path, more));
        assert_eq!(fleet.read("w/f"), contents);
    }
    fleet.refuses(&state("latest", "source_hash_name: initrd"), "several sums");
    fleet.refuses(&state("latest", "source_hash_name: arm/my initrd"), "has no sum for arm/my");
}
