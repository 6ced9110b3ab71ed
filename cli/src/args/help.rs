//! The list of commands in `bidctl --help`, in groups, with those for every day first.

use clap::{Command, CommandFactory};

use super::Cli;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Every day", &["run", "list", "status", "logs", "view", "task", "usage"]),
    ("Setting up", &["setup", "doctor", "config", "model", "runner", "store", "record", "completions", "uninstall"]),
    ("Long plans", &["init", "resume", "vc"]),
    ("Automation", &["flow", "trigger", "signal", "state", "effect", "mcp", "demo"]),
    ("Control and proof", &["approve", "grant", "audit"]),
];

/// It is built only when help is asked for, since that takes longer than a short command does.
pub fn grouped() -> Command {
    let (command, mut list) = (Cli::command(), String::new());
    let heading = *command.get_styles().get_header();
    for (title, names) in GROUPS {
        list += &format!("{heading}{title}:{heading:#}\n");
        for name in names {
            let about = command.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
            list += &format!("  {name:<12} {}\n", about.unwrap_or_default());
        }
        list += "\n";
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{heading}Options:{heading:#}\n{{options}}\n\n\
         `bidctl COMMAND --help` says more about each."
    ))
}

#[test]
fn every_command_is_in_one_group() {
    let (command, mut listed) = (Cli::command(), GROUPS.map(|(_, names)| names).concat());
    let mut all = Vec::from_iter(command.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name));
    all.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, all);
}
