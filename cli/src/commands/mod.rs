mod approve;
mod attach;
mod audit;
pub mod changes;
mod config;
mod demo;
mod doctor;
pub mod flow;
mod follow;
mod grant;
mod install;
mod list;
mod logs;
mod probe;
mod replay;
mod runner;
mod several;
pub mod state;
mod store;
mod stream;
mod submit;
mod task;
mod trigger;
mod view;
mod watch;
mod workspace;

use std::process::ExitCode;

use bid_core::api::{DrainRequest, Instruction, Removal, ViewerRequest};
use bid_core::{Error, Home, IoContext, Result};

use crate::args::flow::FlowCommand;
use crate::args::{Command, ModelCommand, RecordCommand, Request, RunnerCommand, TaskCommand};
use crate::client::Client;
use crate::daemon;
use crate::output::{self, Output};

pub fn run(command: Command, output: Output) -> Result<ExitCode> {
    let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
    let client = || Home::from_env().map(|home| Client { home });
    match command {
        Command::Run { prompt: None, batch: None, place, options, .. } => {
            block_on(workspace::resume(&client()?, &place.into_workspace(&options)?, output))
        }
        Command::Run { prompt, batch, stream, place, options } => {
            block_on(submit::run(&client()?, Request { prompt, batch, place, options: *options }, stream, output))
        }
        Command::List(flags) => done(block_on(list::list(&client()?, flags, output))),
        Command::Logs(flags) => done(block_on(logs::run(&client()?, flags, output))),
        Command::Usage(scope) => done(block_on(list::usage(&client()?, scope, output))),
        Command::Init { prompt, place, options } => {
            block_on(workspace::init(&client()?, prompt, &place, *options, output))
        }
        Command::Resume(place) => block_on(workspace::resume(&client()?, &place, output)),
        Command::Status { id: Some(id), .. } => block_on(task::run(&client()?, TaskCommand::Status { id }, output)),
        Command::Status { id: None, place } => done(block_on(workspace::status(&client()?, &place, output))),
        Command::Vc(command) => done(block_on(workspace::vc(&client()?, command, output))),
        Command::Model(ModelCommand::Probe { executor, samples }) => {
            done(block_on(probe::run(&client()?, executor, samples, output)))
        }
        Command::Task(command) => block_on(task::run(&client()?, *command, output)),
        Command::Flow(FlowCommand::Run(request)) => {
            let client = client()?;
            block_on(async { follow::stay_with(&client, flow::submit(&client, request).await?, output).await })
        }
        Command::Flow(FlowCommand::Submit(request)) => {
            done(output.show(&block_on(flow::submit(&client()?, request))?, |view| view.id.to_string()))
        }
        Command::Flow(FlowCommand::Init { file }) => done(flow::init(&file, output)),
        Command::Flow(FlowCommand::Check(check)) => flow::check(&check, output),
        Command::Trigger(command) => done(block_on(trigger::run(&client()?, command, output))),
        Command::Signal(signal) => done(block_on(flow::signal(&client()?, signal, output))),
        Command::Effect(effect) => block_on(flow::effect(&client()?, effect, output)),
        Command::Approve(approve) => done(block_on(approve::run(&client()?, approve, output))),
        Command::Audit(command) => done(block_on(audit::run(client, command, output))),
        Command::Grant(issue) => done(block_on(grant::run(&client()?, *issue, output))),
        Command::State(command) => block_on(state::run(&client()?, command, output)),
        Command::Demo => demo::run(output),
        Command::Runner(RunnerCommand::Serve { detach }) => done(daemon::serve(Home::from_env()?, detach)),
        Command::Runner(RunnerCommand::Start) => done(block_on(runner::start(&client()?, output))),
        Command::Runner(RunnerCommand::Stop { cancel }) => done(block_on(runner::stop(&client()?, cancel, output))),
        Command::Runner(RunnerCommand::Status) => done(block_on(runner::status(&client()?, output))),
        Command::Runner(RunnerCommand::List) => done(block_on(runner::list(&client()?, output))),
        Command::Runner(RunnerCommand::Drain { name, undo }) => {
            done(block_on(runner::drain(&client()?, DrainRequest { name, undo }, output)))
        }
        Command::Store(command) => done(block_on(store::run(&client()?, command, output))),
        Command::Config { command } => done(block_on(config::run(&client()?, command, output))),
        Command::Model(ModelCommand::Pull { model, if_needed }) => {
            let local = block_on(bid_installer::pull(&Home::from_env()?, &model, if_needed))?;
            done(output.show(&local, ToString::to_string))
        }
        Command::Record(RecordCommand::Clean { dry_run }) => {
            let removal: Removal =
                block_on(client()?.post("/v1/records/clean", &Instruction { dry_run, ..Instruction::default() }))?;
            done(output.show(&removal, |removal| output::removal(removal, "run logs and spent copies")))
        }
        Command::View { no_open, read_only, port, stop } => {
            let client = client()?;
            let actor = (!read_only && !stop).then(|| view::actor(&client)).transpose()?;
            done(block_on(view::run(&client, ViewerRequest { port, stop, actor }, !no_open, output)))
        }
        Command::Setup { consent, service } => done(block_on(install::setup(&client()?, &consent, service, output))),
        Command::Uninstall(flags) => done(block_on(install::uninstall(&client()?, &flags, output))),
        Command::Doctor { self_test } => block_on(doctor::run(&client()?, self_test, output)),
        Command::Mcp { effects } => done(block_on(crate::mcp::serve(client()?, effects))),
        Command::Completions { shell } => done(output::verbatim(install::completions(shell))),
        Command::Supervise { folder } => done(bid_runner::supervisor::supervise(folder)),
        Command::Request => {
            let request = serde_json::from_reader(std::io::stdin()).map_err(Error::internal)?;
            block_on(async { Ok(ExitCode::from(bid_adapters::request::send(&request).await as u8)) })
        }
        Command::McpRequest => {
            let request = serde_json::from_reader(std::io::stdin()).map_err(Error::internal)?;
            block_on(async { Ok(ExitCode::from(bid_adapters::mcp::serve(request).await)) })
        }
        Command::Notify => done(Output { json: true }.show(&bid_adapters::desktop::helper::serve(), |_| String::new())),
        Command::Acp { argv } => {
            let turn = serde_json::from_reader(std::io::stdin()).map_err(Error::internal)?;
            done(block_on(async { bid_adapters::acp::converse(turn, &argv).await.at("run", &argv[0]) }))
        }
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
