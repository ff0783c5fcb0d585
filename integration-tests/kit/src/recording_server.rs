//! A web server on loopback that records its requests, and can stand in for a proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

/// Redirects `/STATUS/REST` to `REST`, with
/// `_` for a space, and answers all else with `ok`.
pub struct RecordingServer {
    pub address: String,
    requests: Receiver<String>,
}

impl RecordingServer {
    pub fn start() -> Self {
        Self::at("127.0.0.1")
    }

    pub fn at(host: &str) -> Self {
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

    /// The requests since the last look: method, target, credentials and body.
    pub fn take_requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}
