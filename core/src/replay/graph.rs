//! A Mermaid flowchart of what a task did.

use std::collections::{BTreeMap, BTreeSet};

use crate::flow::analysis::mermaid_label;
use crate::flow::{EffectEvent, FlowSpec, FlowState};
use crate::journal::Entry;
use crate::task::{Event, Task};
use crate::team::LoopEvent;
use crate::{Result, TaskId, narration, text};

const LABEL_LENGTH: usize = 80;

pub fn graph(id: TaskId, entries: Vec<Entry<Event>>) -> Result<String> {
    let task = Task::replay(id, entries.clone())?;
    let lines = match task.spec.flow() {
        Some(flow) => steps(flow, task.effects()),
        None => milestones(&task, &entries),
    };
    Ok(["flowchart TD".to_owned()].into_iter().chain(lines).collect::<Vec<_>>().join("\n  ") + "\n")
}

fn node(number: usize, lines: &[String]) -> String {
    format!("n{number}[\"{}\"]", mermaid_label(lines.iter().map(|line| text::one_line(line, LABEL_LENGTH))))
}

/// Each step run, after the runs that it waited for.
fn steps(flow: &FlowSpec, effects: &FlowState) -> Vec<String> {
    let (mut lines, mut newest) = (Vec::new(), BTreeMap::<usize, usize>::new());
    for (position, step_run) in effects.step_runs.iter().enumerate() {
        let tries = if step_run.tries > 1 { format!(", {} tries", step_run.tries) } else { String::new() };
        lines.push(node(position, &[step_run.label.clone(), format!("{}{tries}", step_run.state())]));
        let mut before = runs_before(flow, step_run.step, &newest);
        // A further round, and an undo, follow whatever ended last.
        let is_again = newest.get(&step_run.step).is_some_and(|earlier| before.iter().all(|run| run < earlier));
        if is_again || step_run.undoes.is_some() {
            before = position.checked_sub(1).into_iter().collect();
        }
        lines.extend(before.iter().map(|from| format!("n{from} --> n{position}")));
        match step_run.undoes {
            Some(undone) => lines.push(format!("n{position} -.->|undoes| n{undone}")),
            None => drop(newest.insert(step_run.step, position)),
        }
    }
    lines
}

/// The newest runs of the steps that come just before `step`. One that was skipped is looked through.
fn runs_before(flow: &FlowSpec, step: usize, newest: &BTreeMap<usize, usize>) -> BTreeSet<usize> {
    let (mut pending, mut runs) = (flow.definition.steps[step].after.clone(), BTreeSet::new());
    while let Some(earlier) = pending.pop_last() {
        match newest.get(&earlier) {
            Some(run) => drop(runs.insert(*run)),
            None => pending.extend(&flow.definition.steps[earlier].after),
        }
    }
    runs
}

/// The plans, attempts, runs, calls, verdicts and stops, in their order.
fn milestones(task: &Task, entries: &[Entry<Event>]) -> Vec<String> {
    let (mut nodes, mut open_run) = (Vec::<Vec<String>>::new(), None);
    for Entry { event, .. } in entries {
        let title = || narration::describe(event).map(|(title, _)| title.trim_end_matches(':').to_owned()).into_iter();
        match event {
            Event::Submitted(spec) => nodes.push(vec![spec.headline()]),
            Event::RunClaimed(_) => {
                open_run = Some(nodes.len());
                nodes.push(title().collect());
            }
            Event::RunEnded { result, .. } => {
                open_run.take().into_iter().for_each(|run: usize| nodes[run].push(result.exit.to_string()));
            }
            Event::Effect(EffectEvent::Began { step_run, label, .. }) => {
                nodes.push(vec![label.clone(), task.effects().step_runs[*step_run].state().to_string()]);
            }
            Event::Stopped { .. }
            | Event::Resumed(_)
            | Event::Responded { .. }
            | Event::Placed(_)
            | Event::Contest(_)
            | Event::Loop(
                LoopEvent::Planned { .. }
                | LoopEvent::AttemptBegan { .. }
                | LoopEvent::Reviewed { .. }
                | LoopEvent::HandedUp { .. }
                | LoopEvent::Replanned { .. },
            ) => nodes.push(title().collect()),
            _ => {}
        }
    }
    let edges = (1..nodes.len()).map(|number| format!("n{} --> n{number}", number - 1));
    nodes.iter().enumerate().map(|(number, lines)| node(number, lines)).chain(edges).collect()
}
