// Staying up to date: the tab's WebSocket, and data that is loaded again when it says so.

import { Refusal, request, withQuery } from "./api.js";
import { useEffect, useRef, useState } from "./libraries.js";

const RECONNECT_MS = 1000;
const OUTPUT_KEPT = 300_000;

/** @param {string} task @returns {Live} */
function empty(task) {
  return { connection: "connecting", version: "", task, rows: new Map(), outputs: new Map(), draft: "" };
}

/** Earlier pieces stay as they are, so a selection in them survives. @param {Piece[]} pieces @param {string} text */
function appended(pieces, text) {
  const all = [...pieces, { key: (pieces.at(-1)?.key ?? 0) + 1, text }];
  let size = all.reduce((sum, piece) => sum + piece.text.length, 0);
  while (size > OUTPUT_KEPT && all.length > 1) size -= all.shift()?.text.length ?? 0;
  return all;
}

/** @param {Live} live @param {Frame} frame @returns {Live} */
function updated(live, frame) {
  const rows = frame.rows.length ? new Map(live.rows) : live.rows;
  const outputs = frame.outputs.length ? new Map(live.outputs) : live.outputs;
  for (const row of frame.rows) rows.set(row.number, row);
  for (const { number, text } of frame.outputs) outputs.set(number, appended(outputs.get(number) ?? [], text));
  return { ...live, connection: "live", version: frame.version, rows, outputs, draft: frame.draft };
}

/** @param {string} task The task whose timeline is wanted, or nothing. */
export function useLive(task) {
  const [live, setLive] = useState(empty(task));
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const socket = new WebSocket(new URL(withQuery("page/live", { task }), location.href.replace(/^http/, "ws")));
    let [received, isClosed, retry] = [empty(task), false, 0];
    socket.onmessage = ({ data }) => {
      /** @type {Frame} */
      const frame = JSON.parse(data);
      isClosed = frame.closed === true;
      received = isClosed ? { ...received, connection: "closed" } : updated(received, frame);
      setLive(received);
    };
    socket.onclose = () => {
      if (isClosed) return;
      setLive((last) => ({ ...last, connection: "offline" }));
      retry = setTimeout(() => setAttempt(attempt + 1), RECONNECT_MS);
    };
    return () => {
      clearTimeout(retry);
      socket.onclose = null;
      socket.close();
    };
  }, [task, attempt]);
  return live.task === task ? live : { ...empty(task), connection: live.connection, version: live.version };
}

/**
 * Loads again whenever `version` changes, one load at a time. What was loaded before stays until then.
 * @template Value
 * @param {string} subject What is loaded. With another, the old value is dropped.
 * @param {unknown} version
 * @param {() => Promise<Value>} [load] By default, the subject is a route.
 * @returns {{ value?: Value, refusal?: Refusal }}
 */
export function useLoaded(subject, version, load = () => request(subject)) {
  const [loaded, setLoaded] = useState({ subject });
  const wanted = useRef({ subject, load, isStale: false, isLoading: false }).current;
  async function catchUp() {
    wanted.isLoading = true;
    while (wanted.isStale) {
      wanted.isStale = false;
      const asked = { subject: wanted.subject };
      try {
        setLoaded(Object.assign(asked, { value: await wanted.load() }));
      } catch (error) {
        // While the Runner is away, the last that it said is the best there is.
        if (error instanceof Refusal) setLoaded(Object.assign(asked, { refusal: error }));
      }
    }
    wanted.isLoading = false;
  }
  useEffect(() => {
    Object.assign(wanted, { subject, load, isStale: true });
    if (!wanted.isLoading) void catchUp();
  }, [subject, version]);
  return /** @type {{ value?: Value, refusal?: Refusal }} */ (loaded.subject === subject ? loaded : {});
}

/** A number that grows while the tab is in view. @param {number | null} milliseconds Null stops it. */
export function useTicks(milliseconds) {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    if (milliseconds === null) return;
    const timer = setInterval(() => document.hidden || setTicks((last) => last + 1), milliseconds);
    return () => clearInterval(timer);
  }, [milliseconds]);
  return ticks;
}
