// The tries of a --best-of, side by side.

import { Actions } from "./actions.js";
import { problem } from "./dialog.js";
import { Changes, useFiles } from "./files.js";
import { badge, badges, callout, cost, duration, verdict } from "./format.js";
import { html } from "./libraries.js";
import { useLoaded } from "./live.js";

/** @param {{ task: TaskPage, isBest: boolean }} props */
function Result({ task, isBest }) {
  const files = useFiles(task);
  return html`
    <h3 class="line"><a href="#${task.id}">${task.executor}</a> ${isBest && badge("best")} ${badges(task)}</h3>
    <p class="muted">${task.id} · ${duration(task.seconds)} · cost ${cost(task.usage.cost_usd)}</p>
    ${verdict(task) ?? callout(task.state, task.summary)}
    <${Actions} task=${task} isCompact />
    <${Changes} task=${task} files=${files} isCompact />`;
}

/** @param {{ id: string, version: string, isBest: boolean }} props */
function Try({ id, version, isBest }) {
  const { value: task, refusal } = useLoaded(`page/tasks/${id}`, version);
  return html`<section class="try">${task ? html`<${Result} task=${task} isBest=${isBest} />` : refusal && problem(refusal)}</section>`;
}

/** @param {{ task: Task, version: string }} props */
export function Contest({ task, version }) {
  const tries = task.candidates.map(
    ({ id }) => html`<${Try} key=${id} id=${id} version=${version} isBest=${id === task.winner} />`,
  );
  return html`<div class="tries">${tries}</div>`;
}
