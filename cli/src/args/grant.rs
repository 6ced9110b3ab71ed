//! Grants.

use std::num::NonZeroU32;
use std::path::PathBuf;

use bid_core::config::Permission;
use bid_core::flow::Span;
use clap::{Args, Subcommand};
use jiff::Timestamp;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Issue {
    #[command(subcommand)]
    pub command: Option<GrantCommand>,
    /// Who it is for, as reports and evidence will say
    #[arg(long = "for", value_name = "NAME", default_value = "its bearer")]
    pub holder: String,
    /// Narrow this grant. What is not given is inherited [default: inside a task, that task's]
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Work only in this folder. Repeatable [default: any]
    #[arg(long = "folder", value_name = "PATH")]
    pub folders: Vec<PathBuf>,
    /// Use only this executor. Repeatable [default: any]
    #[arg(long = "executor", value_name = "NAME")]
    pub executors: Vec<String>,
    /// The most that an agent may do: safe, inherit or full [default: safe]
    #[arg(long, value_name = "MODE", value_parser = super::submit::permission)]
    pub permission: Option<Permission>,
    /// Allow any effect or step of this name, or the event STATE.EVENT. Repeatable [default: none]
    #[arg(long = "effect", value_name = "NAME")]
    pub effect_names: Vec<String>,
    /// Allow the effects or steps of exactly this file. Repeatable
    #[arg(long = "effects", value_name = "FILE")]
    pub effect_files: Vec<PathBuf>,
    /// Tokens in and out, for all its tasks together
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub tokens: Option<u64>,
    /// US dollars, for all its tasks together
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub cost: Option<f64>,
    /// Levels of tasks that its task may dispatch [default: the setting max_depth]
    #[arg(long)]
    pub depth: Option<u32>,
    /// After a time such as 8h, or at one such as 2027-01-31T09:00:00Z [default: never]
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    pub expires: Option<Timestamp>,
    /// Sign it with your own key too: its file, or the name that `approve keygen` was given
    #[arg(long, value_name = "ISSUER")]
    pub key: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum GrantCommand {
    /// Say what a grant allows and how much of its budget is spent, or how a ladder stands
    Show {
        #[arg(value_name = "FILE|LADDER")]
        file: PathBuf,
    },
    /// Withdraw a grant and all that were made from it. Their tasks start nothing more
    Revoke {
        #[arg(value_name = "FILE|LADDER")]
        file: PathBuf,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Make a ladder of ever wider grants, which tasks climb with confirmed work
    Ladder {
        name: String,
        /// The grant that every rung fits inside, and whose budget they share
        #[arg(long, value_name = "FILE")]
        from: PathBuf,
        /// A grant whose limits are a rung's. Repeat it, the narrowest first
        #[arg(long = "rung", value_name = "FILE", required = true)]
        rungs: Vec<PathBuf>,
        /// Clean tasks in a row that earn the next rung
        #[arg(long, value_name = "N", default_value = "5")]
        promote_after: NonZeroU32,
        /// A check of every task on it, which may then have no others. Repeatable
        #[arg(long = "check", value_name = "CMD")]
        checks: Vec<String>,
    },
    /// Send a ladder back to its first rung. The tasks that are on it start nothing more
    Flag {
        name: String,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
        .ok_or("use a number above zero")
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().or_else(|_| text.parse().map(|span: Span| span.after(Timestamp::now())))
}
