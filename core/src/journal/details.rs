//! What tasks can be filtered, searched and totalled by. Like summaries, it is made from their entries.

use jiff::Timestamp;
use rusqlite::types::ToSql;
use rusqlite::{Connection, params};

use super::{DELETED, Journal};
use crate::usage::Usage;
use crate::{Code, Error, Result, TaskId};

/// Tasks from before this table are `unindexed` until they are first searched for.
pub(super) const MIGRATION: &str = "
    CREATE TABLE details (
        position INTEGER PRIMARY KEY, project TEXT NOT NULL, executor TEXT NOT NULL, created INTEGER NOT NULL,
        cost_usd REAL NOT NULL, unapplied INTEGER NOT NULL);
    CREATE INDEX details_by_project ON details (project);
    CREATE INDEX details_by_executor ON details (executor);
    CREATE INDEX details_by_time ON details (created);
    CREATE INDEX details_by_cost ON details (cost_usd) WHERE cost_usd > 0;
    CREATE INDEX unapplied_details ON details (position) WHERE unapplied;
    CREATE TABLE spending (
        position INTEGER NOT NULL, executor TEXT NOT NULL, input_tokens REAL NOT NULL, cached_tokens REAL NOT NULL,
        output_tokens REAL NOT NULL, cost_usd REAL);
    CREATE INDEX spending_by_task ON spending (position);
    CREATE VIRTUAL TABLE requests USING fts5 (request, tokenize = trigram, columnsize = 0);
    INSERT INTO requests (requests, rank) VALUES ('secure-delete', 1);
    CREATE TABLE unindexed (position INTEGER PRIMARY KEY);
    INSERT INTO unindexed SELECT position FROM tasks WHERE state != 'deleted';
";

const POSITION: &str = "(SELECT position FROM tasks WHERE code = ?1 AND iteration = ?2)";
/// Times rise with positions, so a time becomes a bound on those.
const FIRST_SINCE: &str = "(SELECT position FROM details WHERE created >= ? ORDER BY created LIMIT 1)";
const SHORTEST_TERM: usize = 3;

pub struct Details {
    pub project: String,
    pub executor: String,
    pub created: Timestamp,
    pub unapplied: bool,
    pub spending: Vec<(String, Usage)>,
    /// Given only the first time.
    pub request: Option<String>,
}

#[derive(Default, PartialEq)]
pub struct Filter {
    pub project: Option<String>,
    pub executor: Option<String>,
    pub since: Option<Timestamp>,
    pub unapplied: bool,
    pub min_cost: Option<f64>,
    /// Words that the request must all hold.
    pub search: Option<String>,
}

/// How many of a project's tasks are in one state.
#[derive(serde::Serialize)]
pub struct Count {
    pub project: String,
    pub state: String,
    pub tasks: u32,
    pub unapplied: u32,
}

/// What the tasks of one project spent through one executor. A deleted task's project is empty.
pub struct Spending {
    pub project: String,
    pub executor: String,
    pub tasks: u32,
    pub usage: Usage,
}

pub(super) fn store(db: &Connection, task: TaskId, details: &Details) -> rusqlite::Result<()> {
    let position: i64 = db.prepare_cached(&format!("SELECT {POSITION}"))?.query_row(key(task), |row| row.get(0))?;
    let Details { project, executor, created, unapplied, spending, request } = details;
    let cost: f64 = spending.iter().filter_map(|(_, usage)| usage.cost_usd).sum();
    db.prepare_cached(
        "INSERT INTO details VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
         SET executor = ?3, cost_usd = ?5, unapplied = ?6 WHERE (executor, cost_usd, unapplied) != (?3, ?5, ?6)",
    )?
    .execute(params![position, project, executor, created.as_millisecond(), cost, unapplied])?;
    db.prepare_cached("DELETE FROM spending WHERE position = ?")?.execute([position])?;
    for (executor, usage) in spending.iter().filter(|(_, usage)| *usage != Usage::default()) {
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens].map(|it| it as f64);
        db.prepare_cached("INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?)")?.execute(params![
            position,
            executor,
            input,
            cached,
            output,
            usage.cost_usd
        ])?;
    }
    if let Some(request) = request {
        db.prepare_cached("INSERT INTO requests (rowid, request) VALUES (?, ?)")?
            .execute(params![position, request])?;
    }
    Ok(())
}

/// Drops what the user wrote. What the task spent stays in the totals.
pub(super) fn forget(db: &Connection, task: TaskId) -> rusqlite::Result<()> {
    db.execute(&format!("DELETE FROM requests WHERE rowid = {POSITION}"), key(task))?;
    db.execute(&format!("DELETE FROM unindexed WHERE position = {POSITION}"), key(task))?;
    db.execute(&format!("UPDATE details SET project = '', unapplied = 0 WHERE position = {POSITION}"), key(task))
        .map(drop)
}

fn key(task: TaskId) -> (String, u32) {
    (task.code.to_string(), task.iteration)
}

impl Journal {
    /// Like [`list`](Self::list), with only the tasks that pass `filter`.
    pub fn find(
        &self,
        state: Option<&str>,
        before: Option<TaskId>,
        limit: u32,
        filter: &Filter,
    ) -> Result<Vec<TaskId>> {
        let (code, iteration) = before.map(key).unzip();
        let (terms, since) =
            (filter.search.as_deref().map(terms).transpose()?, filter.since.map(|it| it.as_millisecond()));
        let min_cost = filter.min_cost.filter(|cost| *cost > 0.0);
        let (source, position) = match terms {
            Some(_) => ("requests CROSS JOIN details ON details.position = requests.rowid", "requests.rowid"),
            None => ("details", "details.position"),
        };
        let mut sql = format!(
            "SELECT code, iteration FROM {source} CROSS JOIN tasks ON tasks.position = details.position
             WHERE {position} < coalesce({POSITION}, 1 << 62) AND state != '{DELETED}'"
        );
        let mut values: Vec<&dyn ToSql> = vec![&code, &iteration];
        let conditions: [(bool, &str, &dyn ToSql); 6] = [
            (state.is_some(), "state = ?", &state),
            (terms.is_some(), "requests MATCH ?", &terms),
            (filter.project.is_some(), "project = ?", &filter.project),
            (filter.executor.is_some(), "executor = ?", &filter.executor),
            (since.is_some(), &format!("{position} >= {FIRST_SINCE}"), &since),
            (
                min_cost.is_some(),
                "details.position IN (SELECT position FROM details WHERE cost_usd > 0 AND cost_usd >= ?)",
                &min_cost,
            ),
        ];
        for (_, condition, value) in conditions.iter().filter(|(applies, ..)| *applies) {
            sql += &format!(" AND {condition}");
            values.push(value);
        }
        if filter.unapplied {
            sql += " AND unapplied";
        }
        self.ids(&format!("{sql} ORDER BY {position} DESC LIMIT {limit}"), &values[..])
    }

    /// Counts all tasks, or those whose request holds these words.
    pub fn count(&self, search: Option<&str>) -> Result<Vec<Count>> {
        let terms = search.map(terms).transpose()?;
        let matching =
            if terms.is_some() { "AND position IN (SELECT rowid FROM requests WHERE requests MATCH ?)" } else { "" };
        let sql = format!(
            "SELECT project, state, count(*), sum(unapplied) FROM details JOIN tasks USING (position)
             WHERE state != '{DELETED}' {matching} GROUP BY 1, 2"
        );
        let read = |row: &rusqlite::Row| {
            Ok(Count { project: row.get(0)?, state: row.get(1)?, tasks: row.get(2)?, unapplied: row.get(3)? })
        };
        self.reader.with(|db| db.prepare(&sql)?.query_map(rusqlite::params_from_iter(&terms), read)?.collect())
    }

    /// Of the tasks submitted `since`, or of all.
    pub fn spending(&self, since: Option<Timestamp>) -> Result<Vec<Spending>> {
        let sql = format!(
            "SELECT project, spending.executor, count(DISTINCT position), total(input_tokens), total(cached_tokens),
                    total(output_tokens), sum(spending.cost_usd)
             FROM spending JOIN details USING (position) WHERE position >= {FIRST_SINCE} GROUP BY 1, 2"
        );
        let read = |row: &rusqlite::Row| {
            let count = |column| row.get::<_, f64>(column).map(|count| count as u64);
            let usage = Usage {
                input_tokens: count(3)?,
                cached_tokens: count(4)?,
                output_tokens: count(5)?,
                cost_usd: row.get(6)?,
                ..Usage::default()
            };
            Ok(Spending { project: row.get(0)?, executor: row.get(1)?, tasks: row.get(2)?, usage })
        };
        let since = since.map_or(i64::MIN, |time| time.as_millisecond());
        self.reader.with(|db| db.prepare(&sql)?.query_map([since], read)?.collect())
    }

    pub fn unindexed(&self, limit: u32) -> Result<Vec<TaskId>> {
        self.ids("SELECT code, iteration FROM unindexed JOIN tasks USING (position) LIMIT ?", [limit])
    }

    /// Stores the details of tasks that had none. A damaged task has none to give.
    pub fn index(&self, tasks: Vec<(TaskId, Option<Details>)>) -> Result<()> {
        self.writer.commit(move |change| {
            for (task, details) in &tasks {
                if change.execute(&format!("DELETE FROM unindexed WHERE position = {POSITION}"), key(*task))? > 0 {
                    details.iter().try_for_each(|details| store(change, *task, details))?;
                }
            }
            Ok(())
        })
    }
}

/// A query for the index in which every word is plain text. It finds nothing shorter than three characters.
fn terms(search: &str) -> Result<String> {
    let quoted = |term: &str| format!("\"{}\"", term.replace('"', "\"\""));
    let is_long = |term: &&str| term.chars().count() >= SHORTEST_TERM;
    let mut terms = Vec::from_iter(search.split_whitespace().filter(is_long).map(quoted));
    if terms.is_empty() {
        terms.extend([search].into_iter().filter(is_long).map(quoted));
    }
    match terms.is_empty() || search.contains('\0') {
        true => Err(Error::new(
            Code::InvalidRequest,
            format!("cannot search for {search:?}"),
            "Give three characters or more.",
        )),
        false => Ok(terms.join(" ")),
    }
}
