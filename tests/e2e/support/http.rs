//! A loopback HTTP server that leaves the reply's bytes and timing to the test.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::Value;

pub struct Exchange {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// Null for a request without one.
    pub body: Value,
    stream: TcpStream,
}

/// Returns the server's address.
pub fn serve(answer: impl Fn(Exchange) + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || Exchange::read(stream).map(&*answer));
        }
    });
    url
}

impl Exchange {
    fn read(stream: TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(&stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = lines.next()?.split(' ').nth(1)?.to_owned();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        Some(Self { path, headers, body: serde_json::from_slice(&body).unwrap_or_default(), stream })
    }

    /// Returns whether the client is still there.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.stream.write_all(bytes.as_ref()).is_ok()
    }

    pub fn bytes(mut self, status: u16, kind: &str, body: &[u8]) {
        let length = body.len();
        self.send(format!(
            "HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        ));
        self.send(body);
    }

    pub fn json(self, status: u16, body: &Value) {
        self.bytes(status, "application/json", body.to_string().as_bytes());
    }

    pub fn begin_events(&mut self) {
        self.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n");
    }

    pub fn event(&mut self, event: &Value) -> bool {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        self.send(format!("{name}data: {event}\n\n"))
    }

    pub fn wait_for_hangup(mut self) {
        self.stream.read_to_end(&mut Vec::new()).ok();
    }
}
