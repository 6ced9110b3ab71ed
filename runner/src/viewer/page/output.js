// A program's output in its own colours. It follows the end, unless the reader has scrolled up or is selecting.

import { visible } from "./format.js";
import { Anser, html, useLayoutEffect, useMemo, useRef } from "./libraries.js";

/** @param {{ text: string }} props */
function Coloured({ text }) {
  return useMemo(() => {
    const spans = Anser.ansiToJson(text, { use_classes: true, remove_empty: true });
    return spans.map(
      (span) => html`<span class=${[span.fg, ...span.decorations].join(" ")}>${visible(span.content)}</span>`,
    );
  }, [text]);
}

/** @param {{ pieces: Piece[], label: string, fromStart?: boolean }} props */
export function Output({ pieces, label, fromStart }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const follows = useRef(!fromStart);
  const scrolled = (/** @type {{ currentTarget: HTMLElement }} */ { currentTarget: pre }) => {
    if (pre.clientHeight > 0) follows.current = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 20;
  };
  function follow() {
    const selection = getSelection();
    const isSelecting = selection && !selection.isCollapsed && box.current?.contains(selection.anchorNode);
    if (follows.current && !isSelecting) box.current?.scrollTo(0, box.current.scrollHeight);
  }
  useLayoutEffect(follow, [pieces]);
  useLayoutEffect(() => {
    // It has no size while its tab is hidden.
    const observer = new ResizeObserver(follow);
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  const content = pieces.map(({ key, text }) => html`<${Coloured} key=${key} text=${text} />`);
  return html`<pre ref=${box} class="output" tabindex="0" role="group" aria-label=${label} onScroll=${scrolled}>${content}</pre>`;
}
