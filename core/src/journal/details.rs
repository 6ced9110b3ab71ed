//! What tasks can be filtered, searched and totalled by. Like summaries, it is made from their entries.

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::parameter::{Parameter, values};
use super::store::{Cells, Store};
use super::{DELETED, END, Journal};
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

impl Details {
    pub(super) fn cost_usd(&self) -> f64 {
        self.spending.iter().filter_map(|(_, usage)| usage.cost_usd).sum()
    }

    /// Its executors that have used anything.
    pub(super) fn spent(&self) -> impl Iterator<Item = &(String, Usage)> {
        self.spending.iter().filter(|(_, usage)| *usage != Usage::default())
    }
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
    let (Details { project, executor, created, unapplied, request, .. }, cost) = (details, details.cost_usd());
    db.prepare_cached(
        "INSERT INTO details VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
         SET executor = ?3, cost_usd = ?5, unapplied = ?6 WHERE (executor, cost_usd, unapplied) != (?3, ?5, ?6)",
    )?
    .execute(params![position, project, executor, created.as_millisecond(), cost, unapplied])?;
    db.prepare_cached("DELETE FROM spending WHERE position = ?")?.execute([position])?;
    for (executor, usage) in details.spent() {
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
        let (terms, since) = (
            filter.search.as_deref().map(|words| self.terms(words)).transpose()?,
            filter.since.map(|it| it.as_millisecond()),
        );
        let min_cost = filter.min_cost.filter(|cost| *cost > 0.0);
        let (join, searched) = (self.store.dialect("CROSS JOIN", "JOIN"), self.searched());
        let (source, position) = match terms {
            Some(_) => (format!("requests {join} details ON details.position = {searched}"), searched),
            None => ("details".into(), "details.position"),
        };
        let mut sql = format!(
            "SELECT code, iteration FROM {source} {join} tasks ON tasks.position = details.position
             WHERE {position} < coalesce({POSITION}, {END}) AND state != '{DELETED}'"
        );
        let mut values: Vec<&dyn Parameter> = vec![&code, &iteration];
        let conditions: [(bool, &str, &dyn Parameter); 6] = [
            (state.is_some(), "state = ?", &state),
            (terms.is_some(), self.has_terms(), &terms),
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
        let terms = search.map(|words| self.terms(words)).transpose()?;
        let matching = terms
            .iter()
            .map(|_| format!("AND position IN (SELECT {} FROM requests WHERE {})", self.searched(), self.has_terms()));
        let sql = format!(
            "SELECT project, state, count(*), count(*) FILTER (WHERE unapplied) FROM details JOIN tasks USING (position)
             WHERE state != '{DELETED}' {} GROUP BY 1, 2 ORDER BY 1, 2",
            String::from_iter(matching)
        );
        let read = |row: &Cells| {
            Ok(Count { project: row.get(0)?, state: row.get(1)?, tasks: row.get(2)?, unapplied: row.get(3)? })
        };
        self.store.select(&sql, &Vec::from_iter(terms.iter().map(|terms| terms as &dyn Parameter)), read)
    }

    /// Of the tasks submitted `since`, or of all.
    pub fn spending(&self, since: Option<Timestamp>) -> Result<Vec<Spending>> {
        let sql = format!(
            "SELECT project, spending.executor, count(DISTINCT position), sum(input_tokens), sum(cached_tokens),
                    sum(output_tokens), sum(spending.cost_usd)
             FROM spending JOIN details USING (position) WHERE position >= {FIRST_SINCE} GROUP BY 1, 2"
        );
        let read = |row: &Cells| {
            let count = |column| row.get::<f64>(column).map(|count| count as u64);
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
        self.store.select(&sql, values![since], read)
    }

    pub fn unindexed(&self, limit: u32) -> Result<Vec<TaskId>> {
        self.ids("SELECT code, iteration FROM unindexed JOIN tasks USING (position) LIMIT ?", values![limit])
    }

    /// Stores the details of tasks that had none. A damaged task has none to give.
    pub fn index(&self, tasks: Vec<(TaskId, Option<Details>)>) -> Result<()> {
        let writer = match &self.store {
            Store::Sqlite { writer, .. } => writer,
            Store::Postgres(postgres) => return postgres.index(&tasks),
        };
        writer.commit(move |change| {
            for (task, details) in &tasks {
                if change.execute(&format!("DELETE FROM unindexed WHERE position = {POSITION}"), key(*task))? > 0 {
                    details.iter().try_for_each(|details| store(change, *task, details))?;
                }
            }
            Ok(())
        })
    }

    /// The column of `requests` that holds its task's position.
    fn searched(&self) -> &'static str {
        self.store.dialect("requests.rowid", "requests.position")
    }

    /// The condition that a request holds all of the [`terms`](Self::terms) in a parameter.
    fn has_terms(&self) -> &'static str {
        self.store.dialect(
            "requests MATCH ?",
            "NOT EXISTS (SELECT FROM jsonb_array_elements_text(?::jsonb) WHERE strpos(lower(request), lower(value)) = 0)",
        )
    }

    /// The words of a search, each as plain text. Nothing shorter than three characters is looked for.
    fn terms(&self, search: &str) -> Result<String> {
        let is_long = |term: &&str| term.chars().count() >= SHORTEST_TERM;
        let mut terms = Vec::from_iter(search.split_whitespace().filter(is_long));
        if terms.is_empty() {
            terms.extend([search].into_iter().filter(is_long));
        }
        if terms.is_empty() || search.contains('\0') {
            let message = format!("cannot search for {search:?}");
            return Err(Error::new(Code::InvalidRequest, message, "Give three characters or more."));
        }
        let quoted = |term: &&str| format!("\"{}\"", term.replace('"', "\"\""));
        Ok(match self.store {
            Store::Sqlite { .. } => Vec::from_iter(terms.iter().map(quoted)).join(" "),
            Store::Postgres(_) => serde_json::json!(terms).to_string(),
        })
    }
}
