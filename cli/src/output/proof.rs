//! What a verified file proves, as text.

use bid_core::audit::{DisclosedStep, Proven, ProvenState, Summary};
use bid_core::grant::Chain;
use bid_core::shared::in_words;
use bid_core::text::one_line;

pub fn describe(proven: &Proven) -> String {
    match proven {
        Proven::Evidence { entries, summary, .. } => task(&format!("all {entries} entries"), summary),
        Proven::Grant { chain } => grant("a grant. Whether it has since been revoked is not shown", chain),
        Proven::Checkpoint { size, checkpoints: 1 } => format!("Verified: a checkpoint of {size} entries."),
        Proven::Checkpoint { size, checkpoints } => format!(
            "Verified: the signatures of {checkpoints} checkpoints, of up to {size} entries. Only `audit consistency` can show whether they are of one journal."
        ),
        Proven::Inclusion { size, index, entry } => format!("Verified: this is leaf {index} of {size}.\n{entry}"),
        Proven::Consistency { size, old_size, checkpoints: 1 } => {
            format!("Verified: the journal grew from {old_size} entries to {size}, and none was changed.")
        }
        Proven::Consistency { size, checkpoints, .. } => {
            format!("Verified: the journal of {size} entries has only grown since each of {checkpoints} checkpoints.")
        }
        Proven::Disclosure { step, .. } => disclosure(step),
        Proven::Dossier { size, summary, states, grant: chain } => {
            let current = format!("this grant was current at the checkpoint of {size} entries");
            let parts = summary.iter().map(|summary| task("all entries", summary)).chain(states.iter().map(state));
            Vec::from_iter(parts.chain(chain.iter().map(|chain| grant(&current, chain)))).join("\n")
        }
    }
}

fn grant(lead: &str, chain: &Chain) -> String {
    chain.links().iter().fold(format!("Verified: {lead}."), |all, link| format!("{all}\n  {link}"))
}

fn state(ProvenState { name, registry, events, values }: &ProvenState) -> String {
    format!(
        "Verified: all {events} events of the state {name}, which converges.\n  registry  {registry}\n  values    {}",
        in_words(values)
    )
}

fn disclosure(DisclosedStep { task, step, work, verdict, by, output, undone, approved }: &DisclosedStep) -> String {
    let mut lines = vec![format!("Verified: the step {step} of {task}."), format!("  did       {work}")];
    lines.extend((!approved.is_empty()).then(|| format!("  approved  by {}", approved.join(" and "))));
    lines.push(match verdict.zip(*by) {
        Some((verdict, by)) => {
            format!("  outcome   {verdict}, on the word of the {by}{}", if *undone { ", and then undone" } else { "" })
        }
        None => "  outcome   open".into(),
    });
    lines.extend(
        output
            .iter()
            .filter(|output| !output.is_empty())
            .map(|output| format!("  output    {}", one_line(output, 300))),
    );
    lines.join("\n")
}

fn task(extent: &str, summary: &Summary) -> String {
    let mut lines = vec![
        format!("Verified: {extent} of {}, which is {}.", summary.task, summary.state),
        format!("  request   {}", one_line(&summary.request, 100)),
        format!("  done by   {} in {}", summary.executors.join(", "), summary.dir.display()),
    ];
    lines.extend(summary.principal.iter().map(|principal| format!("  for       {principal}")));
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
            effect.vote.as_ref().map(|count| format!("counted again: {count}")),
        ];
        lines.push(format!("  step      {}: {}", effect.step, Vec::from_iter(facts.into_iter().flatten()).join(", ")));
    }
    lines.join("\n")
}
