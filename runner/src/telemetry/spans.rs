//! Spans, worked out from a task's entries, so that a crash loses none and the main path knows nothing of them.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use bid_core::config::Api;
use bid_core::conversation::ConversationEvent;
use bid_core::flow::{EffectEvent, StepPhase};
use bid_core::journal::Entry;
use bid_core::outcome::State;
use bid_core::run::{Program, Role};
use bid_core::task::{Event, Task};
use bid_core::team::LoopEvent;
use bid_core::usage::Usage;
use bid_core::{Digest, TaskId};
use jiff::Timestamp;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::SpanData;

/// A task that is retried has a further span. The tasks that it dispatches hang from the first.
const FIRST_LIFE: u32 = 1;
/// Only calls to a model or an agent have this attribute.
const OPERATION: &str = "gen_ai.operation.name";

/// A span that has begun. Its id comes from the entry that began it.
#[derive(Clone)]
struct Open {
    id: SpanId,
    name: String,
    at: Timestamp,
}

struct SpanBuilder {
    task: Task,
    life: Open,
    role: Option<(Role, Open)>,
    /// When the model call or the run under way began.
    since: Timestamp,
    step_runs: BTreeMap<usize, Open>,
    ended: Vec<SpanData>,
}

fn span_id(task: TaskId, kind: &str, entry: u32) -> SpanId {
    let digest = Digest::of(format!("{task} {kind} {entry}"));
    SpanId::from_bytes(std::array::from_fn(|at| digest.0[at]))
}

/// Those that ended since the stop before the last entry, which is itself a stop.
pub fn newest(id: TaskId, entries: Vec<Entry<Event>>) -> Vec<SpanData> {
    let mut entries = entries.into_iter();
    let Some(Entry { event: Event::Submitted(spec), at, .. }) = entries.next() else { return Vec::new() };
    let life = Open { id: span_id(id, "task", FIRST_LIFE), name: "task".into(), at };
    let mut walk = SpanBuilder {
        task: Task::new(id, *spec, at),
        life,
        role: None,
        since: at,
        step_runs: BTreeMap::new(),
        ended: Vec::new(),
    };
    let mut newest = Vec::new();
    for entry in entries {
        let (stops, at) = (matches!(entry.event, Event::Stopped { .. }), entry.at);
        walk.before(&entry);
        walk.task.apply(entry);
        walk.after(at);
        if stops {
            newest = std::mem::take(&mut walk.ended);
        }
    }
    newest
}

impl SpanBuilder {
    fn before(&mut self, Entry { number, at, event }: &Entry<Event>) {
        let (id, at) = (self.task.id, *at);
        let open = |kind: &str, name: String, at| Open { id: span_id(id, kind, *number), name, at };
        let role = match event {
            Event::Loop(LoopEvent::Asked(prompt)) => Some(prompt.role),
            Event::RunClaimed(run) => run.program.agent().map(|launch| launch.role),
            _ => None,
        };
        if let Some(role) = role.filter(|role| self.role.as_ref().is_none_or(|(current, _)| current != role)) {
            self.end_role(at);
            self.role = Some((role, open("role", role.to_string(), at)));
        }
        let parent = self.role.as_ref().map_or(self.life.id, |(_, role)| role.id);
        match event {
            Event::Started { .. } | Event::RunClaimed(_) | Event::Loop(LoopEvent::Asked(_)) => self.since = at,
            Event::Resumed(_) if self.task.state.is_final() => self.life = open("task", "task".into(), at),
            Event::Loop(LoopEvent::Answered(reply)) | Event::Conversation(ConversationEvent::Replied(reply)) => {
                let executor = self.task.executor(self.role.as_ref().map_or(Role::Worker, |(role, _)| *role));
                let endpoint = executor.endpoints().nth(reply.endpoint.map_or(0, |number| number - 1));
                let model = endpoint.and_then(|endpoint| endpoint.model());
                let provider = match model.map(|model| model.api).unwrap_or_default() {
                    Api::OpenAi => "openai",
                    Api::Anthropic => "anthropic",
                    Api::Gemini => "gcp.gemini",
                };
                let model = model.map_or("", |model| &model.name).to_owned();
                let facts = [
                    KeyValue::new(OPERATION, "chat"),
                    KeyValue::new("gen_ai.provider.name", provider),
                    KeyValue::new("gen_ai.request.model", model.clone()),
                    KeyValue::new("bid.executor", executor.name.clone()),
                ];
                self.end(
                    open("call", format!("chat {model}"), self.since),
                    parent,
                    at,
                    [facts.into(), used(&reply.usage)].concat(),
                    None,
                );
            }
            Event::Conversation(_) | Event::Loop(LoopEvent::Briefed { .. } | LoopEvent::Looked(_)) => self.since = at,
            Event::RunEnded { result, .. } => {
                let mut facts = used(&result.usage);
                let (name, parent) = match self.task.run.as_ref().map(|run| &run.program) {
                    Some(Program::Agent(launch)) => {
                        let agent = &self.task.executor(launch.role).name;
                        facts.push(KeyValue::new(OPERATION, "invoke_agent"));
                        facts.extend(
                            ["gen_ai.agent.name", "gen_ai.provider.name"].map(|key| KeyValue::new(key, agent.clone())),
                        );
                        (format!("invoke_agent {agent}"), parent)
                    }
                    Some(Program::Check { .. } | Program::Baseline { .. }) => ("check".into(), self.life.id),
                    _ => ("command".into(), parent),
                };
                let fault = (!result.exited_cleanly()).then(|| result.exit.to_string());
                self.end(open("run", name, self.since), parent, at, facts, fault);
            }
            Event::Effect(EffectEvent::Began { step_run, label, .. }) => {
                drop(self.step_runs.insert(*step_run, open("effect", format!("effect {label}"), at)))
            }
            Event::Loop(
                LoopEvent::Proposed { .. }
                | LoopEvent::Reviewed { .. }
                | LoopEvent::Planned { .. }
                | LoopEvent::Reconciled { .. },
            ) => self.end_role(at),
            Event::Stopped { outcome, .. } => {
                self.end_role(at);
                if outcome.state.is_final() {
                    let parent =
                        self.task.spec.parent.map_or(SpanId::INVALID, |parent| span_id(parent, "task", FIRST_LIFE));
                    let fault = match outcome.reason {
                        Some(reason) if outcome.state == State::Failed => Some(reason.to_string()),
                        _ => None,
                    };
                    self.end(
                        self.life.clone(),
                        parent,
                        at,
                        vec![KeyValue::new("bid.state", outcome.state.to_string())],
                        fault,
                    );
                }
            }
            _ => {}
        }
    }

    fn after(&mut self, at: Timestamp) {
        let step_runs = &self.task.effects().step_runs;
        for (position, open) in
            Vec::from_iter(self.step_runs.extract_if(.., |position, _| step_runs[*position].phase == StepPhase::Over))
        {
            let step_run = &self.task.effects().step_runs[position];
            let facts = vec![
                KeyValue::new("bid.effect.key", step_run.key.clone()),
                KeyValue::new("bid.effect.kind", step_run.work.kind()),
            ];
            let fault = (!step_run.succeeded()).then(|| step_run.state().to_string());
            self.end(open, self.life.id, at, facts, fault);
        }
    }

    fn end_role(&mut self, at: Timestamp) {
        if let Some((_, open)) = self.role.take() {
            self.end(open, self.life.id, at, Vec::new(), None);
        }
    }

    fn end(&mut self, open: Open, parent: SpanId, at: Timestamp, mut attributes: Vec<KeyValue>, fault: Option<String>) {
        // The first task in its chain, so that all that one dispatches is in its trace.
        let links = self.task.spec.grant.links();
        let root = links.iter().find(|link| link.holder.task().is_some()).unwrap_or(&links[0]).digest();
        let trace = TraceId::from_bytes(std::array::from_fn(|at| root.0[at]));
        attributes.push(KeyValue::new("bid.task", self.task.id.to_string()));
        self.ended.push(SpanData {
            span_context: SpanContext::new(trace, open.id, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: parent,
            parent_span_is_remote: false,
            span_kind: if attributes.iter().any(|it| it.key.as_str() == OPERATION) {
                SpanKind::Client
            } else {
                SpanKind::Internal
            },
            name: open.name.into(),
            start_time: system_time(open.at),
            end_time: system_time(at),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: fault.map_or(Status::Unset, Status::error),
            instrumentation_scope: InstrumentationScope::builder("bid").build(),
        });
    }
}

fn used(usage: &Usage) -> Vec<KeyValue> {
    let counts = [
        ("gen_ai.usage.input_tokens", usage.input_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
    ];
    let counts = counts
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| KeyValue::new(name, count.cast_signed()));
    counts.chain(usage.cost_usd.map(|usd| KeyValue::new("bid.cost_usd", usd))).collect()
}

fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + time.as_duration().unsigned_abs()
}
