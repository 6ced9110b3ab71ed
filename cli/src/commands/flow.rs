//! `flow`, `signal` and `effect`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use bid_core::api::{self, EffectCall, EffectView, Instruction, Submission, TaskView};
use bid_core::flow::analysis::{Assertion, after_a_crash};
use bid_core::flow::{EXAMPLE, FlowDefinition, FlowForm, StepRunState, StepSpec};
use bid_core::{Code, Error, IoContext, Result, limits};
use serde::Serialize;

use crate::args::flow::{Effect, FlowCheck, FlowRequest, Signal};
use crate::args::{parent_task, read_file, read_grant};
use crate::client::{Client, task_route};
use crate::output::{self, Output};

/// The file is read here too, so that an error can name it and its secrets can be sent.
pub fn submission(client: &Client, file: &Path) -> Result<Submission> {
    let (prompt, mut env) = (read_file(file, limits::PROMPT_BYTES)?, client.variables()?);
    let definition = FlowDefinition::parse_as(FlowForm::Flow, &prompt, &file.to_string_lossy())?;
    let (files, secrets) = named_files(&definition, file)?;
    env.inherit(definition.secrets.iter().chain(&secrets));
    Ok(Submission { prompt, flow: true, files, parent: parent_task(), env, ..Submission::default() })
}

/// The tools and schemas that a flow's agent steps name, found from the flow's own folder, and the secrets that they need.
fn named_files(flow: &FlowDefinition, file: &Path) -> Result<(BTreeMap<String, String>, BTreeSet<String>)> {
    let (mut files, mut secrets) = (BTreeMap::new(), BTreeSet::new());
    let read = |name: &str| read_file(&file.with_file_name("").join(name), limits::PROMPT_BYTES);
    for step in flow.steps.iter().filter_map(StepSpec::delegation) {
        if let Some(name) = &step.tools {
            let source = read(name)?;
            secrets.extend(FlowDefinition::parse_as(FlowForm::Tools, &source, name)?.secrets);
            files.insert(name.clone(), source);
        }
        if let Some(name) = step.output_schema.as_ref().and_then(|schema| schema.as_str()) {
            files.insert(name.into(), read(name)?);
        }
    }
    Ok((files, secrets))
}

pub async fn submit(
    client: &Client,
    FlowRequest { file, place, inputs, grant, key, after, title, authority }: FlowRequest,
) -> Result<TaskView> {
    let (inputs, after) = (inputs.into_iter().collect(), after.as_deref().map(str::parse).transpose()?);
    client
        .post(
            "/v1/tasks",
            &place.locate(Submission {
                inputs,
                grant: grant.as_deref().map(read_grant).transpose()?,
                key,
                after,
                title,
                ladder: authority.ladder,
                on_behalf_of: authority.on_behalf_of,
                ..submission(client, &file)?
            })?,
        )
        .await
}

pub fn init(file: &Path, output: Output) -> Result<()> {
    if file.exists() {
        return Err(Error::new(Code::Conflict, format!("{} exists already", file.display()), "Give another name."));
    }
    std::fs::File::create_new(file).and_then(|mut new| new.write_all(EXAMPLE.as_bytes())).at("write", file)?;
    output.show(&serde_json::json!({"file": file}), |_| format!("Wrote {0}. Try: bidctl flow run {0}", file.display()))
}

#[derive(Serialize)]
struct FlowReport {
    ok: bool,
    digest: bid_core::Digest,
    steps: Vec<StepFinding>,
    assertions: Vec<Assertion>,
    weakened: Vec<String>,
    mermaid: String,
}

#[derive(Serialize)]
struct StepFinding {
    name: String,
    kind: String,
    after_a_crash: &'static str,
    approval: Option<String>,
    condition: Option<String>,
    undo: bool,
}

pub fn read(file: &Path) -> Result<FlowDefinition> {
    FlowDefinition::parse(&read_file(file, limits::PROMPT_BYTES)?, &file.to_string_lossy())
}

pub fn check(FlowCheck { file, assertions, diff, mermaid }: &FlowCheck, output: Output) -> Result<ExitCode> {
    let flow = read(file)?;
    let (files, _) = named_files(&flow, file)?;
    flow.steps
        .iter()
        .filter_map(StepSpec::delegation)
        .try_for_each(|step| Submission::of_step(&step, &files).map(drop))?;
    let test =
        |claim: &String| flow.test(claim).map_err(|problem| Error::new(Code::Usage, problem, "Correct the --assert."));
    let assertions = flow.assertions.iter().chain(assertions).map(test).collect::<Result<Vec<_>>>()?;
    let weakened = diff.as_deref().map(read).transpose()?.map(|old| flow.weakened_since(&old)).unwrap_or_default();
    let step = |step: &StepSpec| StepFinding {
        name: step.name.clone(),
        kind: step.work.kind(),
        after_a_crash: after_a_crash(&step.work),
        approval: step.gate.as_ref().map(ToString::to_string),
        condition: step.condition.as_ref().map(ToString::to_string),
        undo: step.undo.is_some(),
    };
    let ok = weakened.is_empty() && assertions.iter().all(|assertion| assertion.counterexample.is_none());
    let findings = FlowReport {
        ok,
        digest: flow.source,
        steps: flow.steps.iter().map(step).collect(),
        assertions,
        weakened,
        mermaid: flow.mermaid(),
    };
    output.show(&findings, |findings| if *mermaid { findings.mermaid.clone() } else { findings.text() })?;
    Ok(u8::from(!ok).into())
}

impl FlowReport {
    fn text(&self) -> String {
        let width = self.steps.iter().map(|step| step.name.chars().count()).max().unwrap_or(0);
        let steps = self.steps.iter().map(|StepFinding { name, kind, after_a_crash, approval, condition, undo }| {
            let approval = String::from_iter(approval.iter().chain(condition).map(|gate| format!(", needs {gate}")));
            format!(
                "{name:<width$}  {kind}{approval}{}. After a crash, {after_a_crash}.",
                if *undo { ", can be undone" } else { "" }
            )
        });
        let assertions = self.assertions.iter().map(|Assertion { claim, counterexample }| match counterexample {
            None => format!("holds: {claim}"),
            Some(path) => format!("FAILS: {claim}\n  counterexample: {}", path.join(" -> ")),
        });
        let weakened = self.weakened.iter().map(|finding| format!("WEAKENED: {finding}"));
        Vec::from_iter(steps.chain(assertions).chain(weakened).chain([format!("Digest: {}", self.digest)])).join("\n")
    }
}

pub async fn signal(client: &Client, Signal { id, name, data, key }: Signal, output: Output) -> Result<()> {
    let signal = api::Signal { name: name.clone(), key: key.unwrap_or_default(), data: data.unwrap_or_default() };
    let view = client.instruct(&id, "/signal", Instruction { signal: Some(signal), ..Instruction::default() }).await?;
    output.show(&view, |view| format!("{} has the signal {name}.", view.id))
}

pub async fn call_effect(client: &Client, call: &EffectCall) -> Result<EffectView> {
    let outside = || {
        Error::new(Code::InvalidRequest, "only a task's own agent calls its effects", "Submit a task with --effects.")
    };
    // Calling again is safe, so a Runner that dies meanwhile need not trouble the agent.
    client
        .persist(async || {
            client.post(&task_route(&parent_task().ok_or_else(outside)?.to_string(), "/effects")?, call).await
        })
        .await
}

pub async fn effect(client: &Client, Effect { name, arguments }: Effect, output: Output) -> Result<ExitCode> {
    let arguments = arguments.into_iter().map(|(name, value)| (name, value.into())).collect();
    let view = call_effect(client, &EffectCall { name, arguments }).await?;
    let (step_run, again) = (&view.step_run, if view.repeated { ", from an earlier call" } else { "" });
    if !output.json && (step_run.state != StepRunState::Done || view.repeated) {
        output::note(
            format!(
                "{} is {}{again}. {}",
                step_run.step,
                step_run.state,
                step_run.detail.as_deref().unwrap_or_default()
            )
            .trim_end(),
        );
    }
    output.show(&view, |view| view.step_run.output.clone().unwrap_or_default())?;
    Ok(u8::from(step_run.state != StepRunState::Done).into())
}
