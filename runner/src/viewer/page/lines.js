// The lines of one file's diff. Each block is coloured when it comes into view, so that a long file opens at once.

import { CommentBox, Comments } from "./comments.js";
import { arrowKeys, visible } from "./format.js";
import { html, useContext, useEffect, useMemo, useRef, useState } from "./libraries.js";
import { highlight } from "./syntax.js";

const BLOCK = 100;
const SIGNS = { same: " ", added: "+", removed: "-", note: "" };

/** @param {string} hunks */
function parse(hunks) {
  /** @type {Line[]} */
  const lines = [];
  /** @type {Line[]} Removed lines that no added one has been paired with. */
  let unpaired = [];
  let [oldNumber, newNumber, paired] = [0, 0, 0];
  for (const raw of hunks.replace(/\n$/, "").split("\n")) {
    const text = raw.slice(1).replace(/\r$/, "");
    if (raw.startsWith("-")) {
      lines.push({ kind: "removed", old: oldNumber++, new: null, text });
      unpaired.push(...lines.slice(-1));
    } else if (raw.startsWith("+")) {
      const twin = unpaired[paired++];
      lines.push({ kind: "added", old: null, new: newNumber++, text, twin: twin?.text });
      if (twin) twin.twin = text;
    } else if (raw.startsWith("\\")) {
      lines.push({ kind: "note", old: null, new: null, text });
    } else {
      const header = raw.match(/^@@ -(\d+)\S* \+(\d+)/);
      if (header) [oldNumber, newNumber] = [Number(header[1]), Number(header[2])];
      if (raw.startsWith(" ")) lines.push({ kind: "same", old: oldNumber++, new: newNumber++, text });
      else lines.push({ kind: "note", old: null, new: null, text: raw });
      [unpaired, paired] = [[], 0];
    }
  }
  return lines;
}

/** @param {{ lines: Line[], path: string, isFirst: boolean }} props */
function Block({ lines, path, isFirst }) {
  const comments = useContext(Comments);
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const [isSeen, setSeen] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => entries.some((it) => it.isIntersecting) && setSeen(true));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const spans = useMemo(() => (isSeen ? highlight(lines, path) : []), [lines, isSeen]);
  const own = comments?.all.filter((comment) => comment.path === path) ?? [];
  const draw = (/** @type {Line} */ line, /** @type {number} */ position) => {
    const place = line.new === null ? `removed line ${line.old}` : `line ${line.new}`;
    const comment = own.find((it) => it.place === place);
    const numbers = html`<span data-number=${line.old} /><span data-number=${line.new} />`;
    const add = () => comment ?? comments?.put({ path, place, code: line.text, text: "" });
    // A file's first line is a hunk's header, so the second is where Tab enters it.
    const button = html`
      <button type="button" class="numbers" tabindex=${isFirst && position === 1 ? 0 : -1}
        aria-label="Comment on ${place}" onClick=${add}>${numbers}</button>`;
    const code = spans[position]?.map(({ text, classes }) => html`<span class=${classes}>${visible(text)}</span>`);
    return html`
      <div class="code ${line.kind}">
        ${comments && line.kind !== "note" ? button : html`<span class="numbers">${numbers}</span>`}
        <code data-sign=${SIGNS[line.kind]}>${code ?? visible(line.text)}</code>
      </div>
      ${comment && html`<${CommentBox} comment=${comment} />`}`;
  };
  const rows = useMemo(() => lines.map(draw), [lines, spans, comments === null, own.map((it) => it.place).join()]);
  return html`<div class="block" ref=${box} style=${{ "--lines": lines.length }}>${rows}</div>`;
}

/** @param {{ hunks: string, path: string }} props */
export function Lines({ hunks, path }) {
  const blocks = useMemo(() => {
    const lines = parse(hunks);
    return Array.from({ length: Math.ceil(lines.length / BLOCK) }, (_, at) =>
      lines.slice(at * BLOCK, (at + 1) * BLOCK),
    );
  }, [hunks]);
  return html`
    <div class="lines" onKeyDown=${arrowKeys("button.numbers")}>
      ${blocks.map((lines, position) => html`<${Block} lines=${lines} path=${path} isFirst=${position === 0} />`)}
    </div>`;
}
