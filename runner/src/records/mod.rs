//! Files for people to read: a brief, a report and a compact record for each iteration, and an index.
//! All are derived from the journal, so failing to write one never fails a task.

mod report;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use bid_core::agent::brief;
use bid_core::task::{Task, TaskView, Work};
use bid_core::{IoContext, Result, TaskCode, TaskId, create_private_dir, remove_tree, text, write_atomically};
use serde_json::json;

pub use report::report;

const RECORD_BYTES: usize = 10_000;
const INDEX_HEADING: &str = "# Tasks\n\n| Task | Submitted | Executor | Request |\n|---|---|---|---|\n";

pub struct Records {
    root: PathBuf,
}

impl Records {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    fn record_folder(&self, id: TaskId) -> PathBuf {
        self.root.join(id.code.to_string()).join(format!("{:03}", id.iteration))
    }

    pub fn report_path(&self, id: TaskId) -> PathBuf {
        self.record_folder(id).join("report.md")
    }

    fn index_path(&self) -> PathBuf {
        self.root.join("index.md")
    }

    pub fn write_brief(&self, task: &Task) {
        let brief = match &task.work {
            Work::Agent { state, .. } => brief(&task.for_agent(state)),
            Work::Loop(_) | Work::Flow(_) | Work::Contest(_) | Work::Conversation(_) => task.spec.request(),
        };
        let text = format!("# Task {}\n\n{}\n\n{}", task.id, text::fenced(&brief), report::traceability(task));
        let (id, index) = (task.id, self.index_path());
        let link = format!("{}/{:03}/report.md", id.code, id.iteration);
        let row = format!(
            "| [{id}]({link}) | {:.0} | {} | {} |\n",
            task.created,
            report::inline(&task.executor_name()),
            report::inline(&task.spec.headline())
        );
        let append = || {
            let mut file = fs::File::options().create(true).append(true).open(&index)?;
            file.lock()?;
            let heading = if file.metadata()?.len() == 0 { INDEX_HEADING } else { "" };
            file.write_all(text::harmless(&format!("{heading}{row}")).as_bytes())
        };
        warn_on_failure(self.write_page(id, "brief.md", &text).and_then(|()| append().at("write", &index)));
    }

    pub fn write_report(&self, task: &Task, view: &TaskView) {
        warn_on_failure(
            self.write_page(task.id, "report.md", &report(task, view))
                .and_then(|()| self.write_file(task.id, "record.json", &compact(view))),
        );
    }

    pub fn write_search(&self, id: TaskId, item: i64, number: u32, results: &str) {
        warn_on_failure(self.write_page(id, &format!("T{item}/search-{number}.md"), &text::fenced(results)));
    }

    /// Writes a file that may be shown in a terminal, so with its control characters spelled out.
    fn write_page(&self, id: TaskId, name: &str, text: &str) -> Result<()> {
        self.write_file(id, name, &text::harmless(text))
    }

    fn write_file(&self, id: TaskId, name: &str, text: &str) -> Result<()> {
        let path = self.record_folder(id).join(name);
        path.parent().map_or(Ok(()), create_private_dir)?;
        fs::write(&path, text).at("write", &path)
    }

    pub fn remove(&self, code: TaskCode) -> Result<()> {
        remove_tree(&self.root.join(code.to_string()))?;
        let Ok(index) = fs::read_to_string(self.index_path()) else { return Ok(()) };
        let kept: String = index.split_inclusive('\n').filter(|row| !row.starts_with(&format!("| [{code}-"))).collect();
        write_atomically(&self.index_path(), kept.as_bytes())
    }
}

fn warn_on_failure(result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!(%error, "could not write a task's records");
    }
}

/// The essentials, shortened until they fit.
fn compact(view: &TaskView) -> String {
    let within = |room: usize| {
        let cut = |text: &str| text::clip(text, room * 20);
        let files: Vec<_> = view.files.iter().take(room).map(|file| cut(&file.path)).collect();
        json!({
            "id": view.id, "state": view.state, "reason": view.reason, "completion": view.completion,
            "confirmed": view.confirmed,
            "title": view.title, "executor": cut(&view.executor), "dir": cut(&view.dir.to_string_lossy()),
            "summary": view.summary.as_deref().map(cut), "previous": view.previous, "steps": view.steps.len(),
            "files_changed": view.files_changed, "files": files, "usage": view.usage, "seconds": view.seconds,
            "created_at": view.created_at, "updated_at": view.updated_at,
        })
        .to_string()
    };
    [100, 30, 10].map(within).into_iter().find(|record| record.len() <= RECORD_BYTES).unwrap_or_else(|| within(1))
}
