//! Whether an entry is what an action would have given.

use serde_json::{Value, json};

use super::in_words;
use crate::agent::AgentAction;
use crate::contest::{ContestAction, ContestEvent};
use crate::conversation::ConversationEvent;
use crate::flow::FlowForm;
use crate::outcome::{Outcome, Reason, State};
use crate::run::Program;
use crate::task::{Action, Event, Task};
use crate::team::{LoopAction, LoopEvent};

/// The best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Same,
    /// Only words differ that a model or an agent is to read.
    Reworded,
    Different,
}

/// The fields that hold such words, or say how a model is to answer them.
const WORDS: [&str; 11] = [
    "system",
    "text",
    "grammar",
    "temperature",
    "max_tokens",
    "message",
    "complaint",
    "problem",
    "failure",
    "turns",
    "texts",
];

/// Whether the entry comes from the user, from a program or from the disk, and so is taken as it is.
pub fn is_given(event: &Event, task: &Task) -> bool {
    match event {
        Event::PatchClaimed(patch) => !patch.purpose.is_task_work(),
        Event::Stopped { outcome, .. } => {
            let is_clients = task.spec.effects.as_ref().is_some_and(|flow| flow.definition.form == FlowForm::Client);
            is_clients || is_outside_trouble(outcome)
        }
        Event::Loop(event) => matches!(event, LoopEvent::ChecklistShown { .. } | LoopEvent::ChecklistEdited { .. }),
        Event::Submitted(_)
        | Event::Started { .. }
        | Event::RunClaimed(_)
        | Event::CheckInputsInspected { .. }
        | Event::Retrieved { .. }
        | Event::Conversation(_)
        | Event::Effect(_)
        | Event::Contest(_) => false,
        _ => true,
    }
}

/// Whether a task stops so when the world fails it, whatever had been decided.
fn is_outside_trouble(outcome: &Outcome) -> bool {
    use Reason::*;
    let of_the_machine = [FolderMissing, StorageError, InternalError, RunnerCrashed, SecretLost, SandboxUnavailable];
    let of_others = [DependencyNotCompleted, ConflictUnresolved, ExecutorUnavailable, BudgetExhausted, GrantRevoked];
    let of_models = [ModelUnreachable, ModelTimeout, ModelRejected, ModelServerFailed, ModelRefused, ContextExceeded];
    let of_providers = [MaxTokensExhausted, AuthenticationFailed, UsageLimit];
    let all = [&of_the_machine[..], &of_others, &of_models, &of_providers].concat();
    outcome.reason.is_some_and(|reason| all.contains(&reason))
}

pub fn explains(action: &Action, event: &Event) -> Match {
    let holds = match (action, event) {
        (Action::Record(events), _) => return events.first().map_or(Match::Different, |first| compare(first, event)),
        (Action::Loop(LoopAction::Record(decided)), _) => return compare(&Event::Loop((**decided).clone()), event),
        (Action::Agent(AgentAction::Launch(program)) | Action::Loop(LoopAction::Launch(program)), _) => match event {
            Event::RunClaimed(run) => return compare_json(json!(program), json!(run.program)),
            // The command was refused.
            _ => matches!((program, event), (Program::Command { .. }, Event::Loop(LoopEvent::Looked(_)))),
        },
        (_, Event::Stopped { outcome, .. }) => {
            let gist = |outcome: &Outcome| {
                (outcome.state, outcome.reason, outcome.state == State::Pending && outcome.retry_at.is_some())
            };
            stop_of(action).is_some_and(|decided| gist(decided) == gist(outcome))
        }
        (Action::Loop(LoopAction::BeginAttempt { item }), Event::Loop(LoopEvent::AttemptBegan { item: begun, .. })) => {
            item == begun
        }
        (Action::Loop(action), Event::Loop(event)) => matches!(
            (action, event),
            (LoopAction::Locate(_), LoopEvent::Located(_))
                | (LoopAction::Ask(_), LoopEvent::Answered(_))
                | (LoopAction::Look(_) | LoopAction::Write(_), LoopEvent::Looked(_))
                | (LoopAction::Build(_), LoopEvent::Built(_))
                | (LoopAction::Propose(_), LoopEvent::Proposed { .. })
        ),
        (Action::Contest(action), Event::Contest(event)) => matches!(
            (action, event),
            (ContestAction::Enter(_), ContestEvent::Entered { .. })
                | (ContestAction::AwaitAll(_), ContestEvent::Finished { .. })
                | (ContestAction::Judge(_), ContestEvent::Judged { .. })
        ),
        (Action::Revert(_) | Action::Carry(_) | Action::Loop(LoopAction::Write(_)), Event::PatchClaimed(patch)) => {
            patch.purpose.is_task_work()
        }
        _ => matches!(
            (action, event),
            (Action::Start { .. }, Event::Started { .. })
                | (Action::Converse(_), Event::Conversation(ConversationEvent::Replied(_)))
                | (
                    Action::Agent(AgentAction::InspectCheckInputs(_)) | Action::Loop(LoopAction::InspectCheckInputs(_)),
                    Event::CheckInputsInspected { .. }
                )
        ),
    };
    if holds { Match::Same } else { Match::Different }
}

fn stop_of(action: &Action) -> Option<&Outcome> {
    match action {
        Action::Stop(outcome)
        | Action::Agent(AgentAction::Stop(outcome))
        | Action::Loop(LoopAction::Stop(outcome))
        | Action::Contest(ContestAction::Stop(outcome)) => Some(outcome),
        _ => None,
    }
}

pub fn compare(decided: &Event, recorded: &Event) -> Match {
    compare_json(json!(decided), json!(recorded))
}

fn compare_json(decided: Value, recorded: Value) -> Match {
    if decided == recorded {
        return Match::Same;
    }
    // An entry's fields, or a program's, which are one level further down.
    let without_words = |mut value: Value| {
        let fields = if value.get("agent").is_some() { &mut value["agent"] } else { &mut value };
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| !WORDS.contains(&name.as_str())));
        value
    };
    if without_words(decided) == without_words(recorded) { Match::Reworded } else { Match::Different }
}

pub fn describe(action: Action) -> String {
    if let Some(outcome) = stop_of(&action) {
        return in_words(&Event::Stopped { outcome: outcome.clone(), snapshot: None });
    }
    match action {
        Action::Record(events) => events.first().map(in_words).unwrap_or_default(),
        Action::Loop(LoopAction::Record(event)) => in_words(&Event::Loop(*event)),
        Action::Loop(LoopAction::Ask(request)) | Action::Converse(request) => format!("ask the {} model", request.role),
        Action::Rest | Action::SleepUntil(_) | Action::DriveEffects => "wait".into(),
        other => crate::text::one_line(&format!("{other:?}"), 200),
    }
}
