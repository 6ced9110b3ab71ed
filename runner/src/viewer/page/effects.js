// A task's side effects, with their approvals and unknown outcomes.

import { act, Session } from "./api.js";
import { Confirm } from "./dialog.js";
import { badge, visible, words } from "./format.js";
import { html, useContext } from "./libraries.js";

/** @param {Gate} gate */
function seats(gate) {
  const seat = (/** @type {string} */ name) => {
    if (gate.approved.includes(name)) return html`<span class="badge done">${name} approved</span>`;
    if (gate.denied.includes(name)) return html`<span class="badge failed">${name} denied</span>`;
    return html`<span class="badge pending">${name} has not decided</span>`;
  };
  const until = gate.deadline ? `, by ${new Date(gate.deadline).toLocaleString()}` : "";
  return html`<p class="line">Needs ${gate.need} of ${gate.approvers.length}${until} ${gate.approvers.map(seat)}</p>`;
}

/** @param {Task} task @param {Gate} gate @param {string[]} keys Those on this machine. */
function approval(task, gate, keys) {
  const undecided = gate.approvers.filter((name) => !gate.approved.includes(name) && !gate.denied.includes(name));
  const sign = (/** @type {string} */ key, /** @type {boolean} */ approved) => () =>
    act(`tasks/${task.id}/sign`, { request: gate.request, key, approved });
  const work = html`<pre tabindex="0">${visible(JSON.stringify(gate.request.work, null, 2))}</pre>`;
  const buttons = (/** @type {string} */ key) => html`
    <${Confirm} key="approve ${key}" label="Approve as ${key}" tone="danger" send=${sign(key, true)}>
      <p>Your signature lets exactly this happen in <code>${gate.request.dir}</code>, outside any sandbox:</p>${work}
    <//>
    <${Confirm} key="deny ${key}" label="Deny as ${key}" send=${sign(key, false)}><p>A denial of this is final:</p>${work}<//>`;
  const own = undecided.filter((name) => keys.includes(name));
  return own.length
    ? own.map(buttons)
    : html`<span class="muted">No key that is still needed is on this machine.</span>`;
}

/** @param {Task} task @param {StepRun} run */
function settlement(task, run) {
  const settle = (/** @type {boolean} */ happened) => (/** @type {FormData} */ fields) =>
    act(`tasks/${task.id}/recover`, { step: run.step, happened, output: fields.get("output") || null });
  return html`
    <${Confirm} label="It happened" send=${settle(true)}>
      <p>The task goes on as if <code>${run.action}</code> had succeeded, and never runs it.</p>
      <label>What it would have printed, if later steps use that <input name="output" /></label>
    <//>
    <${Confirm} label="It did not happen" tone="danger" send=${settle(false)}>
      <p>This runs <code>${run.action}</code> again. If it did happen, it will then have happened twice.</p>
    <//>`;
}

/** @param {{ task: Task }} props */
export function Effects({ task }) {
  const session = useContext(Session);
  const controls = (/** @type {StepRun} */ run) => {
    if (session && run.state === "awaiting_approval" && run.gate) return approval(task, run.gate, session.keys);
    return session && run.state === "unknown" && task.state === "needs_recovery" && settlement(task, run);
  };
  const item = (/** @type {StepRun} */ run) => html`
    <li key=${run.step}>
      <p class="line">
        <strong>${run.step}</strong> ${badge(run.state)} <code>${visible(run.action)}</code>
        ${run.task && html`<a href="#${run.task}">${run.task}</a>`}
        <span class="muted end">${words(run.safety ?? "")}</span>
      </p>
      ${run.gate && seats(run.gate)}
      <div class="buttons">${controls(run)}</div>
    </li>`;
  return html`<section><h3>Effects</h3><ul class="effects card">${task.effects.map(item)}</ul></section>`;
}
