// The form that starts a task.

import { act } from "./api.js";
import { Dialog, Form, show } from "./dialog.js";
import { html, useState } from "./libraries.js";

/** @type {Record<string, string>} */
const ALLOWS = {
  full: "Let it run with no sandbox, and do anything that I can do on this machine",
  inherit: "Let it do whatever its own settings allow, which may be anything that I can do",
};

/** @param {{ choices: Choices, close: () => void }} props */
function StartForm({ choices, close }) {
  const [executor, setExecutor] = useState(choices.default_executor);
  const [permission, setPermission] = useState("safe");
  // A retry of a request that got no answer must not start a second task.
  const [key] = useState(() => `viewer-${crypto.randomUUID()}`);
  const unconfined =
    choices.unconfined.includes(executor) && `Let ${executor} run with no sandbox, since it has no real safe mode`;
  const allows = ALLOWS[permission] ?? unconfined;
  async function send(/** @type {FormData} */ fields) {
    const checks = String(fields.get("checks"))
      .split("\n")
      .filter((check) => check.trim());
    const [prompt, dir, isolate] = [fields.get("prompt"), fields.get("dir"), fields.has("isolate")];
    show(await act("tasks", { prompt, dir, executor, permission, checks, isolate, in_place: !isolate, key }));
    close();
  }
  const select = (
    /** @type {string} */ label,
    /** @type {string} */ value,
    /** @type {string[]} */ options,
    /** @type {(value: string) => void} */ set,
  ) => html`
    <label>${label}
      <select aria-label=${label} value=${value} onChange=${(/** @type {{ currentTarget: HTMLSelectElement }} */ event) => set(event.currentTarget.value)}>
        ${options.map((option) => html`<option value=${option}>${option}</option>`)}
      </select>
    </label>`;
  return html`
    <${Form} send=${send}>
      <label>What to do <textarea name="prompt" rows="4" required autofocus></textarea></label>
      <label>Folder <input name="dir" required defaultValue=${choices.dir ?? ""} /></label>
      ${select("Executor", executor, choices.executors, setExecutor)}
      <label>Checks that must pass, one a line <textarea name="checks" rows="1"></textarea></label>
      ${select("Permission", permission, ["safe", "inherit", "full"], setPermission)}
      <label class="check"><input type="checkbox" name="isolate" defaultChecked /> Work in a private copy</label>
      ${allows && html`<label key=${allows} class="check callout failed"><input type="checkbox" required /> ${allows}</label>`}
      <p class="buttons"><button type="button" onClick=${close}>Cancel</button><button class="primary">Start</button></p>
    <//>`;
}

/** @param {{ choices: Choices }} props */
export function NewTask({ choices }) {
  const [isOpen, setOpen] = useState(false);
  const close = () => setOpen(false);
  return html`
    <button type="button" class="primary" onClick=${() => setOpen(true)}>New task</button>
    ${isOpen && html`<${Dialog} title="New task" close=${close}><${StartForm} choices=${choices} close=${close} /><//>`}`;
}
