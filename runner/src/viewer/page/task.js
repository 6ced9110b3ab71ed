// One task, kept up to date.

import { Actions } from "./actions.js";
import { Contest } from "./contest.js";
import { problem } from "./dialog.js";
import { Effects } from "./effects.js";
import { Changes, useFiles } from "./files.js";
import { badges, callout, cost, duration, MARKS, verdict, visible } from "./format.js";
import { Graph } from "./graph.js";
import { html, useState } from "./libraries.js";
import { useLoaded, useTicks } from "./live.js";
import { Output } from "./output.js";
import { Asking } from "./question.js";
import { Timeline } from "./timeline.js";

/** @param {TaskPage} task @param {number} files */
function heading(task, files) {
  const facts = {
    Executor: task.executor,
    Runner: task.runner ?? undefined,
    Time: duration(task.seconds),
    "Tokens in / out": `${task.usage.input_tokens.toLocaleString()} / ${task.usage.output_tokens.toLocaleString()}`,
    Cost: cost(task.usage.cost_usd),
    Files: files,
    Permission: task.flow ? undefined : task.permission,
    Branch: task.branch?.name,
  };
  const relatives = { after: task.previous, "continued by": task.continued_by, "part of": task.parent };
  return html`
    <header>
      <p class="line"><code>${task.id}</code> ${badges(task)} <span class="muted now">${task.activity ?? task.waiting}</span></p>
      <h2>${task.title}</h2>
      <p class="line muted">
        ${task.dir} ${Object.entries(relatives).map(([lead, id]) => id && html`<a href="#${id}">${lead} ${id}</a>`)}
      </p>
      <dl>
        ${Object.entries(facts).map(([name, value]) => value !== undefined && html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}
      </dl>
    </header>`;
}

/** How it ended. A summary of several lines holds a program's output, whose end matters most. @param {TaskPage} task */
function outcome(task) {
  const [lead, ...rest] = (task.summary ?? "").trim().split("\n");
  const output =
    rest.length > 0 &&
    html`<${Output} pieces=${[{ key: 0, text: rest.join("\n") }]} label="The rest of the summary" />`;
  // The loop's summary of one item only repeats the request, and the verdict below says the rest.
  if (task.evidence !== null && task.summary?.endsWith(`: ${task.title}`)) return null;
  const tone = task.evidence !== null && !task.confirmed ? "pending" : task.state;
  return lead ? callout(`summary ${tone}`, html`${visible(lead)}${output}`) : null;
}

/** @param {TaskPage} task */
function notes(task) {
  const tests = task.tests_changed.join(", ");
  const warnings = [
    tests && `It changed existing tests, or what its checks run: ${tests}`,
    ...task.warnings,
    ...task.denied.map((call) => `It was denied: ${call}`),
    task.hint,
  ];
  const facts = [
    task.answer !== task.summary && task.answer,
    ...task.examples.map(
      (it) => `${it.code}. Before the work it ${it.before}. ${it.passed ? "It passes now" : "It does not pass"}.`,
    ),
    ...task.unread.map((message) => `Not read yet: ${message}`),
  ];
  return [
    facts.map((fact) => fact && callout("pending", visible(fact))),
    warnings.map((warning) => warning && callout("needs_recovery", visible(warning))),
  ];
}

/** @param {TaskPage} task */
function plan(task) {
  const item = (/** @type {Task["steps"][number]} */ { state, description, executor }) => html`
    <li class=${state}>
      <span class="mark" aria-hidden="true">${MARKS[state] ?? "○"}</span> ${description}
      <span class="muted end">${state}${executor && ` · ${executor}`}</span>
    </li>`;
  // A plan of one item only repeats the request.
  return (
    task.steps.length > 1 && html`<section><h3>Plan</h3><ul class="plan card">${task.steps.map(item)}</ul></section>`
  );
}

/** @param {{ task: TaskPage }} props */
function Details({ task }) {
  const isOver = !["pending", "running"].includes(task.state);
  /** @type {{ value?: { problem: string | null } }} */
  const { value: audit } = useLoaded(`v1/tasks/${task.id}/verdict`, isOver && task.revision);
  const verified = "Its evidence verifies: every entry is in the signed journal, and follows the rules.";
  const check = (/** @type {Task["checks"][number]} */ { command, passed }) =>
    html`<li><code>${command}</code><span class="muted end">${passed === null ? "not run" : passed ? "passed" : "failed"}</span></li>`;
  const row = (/** @type {Task["spend"][number]} */ by) => {
    const cells = [
      by.role,
      by.executor,
      by.calls,
      by.input_tokens,
      by.cached_tokens,
      by.output_tokens,
      cost(by.cost_usd),
    ];
    return html`<tr>${cells.map((cell) => html`<td>${cell.toLocaleString()}</td>`)}</tr>`;
  };
  const spending = html`
    <h3>Who did what</h3>
    <div class="card wide" tabindex="0" role="group" aria-label="Who did what">
      <table>
        <tr>${["Role", "Executor", "Calls", "In", "Cached", "Out", "Cost"].map((name) => html`<th>${name}</th>`)}</tr>
        ${task.spend.map(row)}
      </table>
    </div>`;
  return html`
    <h3>Request</h3>
    <${Output} pieces=${[{ key: 0, text: task.request }]} label="The request" fromStart />
    ${task.checks.length > 0 && html`<h3>Checks</h3><ul class="plan card">${task.checks.map(check)}</ul>`}
    ${task.spend.length > 0 && spending}
    ${audit && isOver && html`<h3>Audit</h3>${callout(audit.problem ? "failed" : "completed", audit.problem ?? verified)}`}`;
}

/** @param {{ task: TaskPage, live: Live }} props */
function Loaded({ task, live }) {
  const files = useFiles(task);
  const count = files.value?.length ?? task.files_changed;
  const [tab, setTab] = useState(task.state === "completed" && task.files_changed > 0 ? "Changes" : "Activity");
  const tabs = ["Activity", "Changes", "Details"].map(
    (name) => html`
      <button type="button" aria-pressed=${name === tab} onClick=${() => setTab(name)}>
        ${name}${name === "Changes" && ` ${count}`}
      </button>`,
  );
  return html`
    ${heading(task, count)}
    ${task.question ? html`<${Asking} key=${task.question.id} task=${task} question=${task.question} />` : outcome(task)}
    ${task.candidates.length === 0 && verdict(task)}
    ${notes(task)}
    <${Actions} task=${task} />
    ${task.flow ? html`<${Graph} task=${task} />` : plan(task)}
    ${task.effects.length > 0 && html`<${Effects} task=${task} />`}
    ${task.candidates.length > 0 && html`<${Contest} task=${task} version=${live.version} />`}
    <div class="tabs">${tabs}</div>
    <div hidden=${tab !== "Activity"}><${Timeline} live=${live} /></div>
    <div hidden=${tab !== "Changes"}><${Changes} task=${task} files=${files} /></div>
    ${tab === "Details" && html`<${Details} task=${task} />`}`;
}

/** @param {{ id: string, live: Live }} props */
export function TaskPanel({ id, live }) {
  const [isRunning, setRunning] = useState(false);
  // Its time and its tokens grow between entries.
  const ticks = useTicks(isRunning ? 1000 : null);
  /** @type {{ value?: TaskPage, refusal?: import("./api.js").Refusal }} */
  const { value: task, refusal } = useLoaded(`page/tasks/${encodeURIComponent(id)}`, `${live.version} ${ticks}`);
  if (isRunning !== (task?.state === "running")) setRunning(!isRunning);
  return task ? html`<${Loaded} key=${task.id} task=${task} live=${live} />` : refusal && problem(refusal);
}
