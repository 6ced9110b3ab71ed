//! `setup`, `uninstall` and `completions`.

use std::io::IsTerminal;

use bid_core::{Code, Error, IoContext, Result};
use bid_installer::setup::{self, Machine, Plan};
use bid_installer::uninstall::{self, Data};
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::runner;
use crate::args::{Cli, Consent, Uninstall};
use crate::client::Client;
use crate::daemon;
use crate::output::{self, Output};

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bidctl", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn confirm(question: &str, output: Output) -> Result<bool> {
    if output.json || !std::io::stdin().is_terminal() {
        let hint = "Add --yes to go ahead, or --dry-run to see what would change.";
        return Err(Error::new(Code::ApprovalRequired, "there is no terminal to ask in", hint));
    }
    console::Term::stderr().write_str(&format!("{question} [y/N] ")).ok();
    let answer = std::io::stdin().lines().next().transpose().at("read", "standard input")?;
    Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}

/// Shows the changes, and says whether to make them.
fn agree(changes: &[String], notes: &[String], consent: &Consent, output: Output) -> Result<bool> {
    if !output.json {
        notes.iter().try_for_each(|note| output::print(&format!("{note}\n")))?;
        changes.iter().try_for_each(|change| output::print(&format!("  {change}\n")))?;
    }
    Ok(!consent.dry_run && (consent.yes || changes.is_empty() || confirm("Make these changes?", output)?))
}

fn conclude(changes: &[String], notes: &[String], applied: bool, done: &str, output: Output) -> Result<()> {
    output.show(&json!({"changes": changes, "notes": notes, "applied": applied}), |_| {
        match (changes.is_empty(), applied) {
            (true, _) => "There is nothing to change.",
            (false, true) => done,
            (false, false) => "Nothing was changed.",
        }
        .into()
    })
}

pub async fn setup(client: &Client, consent: &Consent, service: bool, output: Output) -> Result<()> {
    let shell = Shell::from_env().unwrap_or(Shell::Bash);
    let wishes = setup::Wishes { service, shell: shell.to_string(), completions: completions(shell) };
    let plan = Plan::for_setup(&Machine::find(client.home.clone())?, &wishes).await?;
    let applied = agree(&plan.changes(), &plan.notes, consent, output)?;
    if applied {
        plan.carry_out()?;
    }
    conclude(
        &plan.changes(),
        &plan.notes,
        applied,
        "Done. Restart your agent, and try: /bid ask Codex to write the release notes",
        output,
    )
}

pub async fn uninstall(client: &Client, flags: &Uninstall, output: Output) -> Result<()> {
    let (home, consent) = (&client.home, &flags.consent);
    let mut plan = Plan::for_uninstall(&Machine::find(home.clone())?)?;
    if home.enrolment().exists() {
        plan.notes.push(
            "This home shares a store. The journal stays in its database, and audit.key goes with the records here. \
             To keep other machines' tasks from being closed, run `bidctl runner drain` first and let them finish."
                .into(),
        );
    }
    let leaves_runner = std::env::var("BID_UNINSTALL_SKIP_RUNNER")
        .or(std::env::var("AGENTBC_UNINSTALL_SKIP_RUNNER"))
        .is_ok_and(|value| value == "1");
    let mut doomed = Vec::new();
    for (data, named) in [
        (Data::Records, flags.remove_records),
        (Data::Artifacts, flags.remove_artifacts),
        (Data::Models, flags.remove_models),
    ] {
        let asks = !consent.yes && !consent.dry_run;
        if data.is_in(home) && (named || asks && confirm(&format!("Also {}?", data.removal()), output)?) {
            doomed.push(data);
        }
    }
    if leaves_runner && daemon::is_running(home) && !doomed.is_empty() {
        let hint = "Unset BID_UNINSTALL_SKIP_RUNNER, or keep the data.";
        return Err(Error::new(Code::WrongState, "the Runner is using that data, and is not to be stopped", hint));
    }
    // Runs outlive their Runner, and must not be left working for records that are gone.
    let stops = !leaves_runner && (daemon::is_running(home) || !doomed.is_empty() && home.has_tasks());
    let stopping = stops.then(|| "stop the Runner, and close running and queued tasks".to_owned());
    let changes: Vec<_> =
        stopping.into_iter().chain(plan.changes()).chain(doomed.iter().map(|data| data.removal().into())).collect();
    let applied = agree(&changes, &plan.notes, consent, output)?;
    if applied {
        if stops {
            // A journal that no Runner can open must still be removable.
            runner::halt(client, true)
                .await
                .or_else(|error| if daemon::is_running(home) { Err(error) } else { Ok(()) })?;
        }
        plan.carry_out()?;
        uninstall::remove(home, &doomed)?;
    }
    conclude(&changes, &plan.notes, applied, "Done. The bidctl program itself is yours to remove.", output)
}
