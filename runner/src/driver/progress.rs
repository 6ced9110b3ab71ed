//! Following a run that is under way: what it is doing, and its requests to use a tool.

use bid_core::run::{Progress, Run};
use bid_core::usage::Usage;
use jiff::Timestamp;

use super::{Driver, Halt, sleep_until};
use crate::blocking;
use crate::supervisor::Lease;

impl Driver {
    /// Never returns, unless the journal refuses an entry.
    pub(super) async fn follow(&self, run: &Run, lease: &Lease) -> Halt {
        let is_plain = |role| self.executor(role).agent().is_none_or(|agent| !agent.kind.reports_progress());
        let Some(launch) = run.program.agent().filter(|launch| !is_plain(launch.role)) else {
            return std::future::pending().await;
        };
        let (mut bell, mut changes) = (blocking(|| lease.progress_bell()), self.handle.changes());
        loop {
            let mut progress = blocking(|| lease.progress());
            if progress.usage == Usage::default() {
                progress.usage = self.session_usage(launch, progress.session.as_deref()).await.unwrap_or_default();
            }
            progress.usage = self.executor(launch.role).priced(progress.usage);
            if let Err(halt) = self.relay_request(&progress).await {
                return halt;
            }
            if self.handle.set_progress(progress) {
                self.runner.note_change();
            }
            changes.mark_unchanged();
            let request = self.handle.read(|task| task.tool_request.clone());
            // The answer may have come just now.
            if let Some(request) = &request {
                request
                    .is_approved
                    .iter()
                    .for_each(|is_approved| blocking(|| lease.answer(request.number, *is_approved)));
            }
            let open = request.filter(|request| request.is_approved.is_none());
            tokio::select! {
                () = bell.rung() => {}
                _ = changes.changed() => {}
                () = sleep_until(open.and_then(|open| open.question.expires_at).unwrap_or(Timestamp::MAX)) => {
                    if let Err(halt) = self.record_with_retry(|task, _| Ok(task.deny_tool())).await {
                        return halt;
                    }
                }
            }
        }
    }

    async fn relay_request(&self, progress: &Progress) -> Result<(), Halt> {
        let Some((number, text)) = &progress.request else { return Ok(()) };
        self.record_with_retry(|task, now| Ok(task.ask_for_tool(*number, text, now))).await
    }
}
