use bid_core::api::StoreView;
use bid_core::enrolment::Enrolment;
use bid_core::{Error, Result};
use bid_runner::store;

use crate::args::StoreCommand;
use crate::client::Client;
use crate::output::Output;

pub async fn run(client: &Client, command: StoreCommand, output: Output) -> Result<()> {
    let (home, was_alone) = (client.home.clone(), Enrolment::of(&client.home)?.is_none());
    let work = move || match command {
        StoreCommand::Init => store::init(&home),
        StoreCommand::Import => store::import(&home),
    };
    let view = tokio::task::spawn_blocking(work).await.map_err(Error::internal)??;
    // One that is running has an empty journal of its own. The next joins the store.
    if was_alone {
        super::runner::halt(client, false).await?;
    }
    output.show(&view, describe)
}

fn describe(StoreView { database, created, entries, runner, key_file, .. }: &StoreView) -> String {
    let done = match (created, entries) {
        (true, 0) => format!("Made a store in {database}."),
        (true, _) => {
            format!("Imported {entries} entries into {database}. The old journal is kept as journal.imported.db.")
        }
        (false, _) => format!("{database} has a store already, with {entries} entries."),
    };
    let key = match key_file {
        Some(file) => format!("To sign proofs and grants, each needs a copy of {}.", file.display()),
        None => "To sign proofs and grants here, copy audit.key from the home that made the store.".into(),
    };
    format!(
        "{done}\nThis is the Runner {runner}. On each machine, set store.url_file and run `bidctl runner start`.\n{key}\n\
         Whoever can write to that database can run commands on every Runner."
    )
}
