//! Reading a flow's or an effects file. Whatever can be wrong before it runs is refused here, with its line.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::DeTable;

use super::action::moment;
use super::definition::Repeat;
use super::mcp::McpTable;
use super::numbers::Literals;
use super::text::Text;
use super::tools::{HookTable, require_tool_name};
use super::vote::{VoteTable, opening_name};
use super::{
    CommandLine, Condition, Delegation, Emission, ExternalCall, FlowDefinition, Gate, Http, Operation, Safety, Span,
    StepAction, StepSpec, graph,
};
use crate::config::RetrieverEntry;
use crate::expression::Expression;
use crate::keys::PublicKey;
use crate::{Code, Digest, Error, Result, limits, regex, schema, text};

pub const EXAMPLE: &str = include_str!("example.toml");

const MOST_STEPS: usize = 200;
const MOST_ROUNDS: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum FlowForm {
    #[strum(to_string = "[[step]]")]
    Flow,
    #[strum(to_string = "[[effect]]")]
    Effects,
    /// Effects for a model, with MCP servers, retrievers and hooks.
    #[strum(to_string = "[[effect]], [mcp.NAME] or [retriever.NAME]")]
    Tools,
    /// No file: a program claims its own steps.
    #[strum(to_string = "steps")]
    Client,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FlowFile {
    name: Option<String>,
    pub secrets: BTreeSet<String>,
    approvers: Vec<Spanned<PublicKey>>,
    assert: Vec<Spanned<String>>,
    input: Map<String, Value>,
    step: Vec<Spanned<StepTable>>,
    effect: Vec<Spanned<StepTable>>,
    mcp: BTreeMap<String, Spanned<McpTable>>,
    retriever: BTreeMap<String, Spanned<RetrieverEntry>>,
    retrievers: Vec<String>,
    hook: Vec<Spanned<HookTable>>,
}

impl FlowFile {
    /// `wanted` decides for a file that has only what both an agent and a model can use.
    fn form(&self, wanted: Option<FlowForm>) -> Option<FlowForm> {
        let has_schema = self.effect.iter().any(|effect| effect.get_ref().schema.is_some());
        let is_for_model =
            has_schema || self.mcp.len() + self.retriever.len() + self.retrievers.len() + self.hook.len() > 0;
        match (self.step.is_empty(), self.effect.is_empty() && !is_for_model) {
            (false, true) => Some(FlowForm::Flow),
            (true, false) if is_for_model || wanted == Some(FlowForm::Tools) => Some(FlowForm::Tools),
            (true, false) => Some(FlowForm::Effects),
            _ => None,
        }
    }

    /// Adds what only a tools file has. An error has its offset.
    fn add_tools_to(mut self, definition: &mut FlowDefinition) -> Result<(), (usize, String)> {
        for (name, table) in &self.mcp {
            let source = require_tool_name(name).and_then(|()| table.get_ref().source(name, &self));
            definition
                .unresolved
                .servers
                .push(source.map_err(|problem| (table.span().start, format!("`{name}`: {problem}")))?);
        }
        for (name, table) in std::mem::take(&mut self.retriever) {
            let checked = require_tool_name(&name).and_then(|()| Ok(table.get_ref().validate()?));
            checked.map_err(|problem| (table.span().start, format!("`{name}`: {problem}")))?;
            definition.secrets.extend(table.get_ref().secret_headers.values().cloned());
            definition.unresolved.retrievers.insert(name, table.into_inner());
        }
        definition.unresolved.configured_retrievers = self.retrievers;
        for (number, hook) in (1..).zip(self.hook) {
            let start = hook.span().start;
            let added = hook.into_inner().step(number).and_then(|step| definition.add_tool(step));
            added.map_err(|problem| (start, format!("hook {number}: {problem}")))?;
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StepTable {
    name: String,
    description: Option<String>,
    run: Option<Vec<Text>>,
    http: Option<Http<Text>>,
    agent: Option<Delegation<Text>>,
    emit: Option<String>,
    sleep: Option<Span>,
    until: Option<Text>,
    signal: Option<String>,
    question: Option<Text>,
    vote: Option<VoteTable>,
    options: Vec<String>,
    env: BTreeMap<String, Text>,
    stdin: Option<Text>,
    timeout: Option<Span>,
    safety: Option<Safety>,
    reconcile: Option<Vec<Text>>,
    undo: Option<toml::Value>,
    approval: Option<Approval>,
    wait_for: Option<Condition>,
    require: Option<Condition>,
    after: Option<Vec<String>>,
    needs: Vec<String>,
    when: Option<Expression>,
    may_fail: bool,
    repeat: Option<Rounds>,
    arguments: Vec<String>,
    once_per: Vec<String>,
    /// A table, or JSON as text.
    schema: Option<Value>,
    per_minute: Option<NonZeroU32>,
    retries: u32,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Approval {
    need: usize,
    of: Option<BTreeSet<String>>,
    within: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rounds {
    from: Option<String>,
    until: Expression,
    times: u32,
}

pub(super) fn refuse_any<const N: usize>(faults: [(bool, &str); N]) -> Result<(), String> {
    faults.iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, problem)| Err((*problem).into()))
}

impl FlowDefinition {
    /// `origin` names the file in errors.
    pub fn parse(source: &str, origin: &str) -> Result<Self> {
        Self::read(None, source, origin)
    }

    fn read(wanted: Option<FlowForm>, source: &str, origin: &str) -> Result<Self> {
        limits::require_at_most(origin, source.len(), limits::PROMPT_BYTES)?;
        let source = text::without_bom(source);
        let at = |offset: usize, problem: &str| {
            let message = format!("{origin} line {}: {problem}", text::line_at(source, offset));
            let page = if wanted == Some(FlowForm::Tools) { "tools" } else { "flows" };
            Error::new(Code::InvalidFlow, message, format!("Correct that line. docs/{page}.md describes the file."))
        };
        let unreadable = |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message());
        let mut table = DeTable::parse(source).map_err(unreadable)?;
        let literals = Literals::keep(source, table.get_mut());
        if let Some(offset) = literals.unsendable {
            return Err(at(
                offset,
                "JSON cannot carry that number exactly; put it in quotes, or write the `body` as text",
            ));
        }
        let mut file = FlowFile::deserialize(toml::de::Deserializer::from(table)).map_err(unreadable)?;
        let form = file.form(wanted).ok_or_else(|| at(0, "give [[step]] tables, or else [[effect]] tables"))?;
        let tables = std::mem::take(if form == FlowForm::Flow { &mut file.step } else { &mut file.effect });
        for (position, key) in file.approvers.iter().enumerate() {
            let clashes = |other: &Spanned<PublicKey>| {
                other.get_ref().name() == key.get_ref().name() || other.get_ref().is_same_key(key.get_ref())
            };
            if file.approvers[..position].iter().any(clashes) {
                return Err(at(key.span().start, "each approver needs a name and a key of their own"));
            }
        }
        let (mut starts, mut steps) = (Vec::new(), Vec::new());
        for (start, table) in tables.into_iter().map(|table| (table.span().start, table.into_inner())) {
            let name = text::one_line(&table.name, 64);
            table.add_to(&mut steps, &file, form).map_err(|problem| at(start, &format!("`{name}`: {problem}")))?;
            starts.resize(steps.len(), start);
        }
        let assertions = file.assert.iter().map(|claim| claim.get_ref().clone()).collect();
        let mut definition = Self {
            form,
            source: Digest::of(source.replace("\r\n", "\n")),
            name: file.name.take(),
            secrets: file.secrets.clone(),
            input: std::mem::take(&mut file.input),
            spellings: Some(literals.spellings),
            assertions,
            steps,
            unresolved: Default::default(),
        };
        for (position, (step, start)) in definition.steps.iter().zip(starts).enumerate() {
            definition.validate(position).map_err(|problem| at(start, &format!("`{}`: {problem}", step.name)))?;
        }
        for claim in &file.assert {
            definition.test(claim.get_ref()).map_err(|problem| at(claim.span().start, &problem))?;
        }
        file.add_tools_to(&mut definition).map_err(|(offset, problem)| at(offset, &problem))?;
        Ok(definition)
    }

    pub fn parse_as(form: FlowForm, source: &str, origin: &str) -> Result<Self> {
        let hint = "A flow is for `bidctl flow run`, an agent's effects for `--effects`, and a model's for `--tools`.";
        let definition = Self::read(Some(form), source, origin)?;
        let problem = match (form, definition.form) {
            _ if form == definition.form => return Ok(definition),
            (FlowForm::Effects, FlowForm::Tools) => "schemas, servers, retrievers or hooks".into(),
            _ => format!("no {form} tables"),
        };
        Err(Error::new(Code::InvalidFlow, format!("{origin} has {problem}"), hint))
    }

    pub fn require_assertions(&self) -> Result<()> {
        let is_broken = |claim: &&String| !self.test(claim).is_ok_and(|tested| tested.counterexample.is_none());
        self.assertions.iter().find(is_broken).map_or(Ok(()), |claim| {
            Err(Error::new(
                Code::InvalidFlow,
                format!("it is not true that {claim}"),
                "`bidctl flow check` shows the path.",
            ))
        })
    }

    /// What can only be judged once every step is known.
    fn validate(&self, position: usize) -> Result<(), String> {
        let (step, mut readable) = (&self.steps[position], graph::earlier(&self.steps, position));
        for (last, body) in
            self.steps.iter().enumerate().filter_map(|(last, step)| Some((last, &step.repeat.as_ref()?.body)))
        {
            if body.contains(&position) {
                readable.extend(body);
            } else if !step.after.is_disjoint(body) && !graph::earlier(&self.steps, position).contains(&last) {
                return Err(format!(
                    "it follows part of a loop, so it must also come after `{}`",
                    self.steps[last].name
                ));
            }
        }
        let before = [step.work.expressions()?, Vec::from_iter(step.when.clone())].concat();
        before.iter().try_for_each(|expression| self.may_read(step, expression, &readable))?;
        readable.insert(position);
        let mut afterwards = step.undo.as_ref().map_or(Ok(Vec::new()), StepAction::expressions)?;
        afterwards.extend(step.repeat.iter().map(|repeat| repeat.until.clone()));
        afterwards.iter().try_for_each(|expression| self.may_read(step, expression, &readable))
    }

    fn may_read(&self, step: &StepSpec, expression: &Expression, readable: &BTreeSet<usize>) -> Result<(), String> {
        for name in expression.names() {
            let problem = match Vec::from_iter(name.split('.'))[..] {
                ["input", input, ..]
                    if !self.input.contains_key(input) && !step.arguments.iter().any(|own| own == input) =>
                {
                    "is not declared"
                }
                ["steps", other, ..] if !self.position(other).is_some_and(|other| readable.contains(&other)) => {
                    r#"is not a step that comes before it (a name with a dash is written steps["a-b"])"#
                }
                ["steps", other, "task", ..] if self.steps.iter().any(|it| it.name == other && it.isolates()) => {
                    continue;
                }
                ["steps", _, field, ..] if !["ran", "ok", "code", "output", "json", "key"].contains(&field) => {
                    "is not one of ran, ok, code, output, json and key, or the task of an isolated agent"
                }
                ["input" | "steps" | "task", ..] => continue,
                _ => "is not `input`, `steps` or `task`",
            };
            return Err(format!("`{name}` {problem}"));
        }
        Ok(())
    }
}

impl StepTable {
    fn add_to(mut self, steps: &mut Vec<StepSpec>, file: &FlowFile, form: FlowForm) -> Result<(), String> {
        let is_ordered = self.after.is_some() || !self.needs.is_empty() || self.when.is_some() || self.repeat.is_some();
        let is_only_call =
            (self.run.is_some() || self.http.is_some()) && !is_ordered && !self.may_fail && self.undo.is_none();
        refuse_any([
            (
                !regex!(r"^\w[\w-]{0,63}$").is_match(&self.name),
                "it needs a `name` of up to 64 letters, digits, dashes and underscores",
            ),
            (steps.iter().any(|step| step.name == self.name), "that name is taken"),
            (self.require.is_some() && self.wait_for.is_some(), "it takes `wait_for` or `require`, not both"),
            (self.require.as_ref().is_some_and(|own| own.within.is_some()), "`within` goes with `wait_for`"),
            (steps.len() >= MOST_STEPS, &format!("a file holds at most {MOST_STEPS} of these")),
            (
                form == FlowForm::Flow && !self.arguments.is_empty(),
                "`arguments` are for an [[effect]]; a flow has [input]",
            ),
            (
                form != FlowForm::Flow && !is_only_call,
                "an effect takes `run` or `http`, and nothing about order or undoing",
            ),
            (
                form == FlowForm::Flow
                    && self.schema.is_some()
                    && (self.question.is_none() || !self.options.is_empty()),
                "`schema` is for an [[effect]], or for a `question` with no options",
            ),
            (
                self.agent.as_ref().is_some_and(|agent| !agent.ballot.is_empty()),
                "`ballot` is no key of `agent`; use `vote`",
            ),
            (
                self.vote.is_some() && (self.undo.is_some() || self.repeat.is_some() || self.may_fail),
                "`vote` takes no `undo`, `repeat` or `may_fail`",
            ),
        ])?;
        if form == FlowForm::Tools {
            require_tool_name(&self.name)?;
            schema::require_names(&self.arguments)?;
        }
        let schema = match self.schema.take() {
            Some(written) if form == FlowForm::Flow => Some(answer_schema(written)?),
            written => written.map(|schema| self.take_arguments_from(schema)).transpose()?,
        };
        let find = |name: &String| {
            steps.iter().position(|step| step.name == *name).ok_or(format!("there is no step `{name}` above it"))
        };
        let needs: BTreeSet<_> = self.needs.iter().map(find).collect::<Result<_, _>>()?;
        let after: BTreeSet<_> = match &self.after {
            Some(names) => names.iter().map(find).collect::<Result<_, _>>()?,
            None if needs.is_empty() && form == FlowForm::Flow => steps.len().checked_sub(1).into_iter().collect(),
            None => Default::default(),
        };
        let first = self
            .repeat
            .as_ref()
            .and_then(|rounds| rounds.from.as_ref())
            .filter(|name| **name != self.name)
            .map(|name| find(&opening_name(name)).or_else(|_| find(name)))
            .transpose()?;
        let undo = self.undo.take().map(|undo| Self::undo(undo, self.env.clone(), file)).transpose()?;
        let (work, gate) = (self.work(file)?, self.approval.as_ref().map(|approval| approval.gate(file)).transpose()?);
        let at_once = |condition| Condition { within: Some(Span(SignedDuration::ZERO)), ..condition };
        let condition = self.wait_for.take().or(self.require.take().map(at_once));
        let Self { name, description, when, may_fail, repeat, arguments, once_per, per_minute, retries, vote, .. } =
            self;
        let is_join = after.len() + needs.len() > 1;
        let does_something = gate.is_some() || condition.is_some() || repeat.is_some() || is_join || vote.is_some();
        refuse_any([
            (
                work == StepAction::Nothing && !does_something,
                "it needs one of run, http, agent, emit, sleep, until, signal, question, vote, approval, wait_for and require",
            ),
            (work != StepAction::Nothing && vote.is_some(), "a step does one thing; give each a step of its own"),
        ])?;
        let (after, last) = (&after | &needs, steps.len());
        steps.push(StepSpec {
            description,
            undo,
            gate,
            condition,
            after,
            needs,
            when,
            may_fail,
            arguments,
            once_per,
            schema,
            per_minute,
            retries,
            ..StepSpec::new(name, work)
        });
        steps[last].require_sound_limits()?;
        if let Some(vote) = vote {
            return vote.expand(steps);
        }
        let Some(Rounds { until, times, .. }) = repeat else { return Ok(()) };
        let (first, candidates) = (first.unwrap_or(last), graph::earlier(steps, last).into_iter().chain([last]));
        let body: BTreeSet<_> =
            candidates.filter(|step| *step == first || graph::earlier(steps, *step).contains(&first)).collect();
        refuse_any([
            (body.is_empty(), "`repeat.from` must be a step that it comes after"),
            (!(1..=MOST_ROUNDS).contains(&times), &format!("`repeat.times` must be from 1 to {MOST_ROUNDS}")),
        ])?;
        steps[last].repeat = Some(Repeat { body, until, times });
        Ok(())
    }

    /// Returns the schema as it is enforced: an argument that it does not name is refused, unless it says otherwise.
    fn take_arguments_from(&mut self, written: Value) -> Result<Value, String> {
        let parsed = written.as_str().map_or(Ok(written.clone()), schema::read);
        let checked = parsed.and_then(|parsed| schema::require_parameters(&parsed).map(|()| parsed));
        let mut parameters = checked.map_err(|problem| format!("`schema`: {problem}"))?;
        let names = Vec::from_iter(parameters["properties"].as_object().into_iter().flat_map(Map::keys).cloned());
        refuse_any([(
            self.arguments.iter().any(|name| !names.contains(name)),
            "`arguments` may name only the properties of its `schema`",
        )])?;
        self.arguments = names;
        if parameters.get("additionalProperties").is_none() {
            parameters["additionalProperties"] = false.into();
        }
        Ok(parameters)
    }

    /// A command, or a table like a step's.
    fn undo(undo: toml::Value, env: BTreeMap<String, Text>, file: &FlowFile) -> Result<StepAction<Text>, String> {
        let unreadable = |error: toml::de::Error| format!("`undo`: {}", error.message());
        let own = ["run", "http", "emit", "env", "stdin", "timeout", "safety", "reconcile"];
        let mut table = match undo.as_table() {
            Some(table) if table.keys().all(|key| own.contains(&key.as_str())) => {
                undo.try_into().map_err(unreadable)?
            }
            Some(_) => return Err(format!("`undo` takes only {}", own.join(", "))),
            None => Self { run: undo.try_into().map_err(unreadable)?, env, ..Self::default() },
        };
        Some(table.work(file)?)
            .filter(|work| *work != StepAction::Nothing)
            .ok_or("`undo` needs `run`, `http` or `emit`".into())
    }

    fn work(&mut self, file: &FlowFile) -> Result<StepAction<Text>, String> {
        let is_call = self.run.is_some() || self.http.is_some();
        let secret_headers = self.http.iter().flat_map(|http| http.secret_headers.values());
        let is_address = |url: &str| url.starts_with("http://") || url.starts_with("https://");
        refuse_any([
            (
                !is_call && (self.safety.is_some() || self.reconcile.is_some()),
                "`safety` and `reconcile` go with `run` or `http`",
            ),
            (
                !is_call && self.signal.is_none() && self.timeout.is_some(),
                "`timeout` goes with `run`, `http` or `signal`",
            ),
            (self.run.is_none() && self.stdin.is_some(), "`stdin` goes with `run`"),
            (
                self.run.is_none() && self.reconcile.is_none() && !self.env.is_empty(),
                "`env` goes with `run` or `reconcile`",
            ),
            (self.question.is_none() && !self.options.is_empty(), "`options` go with `question`"),
            (
                self.http.as_ref().is_some_and(|http| http.body.is_some() && http.json.is_some()),
                "`http` takes `body` or `json`, not both",
            ),
            (
                self.http.as_ref().and_then(|http| http.url.literal()).is_some_and(|url| !is_address(url)),
                "`url` must start with http:// or https://",
            ),
            (
                secret_headers.into_iter().any(|name| !file.secrets.contains(name)),
                "`secret_headers` may name only what `secrets` lists",
            ),
        ])?;
        self.until.as_ref().and_then(Text::literal).map(moment).transpose()?;
        let reconcile = self.reconcile.take().map(|argv| command(argv, self.env.clone(), None)).transpose()?;
        let run = self.run.take().map(|argv| command(argv, self.env.clone(), self.stdin.take())).transpose()?;
        let (safety, timeout) = (self.safety.unwrap_or_default(), self.timeout);
        let call = |operation, usual| {
            let timeout = timeout.unwrap_or(Span(SignedDuration::from_mins(usual)));
            StepAction::Call(Box::new(ExternalCall { operation, safety, reconcile: reconcile.clone(), timeout }))
        };
        let kinds = [
            run.map(|command| call(Operation::Run(command), 60)),
            self.http.take().map(|http| call(Operation::Http(http), 1)),
            self.agent.take().map(|delegation| StepAction::Agent(delegation.into())),
            self.emit.as_deref().map(Emission::parse).transpose()?.map(StepAction::Emit),
            self.sleep.map(StepAction::Sleep),
            self.until.take().map(StepAction::Until),
            self.signal.take().map(|name| StepAction::Signal { name, timeout }),
            self.question.take().map(|text| StepAction::Question { text, options: self.options.clone() }),
        ];
        let mut kinds = kinds.into_iter().flatten();
        let work = kinds.next().unwrap_or(StepAction::Nothing);
        kinds.next().map_or(Ok(work), |_| Err("a step does one thing; give each a step of its own".into()))
    }
}

fn answer_schema(written: Value) -> Result<Value, String> {
    let parsed =
        written.as_str().map_or(Ok(written.clone()), schema::read).map_err(|problem| format!("`schema`: {problem}"))?;
    schema::require_usable(&parsed, "`schema`").map(|()| parsed).map_err(|error| error.message)
}

fn command(argv: Vec<Text>, env: BTreeMap<String, Text>, stdin: Option<Text>) -> Result<CommandLine<Text>, String> {
    let interprets = |word: &Text| {
        word.literal()
            .is_some_and(|word| regex!(r"(^|/)((ba|z|da|k|fi)?sh|python[\d.]*|node|perl|ruby)$").is_match(word))
    };
    let takes_script =
        |word: &Text| word.literal().is_some_and(|word| regex!(r"^(-[a-z]*c[a-z]*|-e|--eval)$").is_match(word));
    let mut script = argv.iter().skip_while(|word| !interprets(word)).skip(1).skip_while(|word| !takes_script(word));
    let is_spliced = script.find(|word| !takes_script(word)).is_some_and(|script| !script.expressions().is_empty());
    refuse_any([
        (
            argv.first().and_then(Text::literal).is_none_or(str::is_empty),
            "a command is a list that begins with a program's name",
        ),
        (is_spliced, r#"a value inside a script would be run as code; pass it in `env`, or as a later argument"#),
    ])?;
    Ok(CommandLine { argv, env, stdin, folder: None })
}

impl Approval {
    pub(super) fn gate(&self, file: &FlowFile) -> Result<Gate, String> {
        let is_named = |key: &PublicKey| self.of.as_ref().is_none_or(|names| names.contains(key.name()));
        let approvers: Vec<_> = file.approvers.iter().map(|key| key.get_ref().clone()).filter(is_named).collect();
        refuse_any([
            (
                self.of.as_ref().is_some_and(|names| names.len() != approvers.len()),
                "`approval.of` may name only keys that `approvers` lists",
            ),
            (
                !(1..=approvers.len()).contains(&self.need),
                "`approval.need` must be from 1 to the number of `approvers`",
            ),
        ])?;
        Ok(Gate { need: self.need, approvers, within: self.within })
    }
}
