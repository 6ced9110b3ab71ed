// A task's log as a list of who did what.

import { html, useMemo, useRef, useState } from "./libraries.js";
import { Output } from "./output.js";

const ROWS_AT_FIRST = 300;

/** @param {{ row: Row, pieces: Piece[] | undefined }} props */
function Entry({ row, pieces }) {
  const [choice, setChoice] = useState(/** @type {boolean | null} */ (null));
  // What opened by itself stays open, so that it does not shut under the reader when its run ends.
  const hasOpened = useRef(false);
  hasOpened.current ||= row.is_running || row.is_failure || row.who === "agent";
  return useMemo(() => {
    const content = pieces ?? (row.body.trim() ? [{ key: 0, text: row.body }] : null);
    const isOpen = choice ?? hasOpened.current;
    const heading = html`
      <time class="muted">${new Date(row.at).toLocaleTimeString([], { hourCycle: "h23" })}</time>
      <span class="who ${row.who}">${row.who}</span>
      <span class="what">${row.title}</span>
      <span class="muted end">${row.is_running ? "running" : row.note}</span>`;
    const toggle = html`<button type="button" class="heading" aria-expanded=${isOpen} onClick=${() => setChoice(!isOpen)}>${heading}</button>`;
    return html`
      <li class=${row.is_failure ? "failed" : ""}>
        ${content ? toggle : html`<div class="heading">${heading}</div>`}
        ${content && isOpen && html`<${Output} pieces=${content} label=${row.title} fromStart=${!pieces} />`}
      </li>`;
  }, [row, pieces, choice]);
}

/** @param {{ live: Live }} props */
export function Timeline({ live }) {
  const [first, setFirst] = useState(/** @type {number | null} */ (null));
  const rows = [...live.rows.values()];
  const start = first ?? Math.max(0, rows.length - ROWS_AT_FIRST);
  // Once the reader has turned to it, no row is taken from under them.
  const pin = () => setFirst(start);
  const entry = (/** @type {Row} */ row) =>
    html`<${Entry} key=${row.number} row=${row} pieces=${live.outputs.get(row.number)} />`;
  return html`
    ${start > 0 && html`<button type="button" onClick=${() => setFirst(0)}>Show ${start} earlier entries</button>`}
    <ol class="timeline card" onPointerDown=${pin} onFocusIn=${pin}>
      ${rows.slice(start).map(entry)}
      ${live.draft && html`<li key="draft"><${Output} pieces=${[{ key: 0, text: live.draft }]} label="The model's reply so far" /></li>`}
    </ol>`;
}
