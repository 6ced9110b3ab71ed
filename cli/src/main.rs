//! `bidctl`: the client, and by hidden subcommands the Runner's supervisor and the sandbox's helper.

mod args;
mod client;
mod commands;
mod daemon;
mod mcp;
mod output;

use std::process::ExitCode;

use bid_core::{Code, Error};
use clap::Parser;

use args::Cli;
use output::Output;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            let text = error.render().to_string();
            let problem = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            return Output { json: true }.fail(&Error::new(Code::Usage, problem, "Add --help to see the usage."));
        }
        Err(error) => args::help::grouped().try_get_matches().err().unwrap_or(error).exit(),
    };
    let output = Output { json: cli.json };
    commands::run(cli.command, output).unwrap_or_else(|error| output.fail(&error))
}
