//! The flags that choose tasks, for `list` and `usage`.

use std::path::PathBuf;

use bid_core::api::{ListQuery, UsageQuery};
use bid_core::outcome::State;
use bid_core::{IoContext, Result};
use clap::Args;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

#[derive(Args)]
pub struct Scope {
    /// Only tasks of the project that has this folder
    #[arg(long, alias = "project", value_name = "PATH")]
    dir: Option<PathBuf>,
    /// Only tasks submitted in this long, such as 2h or 7d, or since this day, in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
}

#[derive(Args)]
pub struct List {
    /// Only tasks in this state
    #[arg(long, alias = "status", value_parser = state)]
    state: Option<State>,
    #[command(flatten)]
    scope: Scope,
    /// Only this executor's tasks
    #[arg(long, value_name = "NAME")]
    executor: Option<String>,
    /// Only isolated work that is still to be applied
    #[arg(long)]
    unapplied: bool,
    /// Only tasks that cost at least this much
    #[arg(long, value_name = "USD")]
    min_cost: Option<f64>,
    /// Only tasks whose request has all these words
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// How many to show; 0 shows all
    #[arg(long, default_value_t = 100)]
    limit: u32,
    /// Start below this task, for the next page
    #[arg(long, value_name = "ID")]
    before: Option<String>,
    /// Keep a live table up, with the tasks that need you first
    #[arg(long, conflicts_with = "before")]
    pub watch: bool,
}

impl Scope {
    pub fn query(self) -> Result<UsageQuery> {
        let dir = self.dir.map(|dir| std::path::absolute(&dir).at("resolve", &dir)).transpose()?;
        Ok(UsageQuery { dir, since: self.since })
    }
}

impl List {
    pub fn query(self) -> Result<ListQuery> {
        let Self { state, executor, unapplied, min_cost, search, .. } = self;
        let UsageQuery { dir, since } = self.scope.query()?;
        let (before, limit) = (self.before.map(|id| id.parse()).transpose()?, (self.limit > 0).then_some(self.limit));
        Ok(ListQuery { state, before, limit, dir, executor, since, unapplied, min_cost, search })
    }
}

fn state(text: &str) -> Result<State, &'static str> {
    text.parse().map_err(|_| "use pending, running, input_required, completed, failed, needs_recovery or closed")
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs());
    let day = || text.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::UTC);
    let zoned = || ago().or_else(|_| day()).map(|time| time.timestamp());
    text.parse().or_else(|_| zoned()).map_err(|_| "use a length of time such as 90m or 7d, or a day such as 2026-01-31")
}
