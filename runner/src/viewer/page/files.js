// A task's changes: a tree of its files, and a card for each.

import { takesMessages } from "./actions.js";
import { request, Session, withQuery } from "./api.js";
import { Comments, SendComments, useComments } from "./comments.js";
import { problem } from "./dialog.js";
import { arrowKeys, badge, counted, lastName, visible } from "./format.js";
import { html, useContext, useMemo, useState } from "./libraries.js";
import { Lines } from "./lines.js";
import { useLoaded, useTicks } from "./live.js";

/** Only comparing the folder shows what a running program has written. */
const COMPARE_MS = 2000;

/** @param {Task} task @returns {{ value?: FileReview[], refusal?: import("./api.js").Refusal }} */
export function useFiles(task) {
  const ticks = useTicks(task.state === "running" ? COMPARE_MS : null);
  return useLoaded(`page/tasks/${task.id}/files`, `${task.revision} ${ticks}`);
}

/** @param {string} id @param {FileReview} file */
function anchor(id, file) {
  return `${id}/${encodeURIComponent(file.path)}`;
}

/** @param {FileReview} file */
function lineCounts({ added, removed }) {
  return html`<span class="end"><span class="plus">+${added}</span> <span class="minus">−${removed}</span></span>`;
}

/** @param {{ id: string, file: FileReview }} props */
function LargeFile({ id, file }) {
  const route = withQuery(`page/tasks/${id}/files`, { path: file.path });
  const { value, refusal } = useLoaded(
    route,
    file.version,
    () => /** @type {Promise<FileReview[]>} */ (request(route)),
  );
  const hunks = value?.[0]?.hunks;
  if (hunks) return html`<${Lines} hunks=${hunks} path=${file.path} />`;
  return refusal ? problem(refusal) : html`<p class="empty muted">Loading…</p>`;
}

/** @param {{ id: string, file: FileReview }} props */
function Card({ id, file }) {
  const [isOpen, setOpen] = useState(true);
  const [isAsked, setAsked] = useState(false);
  function body() {
    if (file.remark) return html`<p class="empty muted">${file.remark}</p>`;
    if (file.hunks) return html`<${Lines} hunks=${file.hunks} path=${file.path} />`;
    if (isAsked) return html`<${LargeFile} id=${id} file=${file} />`;
    const label = `Show ${counted(file.added + file.removed, "changed line")}`;
    return html`<p class="empty"><button type="button" onClick=${() => setAsked(true)}>${label}</button></p>`;
  }
  return useMemo(
    () => html`
      <article class="file card">
        <button type="button" id=${anchor(id, file)} class="heading" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>
          <code>${file.renamed_from && `${visible(file.renamed_from)} → `}${visible(file.path)}</code>
          ${file.kind !== "edited" && badge(file.kind)}
          ${file.modes && html`<span class="badge renamed">mode ${file.modes.join(" → ")}</span>`}
          ${lineCounts(file)}
        </button>
        ${isOpen && body()}
      </article>`,
    [file.version, file.renamed_from, file.hunks === null, isOpen, isAsked],
  );
}

/** @param {string} id @param {FileReview[]} files @param {number} depth @param {FileReview | undefined} first @returns {Markup} */
function tree(id, files, depth, first) {
  const folders = Map.groupBy(files, ({ path }) => path.split("/").slice(0, -1)[depth] ?? "");
  const leaf = (/** @type {FileReview} */ file) => {
    const go = () => {
      const heading = document.getElementById(anchor(id, file));
      heading?.parentElement?.scrollIntoView();
      heading?.focus({ preventScroll: true });
    };
    return html`
      <li key=${file.path}>
        <button type="button" class="leaf ${file.kind}" tabindex=${file === first ? 0 : -1} onClick=${go}>
          <span>${visible(lastName(file.path))}</span>${lineCounts(file)}
        </button>
      </li>`;
  };
  const items = [...folders].map(([name, inside]) =>
    name
      ? html`<li key=${name}><span class="muted">${visible(name)}/</span>${tree(id, inside, depth + 1, first)}</li>`
      : inside.map(leaf),
  );
  return html`<ul>${items}</ul>`;
}

/** @param {{ task: Task, files: ReturnType<typeof useFiles>, isCompact?: boolean }} props */
export function Changes({ task, files: { value: files, refusal }, isCompact }) {
  const comments = useComments(task.id);
  const mayComment = useContext(Session) !== null && takesMessages(task);
  if (!files) return refusal ? problem(refusal) : null;
  if (files.length === 0) return html`<p class="empty muted">No file has changed.</p>`;
  const index = html`
    <nav class="tree card" aria-label="Changed files" onKeyDown=${arrowKeys(".leaf")}>${tree(task.id, files, 0, files[0])}</nav>`;
  return html`
    <${Comments.Provider} value=${mayComment ? comments : null}>
      <div class=${isCompact ? "" : "changes"}>
        ${!isCompact && index}
        <div>
          ${files.map((file) => html`<${Card} key=${file.path} id=${task.id} file=${file} />`)}
          <${SendComments} id=${task.id} />
        </div>
      </div>
    <//>`;
}
