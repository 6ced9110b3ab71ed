use bid_core::api::Note;
use bid_core::audit::{self, Proven, public_key};
use bid_core::text::one_line;
use bid_core::{Result, limits};
use serde_json::json;
use serde_json::value::RawValue;

use crate::args::flow::AuditCommand;
use crate::args::read_file;
use crate::client::{Client, task_route};
use crate::output::{self, Output};

/// `client` is not called for `verify`, which must work where there is no home.
pub async fn run(client: impl FnOnce() -> Result<Client>, command: AuditCommand, output: Output) -> Result<()> {
    let note =
        |note: Note| if output.json { output.show(&note, |_| String::new()) } else { output::verbatim(&note.text) };
    let package = |package: Box<RawValue>| output::verbatim(format!("{package}\n"));
    match command {
        AuditCommand::Key => {
            let key = public_key(&client()?.home)?;
            output.show(&json!({"key": key}), |_| key.to_string())
        }
        AuditCommand::Checkpoint => note(client()?.get("/v1/audit/checkpoint").await?),
        AuditCommand::Evidence { id } => package(client()?.get(&task_route(&id, "/evidence")?).await?),
        AuditCommand::Prove { id, entry } => {
            let query = entry.map(|entry| format!("?entry={entry}")).unwrap_or_default();
            note(client()?.get(&task_route(&id, &format!("/proof{query}"))?).await?)
        }
        AuditCommand::Consistency { checkpoint } => {
            let old = Note { text: read_file(&checkpoint, limits::PROMPT_BYTES)? };
            package(client()?.post("/v1/audit/consistency", &old).await?)
        }
        AuditCommand::Verify { file, key } => {
            let key = read_file(&key, limits::PROMPT_BYTES)?.parse()?;
            output.show(&audit::verify(&read_file(&file, limits::EVIDENCE_BYTES)?, &key)?, describe)
        }
    }
}

fn describe(proven: &Proven) -> String {
    let (entries, summary) = match proven {
        Proven::Evidence { entries, summary, .. } => (entries, summary),
        Proven::Grant { chain } => {
            return chain.links().iter().fold("Verified: a grant.".into(), |all, link| format!("{all}\n  {link}"));
        }
        Proven::Checkpoint { size } => return format!("Verified: a checkpoint of {size} entries."),
        Proven::Inclusion { size, index, entry } => {
            return format!("Verified: this is leaf {index} of {size}.\n{entry}");
        }
        Proven::Consistency { size, old_size } => {
            return format!("Verified: the journal grew from {old_size} entries to {size}, and none was changed.");
        }
    };
    let mut lines = vec![
        format!("Verified: all {entries} entries of {}, which is {}.", summary.task, summary.state),
        format!("  request   {}", one_line(&summary.request, 100)),
        format!("  done by   {} in {}", summary.executors.join(", "), summary.dir.display()),
    ];
    lines.extend(summary.grant.links().iter().map(|link| format!("  grant     {link}")));
    let snapshots = summary.before.zip(summary.after);
    lines.extend(
        snapshots.map(|(before, after)| format!("  snapshots {} before, {} after", before.short(), after.short())),
    );
    for check in &summary.checks {
        lines.push(format!(
            "  check     {}: {}",
            one_line(&check.command, 100),
            if check.passed { "passed" } else { "failed" }
        ));
    }
    for effect in &summary.effects {
        let named =
            |verb: &str, names: &[String]| (!names.is_empty()).then(|| format!("{verb} by {}", names.join(" and ")));
        let facts = [
            Some(effect.verdict.map_or("open".into(), |verdict| verdict.to_string())),
            effect.by.map(|by| format!("on the word of the {by}")),
            named("approved", &effect.approved),
            named("denied", &effect.denied),
            effect.undone.then(|| "undone".into()),
        ];
        lines.push(format!("  step      {}: {}", effect.step, Vec::from_iter(facts.into_iter().flatten()).join(", ")));
    }
    lines.join("\n")
}
