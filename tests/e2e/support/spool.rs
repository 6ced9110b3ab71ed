//! Speaking to the spool without `bidctl`.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::Value;

use super::User;

impl User {
    pub fn token(&self) -> String {
        std::fs::read_to_string(self.home.join("spool/token")).unwrap()
    }

    /// Sends a request, and leaves the reply unread.
    pub fn send(&self, token: &str, line: &str, body: &str) -> UnixStream {
        let mut stream = UnixStream::connect(self.home.join("spool/socket")).unwrap();
        let headers = format!("Host: bid\r\nConnection: close\r\nAuthorization: Bearer {token}");
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream
    }

    pub fn request(&self, token: &str, line: &str, body: &str) -> (u16, Value) {
        let mut reply = String::new();
        self.send(token, line, body).read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap())
    }
}
