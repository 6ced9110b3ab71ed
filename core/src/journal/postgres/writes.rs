//! The journal's writes, as the JSON that `write_all` in `functions.sql` takes.

use serde_json::{Value, json};

use super::{Epoch, Postgres};
use crate::journal::entry::Row;
use crate::journal::summaries::checksum;
use crate::journal::{Details, Listing, Summary, folder_key};
use crate::usage::Usage;
use crate::{Digest, Result, TaskId};

impl Postgres {
    pub(super) fn commit(&self, write: &Value) -> Result<Option<String>> {
        self.member()?.writer.commit(write.to_string())
    }

    pub(in crate::journal) fn append(
        &self,
        task: TaskId,
        rows: &[Row],
        listing: &Listing,
        epoch: Option<Epoch>,
    ) -> Result<()> {
        let charges = listing.charges.iter();
        let charges =
            charges.map(|(link, spent)| json!({"link": link, "tokens": spent.tokens, "cost_usd": spent.cost_usd}));
        let write = json!({
            "write": "append",
            "task": task,
            "code": task.code.to_string(),
            "iteration": task.iteration,
            "epoch": epoch,
            "entries": Vec::from_iter(rows.iter().map(entry)),
            "state": listing.state,
            "unsettled": listing.unsettled,
            "key": listing.key,
            "workspace": listing.workspace.as_deref().map(folder_key).map(Digest),
            "parent": listing.parent,
            "charges": Vec::from_iter(charges),
            "summary": listing.summary.as_ref().map(summary),
            "details": listing.details.as_ref().map(details),
            "needs": listing.routing.needs,
            "is_urgent": listing.routing.is_urgent,
            "goes_home": listing.routing.goes_home,
            "holds_folder": listing.routing.holds_folder,
        });
        self.commit(&write).map(drop)
    }

    pub(in crate::journal) fn append_to_state(
        &self,
        name: &str,
        subject: &str,
        row: &Row,
        key: Option<Digest>,
    ) -> Result<()> {
        let write =
            json!({"write": "append_to_state", "name": name, "subject": subject, "entry": entry(row), "key": key});
        self.commit(&write).map(drop)
    }

    pub(in crate::journal) fn delete(&self, tombstones: &[(TaskId, Row)]) -> Result<()> {
        let tasks = tombstones.iter().map(|(task, row)| json!({"task": task, "entry": entry(row)}));
        self.commit(&json!({"write": "delete", "tasks": Vec::from_iter(tasks)})).map(drop)
    }

    pub(in crate::journal) fn swap_trigger(&self, name: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> Result<()> {
        let (old, new) = (old.map(hex::encode), new.map(hex::encode));
        self.commit(&json!({"write": "swap_trigger", "name": name, "old": old, "new": new})).map(drop)
    }

    pub(in crate::journal) fn keep_summaries(&self, summaries: &[(TaskId, Summary)]) -> Result<()> {
        let summaries = Vec::from_iter(summaries.iter().map(|(task, made)| (task, summary(made))));
        self.commit(&json!({"write": "keep_summaries", "summaries": summaries})).map(drop)
    }

    pub(in crate::journal) fn drop_summary(&self, task: TaskId) -> Result<()> {
        self.commit(&json!({"write": "drop_summary", "task": task})).map(drop)
    }

    pub(in crate::journal) fn index(&self, tasks: &[(TaskId, Option<Details>)]) -> Result<()> {
        let tasks = Vec::from_iter(tasks.iter().map(|(task, given)| (task, given.as_ref().map(details))));
        self.commit(&json!({"write": "index", "tasks": tasks})).map(drop)
    }
}

/// PostgreSQL's text cannot hold a NUL. Entries are JSON, which escapes it, so only what is searched by loses it.
pub(super) fn storable(text: &str) -> String {
    text.replace('\0', " ")
}

fn entry(row: &Row) -> Value {
    let content = row.content.as_ref().map(|(_, bytes)| String::from_utf8_lossy(bytes));
    json!({"number": row.number, "body": String::from_utf8_lossy(&row.body), "content": content})
}

fn summary(Summary { revision, build, body }: &Summary) -> Value {
    let (checksum, body) = (Digest(checksum(*build, body)), String::from_utf8_lossy(body));
    json!({"revision": revision, "build": build, "checksum": checksum, "body": body})
}

fn details(details: &Details) -> Value {
    let part = |(executor, usage): &(String, Usage)| {
        json!({
            "executor": storable(executor),
            "input_tokens": usage.input_tokens,
            "cached_tokens": usage.cached_tokens,
            "output_tokens": usage.output_tokens,
            "cost_usd": usage.cost_usd,
        })
    };
    json!({
        "project": details.project,
        "executor": storable(&details.executor),
        "created": details.created.as_millisecond(),
        "cost_usd": details.cost_usd(),
        "unapplied": details.unapplied,
        "spending": Vec::from_iter(details.spent().map(part)),
        "request": details.request.as_deref().map(storable),
    })
}
