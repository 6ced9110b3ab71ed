//! The rules of a run that a program drives. The Runner makes no move of its own in one.

use super::{EffectEvent, FlowDefinition, FlowForm, FlowState, Operation, Safety, StepAction, StepPhase, StepRun};

impl FlowDefinition {
    pub fn for_client() -> Self {
        Self { form: FlowForm::Client, ..Self::without_tools() }
    }
}

impl StepRun {
    pub fn is_clients(&self) -> bool {
        self.work.call().is_some_and(|call| call.operation == Operation::Client)
    }

    pub(super) fn is_safe_to_repeat(&self) -> bool {
        self.work.call().is_some_and(|call| call.safety != Safety::SideEffect)
    }
}

impl FlowState {
    pub fn step_named(&self, name: &str) -> Option<(usize, &StepRun)> {
        self.named.get(name).map(|position| (*position, &self.step_runs[*position]))
    }

    pub fn next_run(&self) -> u32 {
        self.runs + 1
    }

    /// Whether a client may begin or claim a step so. `None` for the entries that have the same rules as any flow's.
    pub(super) fn permits_client(&self, event: &EffectEvent) -> Option<bool> {
        Some(match event {
            EffectEvent::Began { step_run, label, work, undoes, .. } => {
                let is_clients = matches!(work, StepAction::Call(call) if call.operation == Operation::Client);
                let is_new = self.step_named(label).is_none_or(|(_, earlier)| earlier.superseded);
                is_clients && is_new && undoes.is_none() && *step_run == self.step_runs.len()
            }
            EffectEvent::Claimed { step_run, run, reconciles, .. } => {
                let may_be_tried = |step_run: &StepRun| {
                    step_run.phase == StepPhase::Ready
                        || step_run.phase == StepPhase::Unknown && step_run.is_safe_to_repeat()
                };
                self.step_runs.get(*step_run).is_some_and(may_be_tried) && *run == self.next_run() && !reconciles
            }
            _ => return None,
        })
    }
}
