// Small pieces that every part of the page shows alike.

import { html } from "./libraries.js";

/** @type {Record<string, string>} */
export const MARKS = {
  done: "✓",
  provisional: "✓",
  running: "●",
  failed: "✕",
  blocked: "?",
  skipped: "–",
  undone: "↩",
};

/** @param {string} name */
export function words(name) {
  return name.replaceAll("_", " ");
}

/** @param {string} state */
export function badge(state) {
  return html`<span class="badge ${state}">${words(state)}</span>`;
}

/** Its state, and what has become of its work. @param {Task} task */
export function badges(task) {
  const fate = task.undone ? "undone" : task.unapplied ? "not_applied" : null;
  return [badge(task.state), fate && badge(fate)];
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 86400 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.floor(seconds / 86400)} d`;
}

/** @param {string} time */
export function age(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
}

/** @param {number | null} usd */
export function cost(usd) {
  return usd === null ? "not reported" : `$${usd.toFixed(usd < 0.1 ? 4 : 2)}`;
}

/** @param {string} path */
export function lastName(path) {
  return path.slice(path.lastIndexOf("/") + 1) || path;
}

/** Shows the characters that would be invisible or reorder a line. @param {string} text */
export function visible(text) {
  const escaped = (/** @type {string} */ character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[^\P{Cc}\n\t\r]|[\u202a-\u202e\u2066-\u2069]/gu, escaped);
}

/** @param {string} tone @param {unknown} content */
export function callout(tone, content) {
  return html`<div class="callout ${tone}">${content}</div>`;
}

/** What is known of the work, in plain words. @param {Task} task */
export function verdict(task) {
  if (task.evidence === null) return null;
  const [tone, lead] = task.confirmed ? ["completed", "Confirmed"] : ["needs_recovery", "Not confirmed"];
  return callout(`verdict ${tone}`, html`<strong>${lead}:</strong> ${task.evidence}.`);
}

/**
 * Lets the arrow keys move among a container's items, so that the whole container is one stop for Tab.
 * @param {string} selector
 */
export function arrowKeys(selector) {
  return (/** @type {KeyboardEvent & { currentTarget: HTMLElement }} */ event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !(event.target instanceof HTMLElement) || !event.target.matches(selector)) return;
    const items = /** @type {HTMLElement[]} */ ([...event.currentTarget.querySelectorAll(selector)]);
    items[items.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  };
}
