//! One request tried by several executors, each as a task in a copy of its own. Evidence ranks them, and a Reviewer
//! chooses among those that it cannot tell apart.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::model::{Message, ModelRequest, Speaker};
use crate::outcome::{Outcome, Reason, State};
use crate::run::Role;
use crate::usage::Usage;
use crate::{TaskId, regex, text};

/// Each is known to the Reviewer by a letter, and not by who made it.
pub const LETTERS: &str = "ABCDEFGH";
const REVIEWED_BYTES: usize = 24_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub enum ContestEvent {
    Entered {
        task: TaskId,
    },
    Finished {
        candidates: Vec<Candidate>,
    },
    /// `problem` says why the Reviewer made no choice.
    Judged {
        choice: Option<TaskId>,
        problem: Option<String>,
        usage: Usage,
    },
}

/// How one executor's try ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(schemars::JsonSchema))]
pub struct Candidate {
    pub id: TaskId,
    pub executor: String,
    pub state: State,
    pub confirmed: bool,
    pub checks_passed: usize,
    /// Lines added and removed.
    pub lines: usize,
}

#[derive(Debug, Clone, Default)]
pub struct ContestState {
    pub entered: Vec<TaskId>,
    /// The best first, once all have stopped.
    pub ranking: Vec<Candidate>,
    /// How the best was chosen, in words.
    grounds: Option<String>,
}

#[derive(Debug)]
pub enum ContestAction {
    /// Submit the task of the executor at this position.
    Enter(usize),
    AwaitAll(Vec<TaskId>),
    Judge(Vec<TaskId>),
    Stop(Outcome),
}

impl Candidate {
    fn merit(&self) -> (bool, bool, usize, bool) {
        (self.state == State::Completed, self.confirmed, self.checks_passed, self.lines > 0)
    }
}

impl ContestState {
    pub fn apply(&mut self, event: ContestEvent) {
        match event {
            ContestEvent::Entered { task } => self.entered.push(task),
            ContestEvent::Finished { mut candidates } => {
                candidates.sort_by_key(|candidate| (Reverse(candidate.merit()), candidate.lines));
                self.ranking = candidates;
            }
            ContestEvent::Judged { choice, problem, .. } => {
                self.ranking.sort_by_key(|candidate| Some(candidate.id) != choice);
                self.grounds = Some(match problem {
                    Some(problem) => format!("as the smallest change, since the Reviewer made no choice ({problem})"),
                    None => "by the Reviewer's choice".into(),
                });
            }
        }
    }

    pub fn decide(&self, entrants: usize) -> ContestAction {
        if self.entered.len() < entrants {
            return ContestAction::Enter(self.entered.len());
        }
        let Some(best) = self.ranking.first() else { return ContestAction::AwaitAll(self.entered.clone()) };
        if best.state != State::Completed {
            let summary = format!("None completed. {} ({}) came nearest.", best.id, best.executor);
            return ContestAction::Stop(Outcome::failed(Reason::DependencyNotCompleted, summary));
        }
        let level = self.ranking.iter().filter(|candidate| candidate.merit() == best.merit());
        let level = Vec::from_iter(level.map(|candidate| candidate.id));
        let grounds = match &self.grounds {
            None if level.len() > 1 => return ContestAction::Judge(level),
            None => "by its outcome and its checks",
            Some(grounds) => grounds,
        };
        ContestAction::Stop(Outcome::completed(format!("{} ({}) is the best, {grounds}.", best.id, best.executor)))
    }
}

/// What the Reviewer is asked about `works`, each a diff or an answer.
pub fn question(request: &str, works: &[String]) -> String {
    let mut question =
        format!("Several attempts were made at this request:\n{}\n", text::fenced(&text::clip(request, 8000)));
    for (letter, work) in LETTERS.chars().zip(works) {
        question +=
            &format!("\nAttempt {letter}:\n{}\n", text::fenced(&text::clip(work, REVIEWED_BYTES / works.len())));
    }
    question + "\nWhich does the request best? Change nothing. Answer with the line `BEST: ` and its letter."
}

pub fn model_request(question: String, works: usize) -> ModelRequest {
    ModelRequest {
        grammar: format!("root ::= \"BEST: \" [{}]\n", &LETTERS[..works]),
        max_tokens: Some(16),
        ..ModelRequest::new(Role::Reviewer, vec![Message { role: Speaker::User, content: question }])
    }
}

/// The position of the attempt that a reply chooses, if it chooses just one.
pub fn choice(reply: &str) -> Option<usize> {
    let mut letters = Vec::from_iter(regex!(r"BEST:\W*([A-H])\b").captures_iter(reply).map(|it| it[1].to_owned()));
    letters.dedup();
    if let [only] = &letters[..] { LETTERS.find(only) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TaskCode;

    #[test]
    fn evidence_ranks_first_and_the_reviewer_only_breaks_a_tie() {
        let (done, failed) = (State::Completed, State::Failed);
        let cases = [
            ([(failed, false, 1), (done, false, 9)], "1 by its outcome"),
            ([(done, false, 1), (done, true, 9)], "1 by its outcome"),
            ([(done, false, 0), (done, false, 9)], "1 by its outcome"),
            ([(done, true, 9), (done, true, 2)], "1 Judge"),
            ([(failed, false, 9), (failed, false, 2)], "1 None completed"),
        ];
        for (tries, expected) in cases {
            let candidate = |(number, (state, confirmed, lines))| {
                let id = TaskCode::nth(number).first();
                Candidate { id, executor: number.to_string(), state, confirmed, checks_passed: 0, lines }
            };
            let mut contest = ContestState::default();
            contest.apply(ContestEvent::Finished { candidates: (0..).zip(tries).map(candidate).collect() });
            let (best, then) = expected.split_once(' ').unwrap();
            let action = format!("{:?}", contest.decide(0));
            assert!(contest.ranking[0].executor == best && action.contains(then), "{expected}: {action}");
        }
    }

    #[test]
    fn a_reply_must_choose_exactly_one() {
        let replies = ["BEST: B", "So:\n**BEST:** `A`\nBEST: A", "BEST: A\nBEST: B", "BEST: Both", "B"];
        assert_eq!(replies.map(choice), [Some(1), Some(0), None, None, None]);
    }
}
