//! What a supervisor does with its program's output: logs it, and reads it line by line in bounded memory.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use bid_adapters::agent::Transcript;
use bid_core::checks::TestCount;
use bid_core::run::{Exit, Progress, RunResult};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::log::Log;
use super::{Lease, Reader, RunSpec};

/// The rest of a longer line is logged but not read.
const LONGEST_LINE: usize = 4 << 20;
const KEPT_HEAD: usize = 16 << 10;
const KEPT_TAIL: usize = 32 << 10;
const KEPT_ERRORS: usize = 2000;

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

enum Reading {
    Agent(Box<Transcript>),
    Plain { tests: TestCount, head: Vec<u8>, tail: VecDeque<u8>, dropped: usize, errors: Option<VecDeque<u8>> },
}

pub struct OutputReader {
    lease: Lease,
    log: Log,
    reading: Reading,
    unfinished: [Vec<u8>; 2],
    last_heard: Instant,
    session: Option<String>,
    progress: Progress,
    /// Notified once an agent has given its result.
    pub concluded: Rc<Notify>,
}

impl OutputReader {
    pub fn new(lease: &Lease, run_spec: &RunSpec) -> Self {
        let reading = match run_spec.reader.clone() {
            Reader::Agent { kind, resumed } => Reading::Agent(Box::new(Transcript::new(kind, resumed))),
            reader => {
                let ((tests, head, tail), errors) =
                    (Default::default(), matches!(reader, Reader::Separate).then(VecDeque::new));
                Reading::Plain { tests, head, tail, dropped: 0, errors }
            }
        };
        let (log, (unfinished, session, concluded)) =
            (Log::new(lease.folder.clone(), run_spec.log_bytes), Default::default());
        Self {
            lease: lease.clone(),
            log,
            reading,
            unfinished,
            last_heard: Instant::now(),
            session,
            progress: Progress::default(),
            concluded,
        }
    }

    pub fn receive(&mut self, stream: Stream, bytes: &[u8]) {
        self.last_heard = Instant::now();
        self.log.write(bytes);
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', bytes) {
            self.extend_line(stream, &bytes[start..=newline]);
            self.end_line(stream);
            start = newline + 1;
        }
        self.extend_line(stream, &bytes[start..]);
        match &mut self.reading {
            Reading::Plain { errors: Some(errors), .. } if matches!(stream, Stream::Err) => {
                errors.extend(bytes);
                errors.drain(..errors.len().saturating_sub(KEPT_ERRORS));
            }
            Reading::Plain { head, tail, dropped, .. } => {
                let (first, rest) = bytes.split_at(bytes.len().min(KEPT_HEAD - head.len()));
                head.extend(first);
                tail.extend(rest);
                *dropped += tail.drain(..tail.len().saturating_sub(KEPT_TAIL)).len();
            }
            Reading::Agent(transcript) => {
                if let Some(id) = transcript.session().filter(|id| self.session.as_deref() != Some(id)) {
                    self.lease.write_session(self.session.insert(id.to_owned()));
                }
                if transcript.progress() != self.progress {
                    self.progress = transcript.progress();
                    self.lease.write_progress(&self.progress);
                }
                if transcript.grace().is_some() {
                    self.concluded.notify_one();
                }
            }
        }
    }

    fn extend_line(&mut self, stream: Stream, piece: &[u8]) {
        let line = &mut self.unfinished[stream as usize];
        line.extend(&piece[..piece.len().min(LONGEST_LINE - line.len())]);
    }

    fn end_line(&mut self, stream: Stream) {
        let bytes = &mut self.unfinished[stream as usize];
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_end_matches(['\n', '\r']);
        match (&mut self.reading, stream) {
            (Reading::Plain { tests, errors: None, .. }, _) => tests.read(line),
            (Reading::Plain { .. }, _) => {}
            (Reading::Agent(transcript), Stream::Out) => transcript.stdout(line),
            (Reading::Agent(transcript), Stream::Err) => transcript.stderr(line),
        }
        bytes.clear();
    }

    /// When it last printed, and how long it may stay quiet if it has already given its result.
    pub fn silence(&self) -> (Instant, Option<Duration>) {
        match &self.reading {
            Reading::Agent(transcript) => (self.last_heard, transcript.grace()),
            Reading::Plain { .. } => (self.last_heard, None),
        }
    }

    pub fn finish(mut self, exit: Exit) -> RunResult {
        for stream in [Stream::Out, Stream::Err] {
            if !self.unfinished[stream as usize].is_empty() {
                self.end_line(stream);
            }
        }
        let mut result = RunResult::new(exit);
        match self.reading {
            Reading::Agent(transcript) => transcript.finish(&mut result),
            Reading::Plain { tests, mut head, tail, dropped, errors } => {
                result.diagnostics = String::from_utf8_lossy(&Vec::from(errors.unwrap_or_default())).into_owned();
                if dropped > 0 {
                    head.extend(format!("\n[{dropped} bytes left out]\n").bytes());
                }
                head.extend(tail);
                result.output = String::from_utf8_lossy(&head).into_owned();
                result.is_inexact = dropped > 0 || result.output.as_bytes() != head;
                result.no_tests = tests.none_executed();
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lines_are_the_same_however_the_output_is_cut() {
        let run_spec = json!({"invocation": {"argv": [], "cwd": "/", "env": {}, "stdin": ""},
            "reader": "Plain", "log_bytes": 1 << 30, "tethered": false});
        let run_spec = serde_json::from_value(run_spec).unwrap();
        // Only a line of its own says that no test ran.
        let cases = [
            ("a\nNo tests found\nb\n", true),
            ("\n\r\nNo tests found", true),
            ("a No tests found\n", false),
            ("No tests\n found\n", false),
        ];
        for (text, no_tests) in cases {
            for size in 1..=text.len() {
                let folder = tempfile::tempdir().unwrap();
                let mut reader = OutputReader::new(&Lease::at(folder.path().into()), &run_spec);
                text.as_bytes().chunks(size).for_each(|bytes| reader.receive(Stream::Out, bytes));
                let result = reader.finish(Exit::Code(0));
                assert_eq!((result.output.as_str(), result.no_tests), (text, no_tests), "in pieces of {size}");
            }
        }
    }
}
