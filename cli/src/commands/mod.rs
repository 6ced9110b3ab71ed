mod config;
mod follow;
mod runner;
mod task;

use std::process::ExitCode;

use bid_core::api::{Instruction, Removal};
use bid_core::{Error, Home, Result};

use crate::args::{Command, ModelCommand, RecordCommand, RunnerCommand};
use crate::client::Client;
use crate::daemon;
use crate::output::{self, Output};

pub fn run(command: Command, output: Output) -> Result<ExitCode> {
    let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
    let client = || Home::from_env().map(|home| Client { home });
    match command {
        Command::Run(request) => block_on(follow::run(&client()?, *request, output)),
        Command::Task(command) => block_on(task::run(&client()?, *command, output)),
        Command::Runner(RunnerCommand::Serve { detach }) => done(daemon::serve(Home::from_env()?, detach)),
        Command::Runner(RunnerCommand::Start) => done(block_on(runner::start(&client()?, output))),
        Command::Runner(RunnerCommand::Stop { cancel }) => done(block_on(runner::stop(&client()?, cancel, output))),
        Command::Runner(RunnerCommand::Status) => done(block_on(runner::status(&client()?, output))),
        Command::Config { command } => done(config::run(&Home::from_env()?, command, output)),
        Command::Model(ModelCommand::Pull { model, if_needed }) => {
            let local = block_on(bid_installer::pull(&Home::from_env()?, &model, if_needed))?;
            done(output.show(&local, ToString::to_string))
        }
        Command::Record(RecordCommand::Clean { dry_run }) => {
            let removal: Removal =
                block_on(client()?.post("/v1/records/clean", &Instruction { dry_run, ..Instruction::default() }))?;
            done(output.show(&removal, |removal| output::removal(removal, "run logs")))
        }
        Command::Supervise { folder } => done(bid_runner::supervisor::supervise(folder)),
        Command::Confine { words } => {
            output::note(&bid_adapters::sandbox::enter(&words[0], &words[1..]).to_string());
            // As a shell reports a command that it could not run.
            Ok(ExitCode::from(127))
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
    let result = runtime.block_on(work);
    // A read from the terminal may still be waiting.
    runtime.shutdown_background();
    result
}
