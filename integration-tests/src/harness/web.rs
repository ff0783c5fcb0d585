//! A web server on loopback that counts its requests.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct WebServer {
    pub url: String,
    /// By path, each with how often it was asked for.
    pages: Arc<Mutex<HashMap<String, (String, usize)>>>,
}

impl WebServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            pages: Arc::default(),
        };
        let pages = server.pages.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<String> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let mut pages = pages.lock().unwrap();
                let page = head.first().and_then(|line| pages.get_mut(line.split(' ').nth(1)?));
                let (status, body) = page.map_or((404, ""), |(body, count)| {
                    *count += 1;
                    (200, &**body)
                });
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        server
    }

    pub fn serve(&self, path: &str, body: &str) {
        self.pages.lock().unwrap().insert(path.into(), (body.into(), 0));
    }

    pub fn requests(&self, path: &str) -> usize {
        self.pages.lock().unwrap()[path].1
    }
}
