//! Events in words, for the log and the viewer.

use crate::contest::ContestEvent;
use crate::conversation::ConversationEvent;
use crate::flow::{EffectEvent, OutcomeSource};
use crate::model::{ChatTurn, Reply};
use crate::outcome::Answer;
use crate::run::Program;
use crate::shared::in_words;
use crate::snapshot::{Change, summarize};
use crate::task::{Event, Resumption};
use crate::team::{LoopEvent, Verdict};

/// Whether only a full log shows it.
pub fn is_detail(event: &Event) -> bool {
    use LoopEvent::{Asked, Proposed};
    matches!(event, Event::Started { .. } | Event::SessionsDeleted | Event::Loop(Asked(_) | Proposed { .. }))
}

/// A line about the event and the text that goes with it, or `None` for bookkeeping.
pub fn describe(event: &Event) -> Option<(String, String)> {
    let plain = |title: String| Some((title, String::new()));
    match event {
        Event::Submitted(spec) => Some((format!("submitted for {}", spec.dir.display()), spec.prompt.clone())),
        Event::CallerSandboxed => None,
        Event::Dispatched => plain("dispatched".into()),
        Event::Started { base } => plain(format!("started from snapshot {}", base.short())),
        Event::CloseRequested => plain("close requested".into()),
        Event::Revoked { outcome } => Some(("its grant has ended".into(), outcome.summary.clone())),
        Event::Stopped { outcome, .. } => Some((
            format!("{}{}", outcome.state, outcome.reason.map(|reason| format!(" ({reason})")).unwrap_or_default()),
            outcome.summary.clone(),
        )),
        Event::Resumed(Resumption::Recover) => plain("recovered".into()),
        Event::Resumed(Resumption::Retry) => plain("retried".into()),
        Event::Resumed(Resumption::Reassign(team)) => plain(format!("reassigned to {}", team.members()[0].name)),
        Event::Responded { question, answer: Answer::Text(text) } => {
            Some((format!("{question} answered"), text.clone()))
        }
        Event::Responded { question, answer } => {
            plain(format!("{question} {}", if *answer == Answer::Approved { "approved" } else { "denied" }))
        }
        Event::RunClaimed(run) => plain(match &run.program {
            Program::Agent(launch) => {
                format!("run {}: agent as {}, permission {}", run.number, launch.role, launch.access)
            }
            Program::Check { command } => format!("run {}: check {command}", run.number),
            Program::Baseline { command } => format!("run {}: check before the work: {command}", run.number),
            Program::Probe(probe) => {
                format!("run {}: load {}, and make {} calls", run.number, probe.path, probe.calls.len())
            }
            Program::Command { argv } => format!("run {}: {}", run.number, argv.join(" ")),
        }),
        Event::RunEnded { result, changes } => {
            Some((format!("the run {} after {} ms", result.exit, result.millis), files(changes)))
        }
        Event::PatchClaimed(patch) => Some((patch.purpose.to_string(), files(&patch.changes))),
        Event::PatchApplied { skipped } if skipped.is_empty() => None,
        Event::PatchApplied { skipped } => plain(format!("left alone, as changed meanwhile: {skipped:?}")),
        Event::PatchAbandoned { cause } => Some(("it could not be written, and was taken back".into(), cause.clone())),
        Event::PatchFailed { cause } => Some(("it is half written".into(), cause.clone())),
        Event::Copied { is_adopted: true, .. } => plain("it goes on in the same private copy".into()),
        Event::Copied { .. } => plain("its private copy was made".into()),
        Event::Packed(_) => None,
        Event::LeftBehind(left) if left.paths.is_empty() => None,
        Event::LeftBehind(left) => plain(left.to_string()),
        Event::Placed(placed) => plain(format!("the Runner {} has it", placed.runner)),
        Event::Carried { conflicts } if conflicts.is_empty() => None,
        Event::Carried { conflicts } => Some(("the earlier work does not merge in".into(), conflicts.join("\n"))),
        Event::MessageSent { text, interrupt } => {
            Some((if *interrupt { "you interrupted:" } else { "you said:" }.into(), text.clone()))
        }
        Event::ToolRequested { question, .. } => {
            Some((format!("{} asks for permission:", question.id), question.text.clone()))
        }
        Event::ToolAnswered { answer } => plain(if *answer == Answer::Approved { "allowed" } else { "denied" }.into()),
        Event::Attached { .. } => plain("you attached".into()),
        Event::UserEdited { changes, .. } => Some(("you edited".into(), files(changes))),
        Event::Branched(branch) => plain(format!("committed {:.10} to {}", branch.commit, branch.name)),
        Event::Delivered { by, stands: true } => plain(format!("applied with {by}")),
        Event::Delivered { by, stands: false } => plain(format!("undone with {by}")),
        Event::Continued { by } => plain(format!("continued by {by}")),
        Event::Contest(ContestEvent::Entered { task }) => plain(format!("{task} tries it")),
        Event::Contest(ContestEvent::Finished { .. }) => plain("all tries have stopped".into()),
        Event::Contest(ContestEvent::Judged { choice: Some(choice), .. }) => {
            plain(format!("the Reviewer chose {choice}"))
        }
        Event::Contest(ContestEvent::Judged { problem, .. }) => {
            Some(("the Reviewer made no choice".into(), problem.clone().unwrap_or_default()))
        }
        Event::RolledBack { to } => plain(format!("rolled back to s{to}")),
        Event::CheckInputsInspected { changed, .. } if changed.is_empty() => None,
        Event::CheckInputsInspected { changed, .. } => {
            Some(("it changed what its checks run".into(), changed.join("\n")))
        }
        Event::SessionsDeleted => plain("agent sessions deleted".into()),
        Event::ChangesUnrecorded { cause } => Some(("its changes could not be recorded".into(), cause.clone())),
        Event::Retrieved { documents } => Some(("retrieved".into(), documents.clone())),
        Event::Spent { usage, .. } => {
            plain(format!("a call that failed used {} tokens in, {} out", usage.input_tokens, usage.output_tokens))
        }
        Event::Conversation(event) => describe_conversation(event),
        Event::Loop(event) => describe_loop(event),
        Event::Effect(event) => Some(describe_effect(event)),
    }
}

fn describe_reply(reply: &Reply) -> (String, String) {
    let (usage, millis) = (reply.usage, reply.millis);
    let from = reply.endpoint.map(|number| format!(" from endpoint {number}")).unwrap_or_default();
    let title = format!(
        "reply{from}, {millis} ms, {} tokens in ({} cached), {} out:",
        usage.input_tokens, usage.cached_tokens, usage.output_tokens
    );
    (title, reply.transcript())
}

fn describe_conversation(event: &ConversationEvent) -> Option<(String, String)> {
    match event {
        ConversationEvent::Replied(reply) => Some(describe_reply(reply)),
        ConversationEvent::Settled { turns, answer: None, .. } => {
            Some(("to the model:".into(), Vec::from_iter(turns.iter().flat_map(ChatTurn::input)).join("\n")))
        }
        // These are in the entries around them.
        ConversationEvent::Settled { .. }
        | ConversationEvent::Added { .. }
        | ConversationEvent::Screened { .. }
        | ConversationEvent::Linked { .. } => None,
    }
}

fn describe_effect(event: &EffectEvent) -> (String, String) {
    let title = match event {
        EffectEvent::Began { step_run, label, work, .. } => {
            return (format!("act {step_run} is {label}"), work.to_string());
        }
        EffectEvent::Skipped { label, .. } => format!("{label} is skipped"),
        EffectEvent::Looped { label, again, .. } => {
            format!("{label} {}", if *again { "loops back" } else { "leaves its loop" })
        }
        EffectEvent::Decided { step_run, decision } => {
            format!(
                "act {step_run}: {} by {}",
                if decision.approved { "approved" } else { "denied" },
                decision.approver
            )
        }
        EffectEvent::Tallied { step_run, approved } => {
            format!("act {step_run}: has its approvals, from {}", approved.join(", "))
        }
        EffectEvent::Observed { step_run, reading } => {
            return (format!("act {step_run}: its condition is {}", reading.holds), in_words(&reading.seen));
        }
        EffectEvent::Claimed { step_run, reconciles: true, .. } => format!("act {step_run}: its reconciler is asked"),
        EffectEvent::Claimed { step_run, .. } => format!("act {step_run}: claimed"),
        EffectEvent::Orphaned { step_run, runner, .. } if runner.is_empty() => {
            format!("act {step_run}: unknown, as its program fell silent")
        }
        EffectEvent::Orphaned { step_run, runner, .. } => {
            format!("act {step_run}: unknown, as the Runner {runner} was lost")
        }
        EffectEvent::Delegated { step_run, task } => format!("act {step_run}: is task {task}"),
        EffectEvent::Ended { step_run, ending } => {
            // A program's own output has been shown as it came.
            let said = if matches!(ending.by, OutcomeSource::Program | OutcomeSource::Reconciler) {
                ""
            } else {
                &ending.output
            };
            let how = ending.detail.lines().next().unwrap_or_default();
            return (
                format!("act {step_run}: {}, on the word of the {}", ending.verdict, ending.by),
                format!("{how}\n{said}"),
            );
        }
        EffectEvent::Signalled { name, data, .. } => return (format!("signal {name}"), data.clone()),
        EffectEvent::Faulted { reason, summary } => {
            return (format!("the flow goes no further ({reason})"), summary.clone());
        }
        EffectEvent::Changed { changes } => return ("files changed".into(), files(changes)),
    };
    (title, String::new())
}

fn describe_loop(event: &LoopEvent) -> Option<(String, String)> {
    let plain = |title: String| Some((title, String::new()));
    match event {
        LoopEvent::Asked(prompt) => Some((format!("to the {}:", prompt.role), prompt.text.clone())),
        LoopEvent::Answered(reply) => Some(describe_reply(reply)),
        LoopEvent::Briefed { text } => Some(("to the worker:".into(), text.clone())),
        LoopEvent::Refused { problem } => Some(("the call is refused".into(), problem.clone())),
        LoopEvent::Planned { items, by } => Some((
            format!("planned by {by}"),
            items.iter().map(|item| format!("T{}: {}\n", item.id, item.description)).collect(),
        )),
        LoopEvent::AttemptBegan { item, base } => plain(format!("T{item}: attempt from snapshot {}", base.short())),
        LoopEvent::CallsWritten(probe) => Some((
            format!("calls to try in {}", probe.path),
            probe.calls.iter().map(|call| format!("{call}\n")).collect(),
        )),
        LoopEvent::Built(candidate) => Some(("candidate".into(), candidate.diff.clone())),
        LoopEvent::Judged { assessment, kept } => Some(match &assessment.fault {
            Some(fault) => ("the candidate is out".into(), fault.reason.clone()),
            None if *kept => ("the candidate is kept".into(), assessment.doubts.join("\n")),
            None => ("the candidate is set aside, to try for a better one".into(), assessment.doubts.join("\n")),
        }),
        LoopEvent::Chosen { candidate } => plain(format!("candidate {} was the best", candidate + 1)),
        LoopEvent::Restarted => plain("an earlier release's attempt is begun again".into()),
        LoopEvent::Shelved => plain("the best candidate is kept for `task restore`".into()),
        LoopEvent::ChecklistEdited { text, .. } => Some(("the user edited the plan".into(), text.clone())),
        LoopEvent::ChecklistShown { .. } => None,
        LoopEvent::Reset => plain("the Worker stalled, and starts a new conversation".into()),
        LoopEvent::Proposed { snapshot, .. } => plain(format!("candidate snapshot {}", snapshot.short())),
        LoopEvent::SentForRepair { .. } => plain("sent back for repair".into()),
        LoopEvent::Reviewed { verdict: Verdict::Accept { .. }, by } => plain(format!("accepted by {by}")),
        LoopEvent::Reviewed { verdict: Verdict::Rework { reason, .. }, by } => {
            Some((format!("rejected by {by}"), reason.clone()))
        }
        LoopEvent::Voted { reviewer, objection } => Some((
            format!("{reviewer} {}", if objection.is_some() { "objects" } else { "accepts" }),
            objection.clone().unwrap_or_default(),
        )),
        LoopEvent::HandedUp { item } => plain(format!("T{item} goes to the stronger executor")),
        LoopEvent::Replanned { item, with } => Some((format!("T{item} replaced"), with.join("\n"))),
        LoopEvent::Reconciled { decision, by } => {
            let ratified: String = decision.ratify.iter().map(|id| format!(" T{id}")).collect();
            let sent_back = decision.send_back.as_ref().map(|(id, _)| format!(", sent back T{id}")).unwrap_or_default();
            let new: Vec<_> = decision.add.iter().chain(decision.replace_open.iter().flatten()).cloned().collect();
            Some((
                format!(
                    "reconciled by {by}: ratified{}{sent_back}",
                    if ratified.is_empty() { " none" } else { &ratified }
                ),
                new.join("\n"),
            ))
        }
        // These are in the reply before them, or in the prompt after them.
        LoopEvent::Located(_)
        | LoopEvent::Commanded { .. }
        | LoopEvent::Looked(_)
        | LoopEvent::Complained { .. }
        | LoopEvent::Scoped(_)
        | LoopEvent::RemovalWeighed { .. }
        | LoopEvent::QuestionWeighed { .. }
        | LoopEvent::Reproduced
        | LoopEvent::Drafted { .. }
        | LoopEvent::Placed { .. }
        | LoopEvent::Explained { .. }
        | LoopEvent::Legacy(_) => None,
    }
}

fn files(changes: &[Change]) -> String {
    summarize(changes).iter().take(50).map(|file| format!("{} {}\n", file.change, file.path)).collect()
}
