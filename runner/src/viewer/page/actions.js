// What can be done with a task now. The Runner says that, as the commands that `bidctl` would hint at.

import { act, Session } from "./api.js";
import { Button, Confirm, Form, problem, show } from "./dialog.js";
import { callout } from "./format.js";
import { html, useContext, useState } from "./libraries.js";
import { useLoaded } from "./live.js";

/** What a command would write, found by a dry run. @param {{ route: string, fields: object }} props */
function Preview({ route, fields }) {
  const load = () => /** @type {Promise<Patch>} */ (act(route, { ...fields, dry_run: true }));
  const { value: patch, refusal } = useLoaded(route, JSON.stringify(fields), load);
  if (!patch) return refusal ? problem(refusal) : html`<p class="muted">Working out what would change…</p>`;
  return html`
    <ul class="paths">${patch.files.map((file) => html`<li>${file.change} <code>${file.path}</code></li>`)}</ul>
    ${patch.files.length === 0 && html`<p>No file needs to change.</p>`}
    ${patch.left_alone.length > 0 && html`<p>Left alone: ${patch.left_alone.join(", ")}</p>`}
    ${patch.marked.length > 0 && html`<p>With conflict markers: ${patch.marked.join(", ")}</p>`}
    ${patch.warnings.map((warning) => callout("needs_recovery", warning))}`;
}

/** Apply, undo or redo. @param {{ task: Task, verb: string, label: string }} props */
function Rewrite({ task, verb, label }) {
  const [markers, setMarkers] = useState(false);
  const route = `tasks/${task.id}/${verb}`;
  return html`
    <${Confirm} label=${label} tone=${verb === "undo" ? "danger" : "primary"} send=${() => act(route, { markers })}>
      <p>This writes in <code>${task.dir}</code>:</p>
      <${Preview} route=${route} fields=${{ markers }} />
      <label class="check">
        <input type="checkbox" checked=${markers} onChange=${() => setMarkers(!markers)} />
        Write what does not merge between conflict markers
      </label>
    <//>`;
}

/** @param {Task} task */
function branchButton(task) {
  const [route, name] = [`tasks/${task.id}/apply`, task.branch?.name ?? `bid/${task.id.slice(0, 4).toLowerCase()}`];
  const send = (/** @type {FormData} */ fields) => act(route, { branch: fields.get("branch") });
  return html`
    <${Confirm} label="Commit to a branch" send=${send}>
      <p>This makes one commit, and leaves your files and your index alone.</p>
      <label>Branch <input name="branch" required defaultValue=${name} /></label>
      <${Preview} route=${route} fields=${{ branch: name }} />
    <//>`;
}

/** The control for one command, if the command has one here. @param {Task} task @param {string} command */
function control(task, command) {
  const [, verb = "", subject = "", flag] = command.split(" ");
  const send = () => act(`tasks/${task.id}/${verb}`).then(show);
  if (verb === "apply" && flag === "--branch") return branchButton(task);
  if (flag !== undefined) return null;
  switch (verb) {
    case "status":
      return html`<a class="button" href="#${subject}">Go to ${subject}</a>`;
    case "dispatch":
      return html`<${Button} label="Start" send=${send} />`;
    case "recover":
      return html`<${Button} label="Recover" send=${send} />`;
    case "retry":
      return html`<${Button} label="Retry" send=${send} />`;
    case "rebase":
      return html`<${Button} label="Rebase" send=${send} />`;
    case "apply":
      return html`<${Rewrite} task=${task} verb="apply" label="Apply" />`;
    case "undo":
      return html`<${Rewrite} task=${task} verb="undo" label="Undo" />`;
    case "redo":
      return html`<${Rewrite} task=${task} verb="redo" label="Redo" />`;
    case "close":
      return html`
        <${Confirm} label="Close" tone="danger" send=${send}>
          <p>This ends the task, its processes and the tasks that it started. The files that it has changed stay.</p>
        <//>`;
    default:
      return null;
  }
}

/** @param {Task} task */
export function takesMessages(task) {
  return task.next.some((command) => command.startsWith("task send "));
}

/** @param {Task} task */
function messageBox(task) {
  const send = (/** @type {FormData} */ fields) =>
    act(`tasks/${task.id}/send`, { message: fields.get("message"), interrupt: fields.has("interrupt") }).then(show);
  const prompt = ["running", "pending"].includes(task.state) ? "Correct it" : "Go on with it";
  return html`
    <${Form} send=${send}>
      <p class="message">
        <textarea name="message" rows="1" required aria-label=${prompt} placeholder="${prompt}…"></textarea>
        <button>Send</button>
        ${task.state === "running" && html`<button name="interrupt">Interrupt and send</button>`}
      </p>
    <//>`;
}

/** @param {{ task: Task, isCompact?: boolean }} props */
export function Actions({ task, isCompact }) {
  const mayAct = useContext(Session) !== null;
  const commands = html`<ul class="commands">${task.next.map((it) => html`<li key=${it}><code>bidctl ${it}</code></li>`)}</ul>`;
  if (task.next.length === 0) return null;
  if (!mayAct) return html`<section class="actions" aria-label="Next steps of ${task.id}">${commands}</section>`;
  return html`
    <section class="actions" aria-label="Next steps of ${task.id}">
      <div class="buttons">${task.next.map((command) => html`<span key=${command}>${control(task, command)}</span>`)}</div>
      ${!isCompact && takesMessages(task) && messageBox(task)}
      ${!isCompact && html`<details><summary>In a terminal</summary>${commands}</details>`}
    </section>`;
}
