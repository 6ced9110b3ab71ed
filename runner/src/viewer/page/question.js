// A task's question, with what each answer allows.

import { act, Session } from "./api.js";
import { Confirm, Form } from "./dialog.js";
import { visible } from "./format.js";
import { html, useContext } from "./libraries.js";

/** @type {Record<string, string>} */
const HEADINGS = { permission: "It asks for more permission", budget: "It has used up its budget" };

/** @param {{ task: TaskPage, question: Question }} props */
export function Asking({ task, question }) {
  const mayAct = useContext(Session) !== null;
  const respond = (/** @type {unknown} */ answer) => act(`tasks/${task.id}/respond`, { answer, input: question.id });
  const [approve, deny] = task.consequences ?? [];
  const said = html`<blockquote>${visible(question.text)}</blockquote>`;
  const expiry = question.expires_at && new Date(question.expires_at).toLocaleString();
  const verdicts = html`
    <div class="buttons">
      <${Confirm} label="Approve" tone="danger" send=${() => respond("approve")}>
        ${said}<p>If you approve, BID will <strong>${approve}</strong>.</p>
      <//>
      <${Confirm} label="Deny" send=${() => respond("deny")}><p>If you deny it, BID will ${deny}.</p><//>
    </div>`;
  const choices = question.options.map(({ label }) => html`<button name="answer" value=${label}>${label}</button>`);
  const text = html`<textarea name="answer" rows="1" required aria-label="Your answer"></textarea><button>Answer</button>`;
  const form = html`
    <${Form} send=${(/** @type {FormData} */ fields) => respond(fields.get("answer"))}>
      <p class="message">${choices.length ? choices : text}</p>
    <//>`;
  return html`
    <section class="callout question ${question.kind === "permission" ? "failed" : "input_required"}">
      <h3>${HEADINGS[question.kind] ?? "It asks"}</h3>
      ${said}
      <ul>
        ${question.options.map((option) => html`<li><strong>${option.label}:</strong> ${option.description}</li>`)}
        ${approve && html`<li><strong>Approve:</strong> ${approve}</li><li><strong>Deny:</strong> ${deny}</li>`}
        ${expiry && html`<li>With no answer by ${expiry}, it is denied.</li>`}
      </ul>
      ${mayAct && (approve ? verdicts : form)}
    </section>`;
}
