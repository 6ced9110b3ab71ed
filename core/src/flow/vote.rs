//! A vote. It is written as one step, and becomes one that opens it, a task for each voter, and one that counts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::file::refuse_any;
use super::text::Text;
use super::{Delegation, FlowState, StepAction, StepRun, StepSpec, StepVerdict};
use crate::text::one_line;

const MOST_VOTERS: usize = 15;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VoteTable {
    prompt: Text,
    voters: Vec<String>,
    options: Vec<String>,
    agree: Option<usize>,
}

/// The step that counts. Its voters' steps come just before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub voters: Vec<String>,
    pub options: Vec<String>,
    pub agree: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VoteCount {
    pub agreed: bool,
    pub decision: Option<String>,
    /// A voter who gave no valid answer has abstained.
    pub votes: BTreeMap<String, Option<String>>,
}

/// The step that has a vote's order, conditions and approval.
pub(super) fn opening_name(vote: &str) -> String {
    format!("{vote}:open")
}

impl VoteTable {
    /// Adds the vote's other steps. The last of `steps` is the one that was written, and becomes its opening.
    pub(super) fn expand(self, steps: &mut Vec<StepSpec>) -> Result<(), String> {
        let Self { prompt, voters, options, agree } = self;
        let (agree, opening) = (agree.unwrap_or(voters.len() / 2 + 1), steps.len() - 1);
        let distinct =
            |names: &[String]| BTreeSet::from_iter(names.iter().map(|name| name.trim().to_lowercase())).len();
        refuse_any([
            (
                !(2..=MOST_VOTERS).contains(&voters.len()) || distinct(&voters) < voters.len(),
                &format!("`vote.voters` names from 2 to {MOST_VOTERS} different executors"),
            ),
            (
                options.len() < 2
                    || distinct(&options) < options.len()
                    || options.iter().any(|it| it.trim().is_empty()),
                "`vote.options` names two different answers or more",
            ),
            (!(1..=voters.len()).contains(&agree), "`vote.agree` must be from 1 to the number of voters"),
        ])?;
        let name = steps[opening].name.clone();
        steps[opening].name = opening_name(&name);
        let opened = BTreeSet::from([opening]);
        for voter in &voters {
            let work = StepAction::Agent(Delegation::for_voter(prompt.clone(), voter, &options).into());
            let step = StepSpec::new(format!("{name}:by:{voter}"), work);
            steps.push(StepSpec { after: opened.clone(), needs: opened.clone(), may_fail: true, ..step });
        }
        let (after, work) = ((opening..steps.len()).collect(), StepAction::Vote(Vote { voters, options, agree }));
        steps.push(StepSpec { after, needs: opened, ..StepSpec::new(name, work) });
        Ok(())
    }
}

impl Vote {
    /// `ballots` are the voters' step runs, in their order. Two answers with the most votes never agree.
    pub fn count<'a>(&self, ballots: impl Iterator<Item = Option<&'a StepRun>>) -> VoteCount {
        let answer =
            |ballot: Option<&StepRun>| self.choice(&ballot.filter(|it| it.succeeded())?.ending.as_ref()?.output);
        self.count_answers(ballots.map(answer).collect())
    }

    fn count_answers(&self, answers: Vec<Option<String>>) -> VoteCount {
        let votes_for = |option: &String| answers.iter().flatten().filter(|answer| *answer == option).count();
        let most = self.options.iter().map(votes_for).max().unwrap_or(0);
        let decision = match Vec::from_iter(self.options.iter().filter(|option| votes_for(option) == most))[..] {
            [only] if most >= self.agree => Some(only.clone()),
            _ => None,
        };
        VoteCount { agreed: decision.is_some(), decision, votes: self.voters.iter().cloned().zip(answers).collect() }
    }

    /// The option that `output` is, or that it holds as its `vote`. Nothing is guessed from longer text.
    fn choice(&self, output: &str) -> Option<String> {
        let typed = serde_json::from_str::<Value>(output).unwrap_or_default();
        let said = typed["vote"].as_str().unwrap_or(output).trim().to_lowercase();
        self.options.iter().find(|option| option.trim().to_lowercase() == said).cloned()
    }
}

impl FlowState {
    /// What the user should know of its votes: who abstained and why, and which did not agree.
    pub fn vote_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for step_run in self.latest.values().map(|position| &self.step_runs[*position]) {
            let (StepAction::Vote(vote), true) = (&step_run.work, step_run.succeeded()) else { continue };
            let count = vote.count(self.ballots(step_run, vote));
            for (voter, ballot) in vote.voters.iter().zip(self.ballots(step_run, vote)) {
                let (None, Some(ending)) = (&count.votes[voter], ballot.and_then(|it| it.ending.as_ref())) else {
                    continue;
                };
                let cause = match ending.verdict {
                    StepVerdict::Done => format!("{:?} is none of the options", one_line(&ending.output, 100)),
                    _ => one_line(&format!("{} {}", ending.detail, ending.output), 200),
                };
                warnings.push(format!("In the vote {}, {voter} abstained: {cause}", step_run.label));
            }
            warnings.extend((!count.agreed).then(|| format!("The vote {} ended with {count}.", step_run.label)));
        }
        warnings
    }

    pub(super) fn ballots(&self, counting: &StepRun, vote: &Vote) -> impl Iterator<Item = Option<&StepRun>> {
        let voters = counting.step - vote.voters.len()..counting.step;
        voters.map(|voter| self.latest.get(&voter).map(|position| &self.step_runs[*position]))
    }
}

impl std::fmt::Display for VoteCount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let votes =
            self.votes.iter().map(|(voter, vote)| format!("{voter} {}", vote.as_deref().unwrap_or("abstained")));
        let result =
            self.decision.as_ref().map_or("no agreement".into(), |decision| format!("agreement on {decision}"));
        write!(f, "{result} ({})", Vec::from_iter(votes).join("; "))
    }
}

/// The schema that holds a model to one of the options.
pub fn ballot_schema(options: &[String]) -> Value {
    crate::schema::object([("vote", json!({"type": "string", "enum": options}))])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_lead_of_enough_valid_votes_agrees() {
        for (outputs, agree, wanted) in [
            (&["yes", " YES\n", "no"][..], 2, Some("yes")),
            (&[r#"{"vote":"no"}"#, "no", "yes"], 2, Some("no")),
            (&["yes", "yes", "no", "no"], 2, None),
            (&["yes", "yes", "no"], 3, None),
            (&["yes", "yes, I think", "not no"], 2, None),
            (&["yes", "maybe", ""], 1, Some("yes")),
            (&["", ""], 1, None),
        ] {
            let voters = (0..outputs.len()).map(|number| number.to_string()).collect();
            let vote = Vote { voters, options: vec!["yes".into(), "no".into()], agree };
            let count = vote.count_answers(outputs.iter().map(|output| vote.choice(output)).collect());
            assert_eq!((count.decision.as_deref(), count.agreed), (wanted, wanted.is_some()), "{outputs:?}");
        }
    }

    #[test]
    fn a_fuzzed_flow_or_tools_file_has_only_steps_that_can_be_followed() {
        let samples = [
            "step = [{ name = 'v', vote = { prompt = 'Go?', voters = ['a', 'b'], options = ['y', 'n'], agree = 2 } },
            { name = 'q', question = 'How?', schema.type = 'integer', needs = ['v'], when = 'steps.v.json.agreed' }]",
            "effect = [{ name = 'e', run = ['x', { from = 'input.a' }], schema = { type = 'object', properties.a.type = 'string' } }]
            hook = [{ on = 'before_tool', argv = ['h'] }]\nmcp.m.argv = ['m']\nretriever.r.argv = ['r']",
        ];
        crate::fuzz::run(&samples, |source| {
            let Ok(flow) = crate::flow::FlowDefinition::parse(source, "f") else { return false };
            for (position, step) in flow.steps.iter().enumerate() {
                assert!(step.after.iter().chain(&step.needs).all(|earlier| *earlier < flow.steps.len()));
                if let StepAction::Vote(vote) = &step.work {
                    let voters = &flow.steps[position - vote.voters.len()..position];
                    assert!(voters.iter().all(|voter| voter.delegation().is_some_and(|it| it.ballot == vote.options)));
                }
            }
            flow.mermaid().starts_with("flowchart")
        });
    }
}
