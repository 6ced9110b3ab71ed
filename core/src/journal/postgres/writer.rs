//! Group commit. Writes that arrive during one commit share the next, and one whose reply is lost is sent again until
//! its fate is known.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use super::server::{Cell, Failure, Server};
use crate::{Code, Error, Result};

/// How long a write that has never reached the database waits for it.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);
const BATCH_BYTES: usize = 8 << 20;

pub struct Writer(Sender<Request>);

struct Request {
    json: String,
    reply: SyncSender<Result<Option<String>>>,
    since: Instant,
    is_in_doubt: bool,
}

struct Sending {
    server: Arc<dyn Server>,
    runner: String,
    session: i64,
    serial: i64,
}

impl Writer {
    pub fn start(server: Arc<dyn Server>, runner: String, session: i64) -> Self {
        let (requests, received) = channel();
        std::thread::spawn(move || Sending { server, runner, session, serial: 0 }.serve(&received));
        Self(requests)
    }

    /// Returns once the write is committed, with whatever it found. After an error it never will be.
    pub fn commit(&self, json: String) -> Result<Option<String>> {
        let (reply, outcome) = sync_channel(1);
        self.0.send(Request { json, reply, since: Instant::now(), is_in_doubt: false }).map_err(Error::internal)?;
        outcome.recv().map_err(Error::internal)?
    }
}

impl Sending {
    fn serve(mut self, requests: &Receiver<Request>) {
        let mut waiting = Vec::new();
        loop {
            if waiting.is_empty() {
                let Ok(first) = requests.recv() else { return };
                waiting.push(first);
            }
            waiting.extend(requests.try_iter());
            let mut bytes = 0;
            let fits = |request: &&Request| {
                bytes += request.json.len();
                bytes <= BATCH_BYTES
            };
            let count = waiting.iter().take_while(fits).count().max(1);
            let (unsent, batch) = (waiting.split_off(count), waiting);
            let (left, failure) = self.send(batch);
            waiting = left;
            waiting.extend(unsent);
            if let Some(failure) = failure {
                let is_given_up = |request: &mut Request| !request.is_in_doubt && request.since.elapsed() > PATIENCE;
                for request in waiting.extract_if(.., is_given_up) {
                    request.reply.send(Err(failure.explain(self.server.address()))).ok();
                }
                std::thread::sleep(PAUSE);
            }
        }
    }

    /// Answers the requests, or gives back those that must be sent again, with the reason.
    fn send(&mut self, mut batch: Vec<Request>) -> (Vec<Request>, Option<Failure>) {
        self.serial += 1;
        let items = format!("[{}]", Vec::from_iter(batch.iter().map(|request| request.json.as_str())).join(","));
        let parameters = [self.runner.clone().into(), self.session.into(), self.serial.into(), items.into()];
        match self.server.query("SELECT * FROM write_all($1, $2, $3, $4::jsonb)", &parameters) {
            Ok(verdicts) => {
                for (request, verdict) in batch.into_iter().zip(verdicts) {
                    request.reply.send(self.read(&verdict)).ok();
                }
                (Vec::new(), None)
            }
            Err(failure) if failure.may_pass() => {
                batch.iter_mut().for_each(|request| request.is_in_doubt |= failure.leaves_doubt());
                (batch, Some(failure))
            }
            Err(failure) if batch.len() == 1 => {
                batch[0].reply.send(Err(failure.explain(self.server.address()))).ok();
                (Vec::new(), None)
            }
            // One write's fault must not fail the others.
            Err(_) => (batch.into_iter().flat_map(|request| self.send(vec![request]).0).collect(), None),
        }
    }

    fn read(&self, row: &[Cell]) -> Result<Option<String>> {
        let text =
            |column: usize| if let Some(Cell::Text(text)) = row.get(column) { Some(text.as_str()) } else { None };
        Err(match text(0) {
            Some("done") => return Ok(text(1).map(str::to_owned)),
            Some("conflict") => Error::new(Code::Conflict, "another Runner's write came first", "Try again."),
            Some("fenced") => Error::new(Code::TaskMoved, "the task has moved to another Runner", "Try again."),
            Some("replaced") => super::runners::replaced(&self.runner),
            _ => {
                let message = format!("the database {} lacks entries that it had committed", self.server.address());
                let hint =
                    "It may have been restored from a backup, or failed over. Stop every Runner, and start them again.";
                Error::new(Code::JournalDamaged, message, hint)
            }
        })
    }
}
