//! Shared state.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum StateCommand {
    /// Prove that a registry's events give the same result in any order, or exit 1 with a counterexample
    Check {
        /// With several, each file's name without its ending is the state that links know it by
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Check a registry, and make a state from it
    Create { name: String, file: PathBuf },
    /// Apply an event
    Emit {
        name: String,
        event: String,
        /// An event with the same key is applied only once
        #[arg(long)]
        key: Option<String>,
    },
    /// Print a state's values and its recent events, or list the states
    Show { name: Option<String> },
}
