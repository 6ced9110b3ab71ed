//! Reading an agent's output line by line, in bounded memory.

use std::time::Duration;

use bid_core::config::AgentKind;
use bid_core::run::{Fault, FaultKind, Progress, RunResult, Session};
use bid_core::usage::Usage;
use bid_core::{regex, text};

use super::{Adapter, Happening, MessageTail, adapter, fault};

pub struct Transcript {
    adapter: &'static dyn Adapter,
    resumed: Option<Session>,
    pub(super) message: MessageTail,
    errors: MessageTail,
    session: Option<String>,
    pub(super) usage: Usage,
    pub(super) fault: Option<Fault>,
    pub(super) denied: Vec<String>,
    activity: Option<String>,
    pub(super) request: Option<(u32, String)>,
    /// The message that `usage` was last raised for, and what it was raised by.
    pub(super) counted: (String, Usage),
    /// Its terminal event has come.
    pub(super) concluded: bool,
}

impl Transcript {
    pub fn new(kind: AgentKind, resumed: Option<Session>) -> Self {
        Self {
            adapter: adapter(kind),
            resumed,
            message: MessageTail::default(),
            errors: MessageTail::default(),
            session: None,
            usage: Usage::default(),
            fault: None,
            denied: Vec::new(),
            activity: None,
            request: None,
            counted: Default::default(),
            concluded: false,
        }
    }

    pub fn stdout(&mut self, line: &str) {
        self.adapter.read_stdout(self, line);
        if self.adapter.has_terminal_event() {
            let happenings = self.adapter.narrate(&serde_json::from_str(line).unwrap_or_default()).unwrap_or_default();
            self.activity = happenings.iter().rev().find_map(Happening::activity).or(self.activity.take());
        }
    }

    pub fn progress(&self) -> Progress {
        let (activity, session, request) = (self.activity.clone(), self.session.clone(), self.request.clone());
        Progress { activity, usage: self.usage, session, request }
    }

    pub fn stderr(&mut self, line: &str) {
        self.adapter.read_stderr(self, line);
        self.errors.push(line);
    }

    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// Once it has given its result: how long it may stay up in silence.
    pub fn grace(&self) -> Option<Duration> {
        if self.concluded {
            return Some(Duration::from_secs(5));
        }
        // Only the exit status can confirm a plain marker, so that is waited for longer.
        (!self.adapter.has_terminal_event() && self.message.has_marker()).then_some(Duration::from_secs(10))
    }

    pub fn finish(mut self, result: &mut RunResult) {
        let (output, errors) = (self.message.text(), self.errors.text());
        let failed = !result.exited_cleanly();
        let unknown_session =
            regex!(r"(?i)no (rollout|conversation|session) found|(session|thread|conversation)\b.{0,60}not found");
        let said = format!("{errors}\n{}", self.fault.as_ref().map_or(&output, |fault| &fault.detail));
        self.fault = self.adapter.fault_in_text(&output, &errors, failed).or(self.fault.take());
        let is_reported = self.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::SessionUnknown);
        if is_reported
            || self.resumed.is_some() && failed && self.usage.output_tokens == 0 && unknown_session.is_match(&said)
        {
            self.session = None;
            self.fault = Some(fault(FaultKind::SessionUnknown, &said));
        } else if self.adapter.has_terminal_event() && !self.concluded {
            self.fault = Some(fault(FaultKind::Other, &format!("its output ended without a result. {errors}")));
        }
        result.output = output;
        result.diagnostics = text::clip(&errors, 4000);
        result.session = self.session;
        result.usage = self.usage;
        result.fault = self.fault;
        result.denied = self.denied;
    }

    /// Keeps the id if it is plain, since it ends up in arguments and paths.
    pub(super) fn note_session(&mut self, id: Option<&str>) {
        if let Some(id) = id.filter(|id| regex!(r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$").is_match(id)) {
            self.session = Some(id.to_owned());
        }
    }

    /// What earlier runs of this session used.
    pub(super) fn used_before(&self) -> Usage {
        self.resumed
            .as_ref()
            .filter(|earlier| self.session() == Some(&earlier.id))
            .map(|earlier| earlier.used)
            .unwrap_or_default()
    }
}
