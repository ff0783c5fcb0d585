//! An HTTP client for a fleet's master.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;

use serde_json::{Value as Json, json};
use ureq::http::{HeaderMap, Request, Response};
use ureq::{Agent, Body, BodyReader};

use super::{Fleet, MASTER, TIMEOUT, TestMinion};

impl Fleet {
    pub fn start_with_http(minions: usize, master_config: &str) -> Self {
        let mut fleet = Self::new(master_config);
        fleet.configure_http();
        fleet.start_service(MASTER);
        fleet.add_minions(minions);
        fleet
    }

    pub fn configure_http(&self) {
        let config = format!("http: {{listen: '{}'}}", self.http_address());
        self.write("master/master.d/http.conf", &config);
    }

    pub fn http_address(&self) -> SocketAddr {
        (self.address.ip(), 18_000).into()
    }

    /// Creates a token, and returns a client that has it. `arguments` follow `brine token create`.
    /// Unless they limit the token, it has full access.
    #[track_caller]
    pub fn api(&self, arguments: &[&str]) -> Api {
        let has_access =
            arguments.iter().any(|word| ["--full", "--read-only", "--allow"].contains(word));
        self.api_as_typed(&[arguments, if has_access { &[] } else { &["--full"] }].concat())
    }

    /// Like [`api`](Self::api), but never adds `--full`.
    #[track_caller]
    pub fn api_as_typed(&self, arguments: &[&str]) -> Api {
        let made = self.brine(&[&["token", "create"], arguments].concat()).exits(0);
        Api { token: made.stdout.trim().into(), ..self.anonymous_api() }
    }

    /// A client with no token.
    pub fn anonymous_api(&self) -> Api {
        Api::at(&format!("http://{}", self.http_address()), "")
    }
}

pub struct Api {
    pub url: String,
    /// Empty to send no token.
    pub token: String,
    agent: Agent,
}

impl Api {
    pub fn at(url: &str, token: &str) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(TIMEOUT)).build().into();
        Self { url: url.into(), token: token.into(), agent }
    }

    /// A path that does not start with a slash is under `/api/v1/`.
    #[track_caller]
    fn open(&self, path: &str, headers: &[(&str, &str)], body: Option<&str>) -> Response<Body> {
        let base = if path.starts_with('/') { "" } else { "/api/v1/" };
        let mut request = Request::builder().uri([&self.url, base, path].concat());
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        request = headers.iter().fold(request, |all, (name, value)| all.header(*name, *value));
        match body {
            Some(body) => self.agent.run(request.method("POST").body(body).unwrap()).unwrap(),
            None => self.agent.run(request.body(()).unwrap()).unwrap(),
        }
    }

    /// Sends a POST if there is a body, and otherwise a GET.
    #[track_caller]
    pub fn send(&self, path: &str, headers: &[(&str, &str)], body: Option<&str>) -> Answer {
        let (head, body) = self.open(path, headers, body).into_parts();
        let bytes = body.into_with_config().read_to_vec().unwrap();
        Answer { status: head.status.as_u16(), headers: head.headers, bytes }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.send(path, &[], None)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Json) -> Answer {
        self.send(path, &[("content-type", "application/json")], Some(&body.to_string()))
    }

    /// Submits a job, and returns its jid.
    #[track_caller]
    pub fn submit(&self, target: &str, function: &str, arguments: &[&str]) -> String {
        let job = json!({"target": target, "function": function, "arguments": arguments, "delivery_wait_ms": 100_000});
        self.post("jobs", job).is(201)["jid"].as_str().unwrap().into()
    }

    /// Follows a job to its end, and returns its runs by minion.
    #[track_caller]
    pub fn wait(&self, jid: &str) -> Json {
        let (mut runs, mut page) = (json!({}), json!({"cursor": 0}));
        while page["done"] != true {
            page = self
                .get(&format!("jobs/{jid}/changes?wait_ms=9000&cursor={}", page["cursor"]))
                .is(200);
            for run in page["runs"].as_array().unwrap() {
                runs[run["minion"].as_str().unwrap()] = run.clone();
            }
        }
        runs
    }

    #[track_caller]
    pub fn stream(&self, path: &str, headers: &[(&str, &str)]) -> Messages {
        let response = self.open(path, headers, None);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Messages(BufReader::new(response.into_body().into_reader()))
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }

    /// Asserts the status, and returns the body as JSON.
    #[track_caller]
    pub fn is(self, status: u16) -> Json {
        assert_eq!(self.status, status, "{:.2000}", self.text());
        serde_json::from_slice(&self.bytes).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: u16, code: &str, saying: &str) {
        let error = self.is(status)["error"].take();
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(saying),
            "{error}"
        );
    }
}

/// Server-sent events that have data, each as an object of its fields. `data` is parsed.
pub struct Messages(BufReader<BodyReader<'static>>);

impl Iterator for Messages {
    type Item = Json;

    fn next(&mut self) -> Option<Json> {
        let mut message = json!({});
        for line in (&mut self.0).lines().map_while(Result::ok) {
            match line.split_once(": ") {
                Some(("data", text)) => message["data"] = serde_json::from_str(text).unwrap(),
                Some((field, text)) => message[field] = text.into(),
                None if message.get("data").is_some() => return Some(message),
                None => message = json!({}),
            }
        }
        None
    }
}
