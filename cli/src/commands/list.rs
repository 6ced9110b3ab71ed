//! `list`, `usage` and a bare `status`.

use bid_core::Result;
use bid_core::api::{TaskView, UsageView};

use crate::args::list::{List, Scope};
use crate::client::{Client, with_query};
use crate::output::{self, Output, table};

const RECENT: usize = 10;

pub async fn list(client: &Client, flags: List, output: Output) -> Result<()> {
    if flags.watch {
        return super::watch::watch(client, flags.query()?, output).await;
    }
    let query = flags.query()?;
    let views: Vec<TaskView> = client.get(&with_query("/v1/tasks", &query)?).await?;
    output.show(&views, |views| match views.last() {
        Some(last) if query.limit == Some(views.len() as u32) => {
            format!("{}For older tasks add --before {}", table::tasks(views), last.id)
        }
        _ => table::tasks(views),
    })
}

/// The tasks that need the user or are under way, filled up with the newest of the rest.
pub async fn overview(client: &Client) -> Result<()> {
    let mut views: Vec<TaskView> = client.get("/v1/board").await?;
    views.truncate(views.iter().filter(|view| !view.state.is_final()).count().max(RECENT));
    output::print(&format!("{}\n", table::tasks(&views).trim_end()))
}

pub async fn usage(client: &Client, scope: Scope, output: Output) -> Result<()> {
    output.show::<UsageView>(&client.get(&with_query("/v1/usage", &scope.query()?)?).await?, table::usage)
}
