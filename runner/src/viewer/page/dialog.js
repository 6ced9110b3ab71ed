// Forms that act, and the dialog in which the user is asked first.

import { Refusal } from "./api.js";
import { html, useLayoutEffect, useRef, useState } from "./libraries.js";

/** @param {unknown} error */
export function problem(error) {
  const text = error instanceof Refusal ? `${error.message}\n${error.hint}` : "The Runner did not answer.";
  return html`<div class="callout failed" role="alert">${text}</div>`;
}

/**
 * Sends once however often it is submitted, and keeps what was typed if that fails.
 * @param {{ send: (fields: FormData) => Promise<unknown>, children?: unknown }} props
 */
export function Form({ send, children }) {
  const [error, setError] = useState(/** @type {unknown} */ (null));
  const isBusy = useRef(false);
  async function submit(/** @type {SubmitEvent & { currentTarget: HTMLFormElement }} */ event) {
    event.preventDefault();
    if (isBusy.current) return;
    const form = event.currentTarget;
    isBusy.current = true;
    form.ariaBusy = "true";
    setError(null);
    await send(new FormData(form, event.submitter)).then(() => form.reset(), setError);
    isBusy.current = false;
    form.ariaBusy = null;
  }
  return html`<form onSubmit=${submit}>${children}${error !== null && problem(error)}</form>`;
}

/** @param {{ title: string, close: () => void, children?: unknown }} props */
export function Dialog({ title, close, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    return () => element?.close();
  }, []);
  return html`<dialog ref=${dialog} aria-label=${title} onClose=${close}><h2>${title}</h2>${children}</dialog>`;
}

/**
 * A button that says what it will do, and asks. Cancel has the focus, so that a stray Enter does nothing.
 * @param {{ label: string, tone?: string, send: (fields: FormData) => Promise<unknown>, children?: unknown }} props
 */
export function Confirm({ label, tone = "", send, children }) {
  const [isOpen, setOpen] = useState(false);
  const close = () => setOpen(false);
  const dialog = html`
    <${Dialog} title=${label} close=${close}>
      <${Form} send=${(/** @type {FormData} */ fields) => send(fields).then(close)}>
        ${children}
        <p class="buttons">
          <button type="button" autofocus onClick=${close}>Cancel</button>
          <button class=${tone || "primary"}>${label}</button>
        </p>
      <//>
    <//>`;
  return html`<button type="button" class=${tone} onClick=${() => setOpen(true)}>${label}…</button>${isOpen && dialog}`;
}

/** A button that acts at once. @param {{ label: string, send: () => Promise<unknown> }} props */
export function Button({ label, send }) {
  return html`<${Form} send=${send}><button>${label}</button><//>`;
}

/** Goes to the task that a request has started or moved on. @param {Task} task */
export function show(task) {
  location.hash = task.id;
}
