// Comments on lines. They stay in this browser until they go back to the task, together, as one message.

import { act } from "./api.js";
import { Form, show } from "./dialog.js";
import { counted } from "./format.js";
import { createContext, html, useContext, useEffect, useMemo, useRef, useState } from "./libraries.js";

/** Null where none can be sent. */
export const Comments = createContext(/** @type {ReturnType<typeof useComments> | null} */ (null));

/** @param {string} id */
export function useComments(id) {
  const key = `comments ${id}`;
  const [all, setAll] = useState(() => /** @type {LineComment[]} */ (JSON.parse(localStorage.getItem(key) ?? "[]")));
  return useMemo(() => {
    const change = (/** @type {(last: LineComment[]) => LineComment[]} */ edit) =>
      setAll((last) => {
        const next = edit(last);
        if (next.length) localStorage.setItem(key, JSON.stringify(next));
        else localStorage.removeItem(key);
        return next;
      });
    const without = (/** @type {LineComment[]} */ comments, /** @type {LineComment} */ { path, place }) =>
      comments.filter((other) => other.path !== path || other.place !== place);
    return {
      all,
      put: (/** @type {LineComment} */ comment) => change((last) => [...without(last, comment), comment]),
      drop: (/** @type {LineComment} */ comment) => change((last) => without(last, comment)),
      clear: () => {
        localStorage.removeItem(key);
        setAll([]);
      },
    };
  }, [all]);
}

/** @param {{ comment: LineComment }} props */
export function CommentBox({ comment }) {
  const comments = useContext(Comments);
  const field = useRef(/** @type {HTMLTextAreaElement | null} */ (null));
  useEffect(() => (comment.text ? undefined : field.current?.focus()), []);
  const typed = () => comments?.put({ ...comment, text: field.current?.value ?? "" });
  const text = comments?.all.find(({ path, place }) => path === comment.path && place === comment.place)?.text;
  return html`
    <p class="message comment">
      <textarea ref=${field} rows="1" aria-label="Your comment on ${comment.place}" value=${text} onInput=${typed}></textarea>
      <button type="button" onClick=${() => comments?.drop(comment)}>Remove</button>
    </p>`;
}

/** @param {{ id: string }} props */
export function SendComments({ id }) {
  const comments = useContext(Comments);
  const written = comments?.all.filter((comment) => comment.text.trim()) ?? [];
  const paragraphs = written.map(({ path, place, code, text }) => `${path}, ${place}:\n> ${code}\n${text.trim()}`);
  const message = ["Address these review comments.", ...paragraphs].join("\n\n");
  async function send() {
    /** @type {Task} */
    const next = await act(`tasks/${id}/send`, { message });
    comments?.clear();
    show(next);
  }
  const button = html`<button class="primary">Send ${counted(written.length, "comment")}</button>`;
  return written.length ? html`<div class="review"><${Form} send=${send}>${button}<//></div>` : null;
}
