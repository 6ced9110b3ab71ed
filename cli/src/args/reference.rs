//! Generates docs/cli.md from the help texts, and fails if the page is stale.

use clap::{Arg, Command, CommandFactory};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/cli.md");
const OPENING: &str = "# Command reference

Generated from `bidctl --help` by `BID_WRITE_DOCS=1 cargo test reference`. Every command takes `--json`, and then prints
errors as [JSON](spool.md#errors) too. [Exit codes](tasks.md#states-and-exit-codes) tell a task's outcome.
";

fn name(argument: &Arg) -> String {
    let value =
        if argument.get_action().takes_values() { argument.get_value_names().and_then(<[_]>::first) } else { None };
    let words = argument.get_long().map(|long| format!("--{long}")).into_iter().chain(value.map(ToString::to_string));
    format!("`{}`", Vec::from_iter(words).join(" "))
}

fn row(argument: &Arg) -> Option<String> {
    let default = if argument.get_action().takes_values() { argument.get_default_values().first() } else { None };
    let default = default.map(|value| format!(" [default: {}]", value.display())).unwrap_or_default();
    let help = format!("{}{default}", argument.get_help().map(ToString::to_string).unwrap_or_default());
    (!help.is_empty()).then(|| format!("| {} | {} |\n", name(argument), help.trim()))
}

fn shown(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set() && !argument.is_global_set())
}

/// `usual` are the rows of `run`, which several commands share.
fn describe(command: &Command, usual: &[String], page: &mut String) {
    if !command.is_subcommand_required_set() {
        let operand = |argument: &Arg| {
            let name = argument.get_id().as_str().to_uppercase();
            if argument.is_required_set() { format!(" {name}") } else { format!(" [{name}]") }
        };
        let operands: String = command.get_positionals().map(operand).collect();
        let (path, about) = (command.get_bin_name().unwrap(), command.get_about().unwrap());
        let (shared, own): (Vec<_>, Vec<_>) = shown(command).partition(|argument| {
            path != "bidctl run" && !argument.is_positional() && row(argument).is_some_and(|row| usual.contains(&row))
        });
        *page += &format!("\n### `{path}{operands}`\n\n{about}.");
        if !shared.is_empty() {
            *page += &format!(" As for `run`: {}.", Vec::from_iter(shared.into_iter().map(name)).join(", "));
        }
        let rows: String = own.into_iter().filter_map(row).collect();
        *page += &if rows.is_empty() { "\n".into() } else { format!("\n\n| | |\n|---|---|\n{rows}") };
    }
    command.get_subcommands().filter(|below| !below.is_hide_set()).for_each(|below| describe(below, usual, page));
}

#[test]
fn the_reference_is_current() {
    let mut cli = super::Cli::command().disable_help_subcommand(true).disable_help_flag(true);
    cli.build();
    let (usual, mut page) =
        (Vec::from_iter(shown(cli.find_subcommand("run").unwrap()).filter_map(row)), OPENING.into());
    describe(&cli, &usual, &mut page);
    if std::env::var_os("BID_WRITE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "run `BID_WRITE_DOCS=1 cargo test reference`");
}
