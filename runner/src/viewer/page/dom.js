// Building the page and fetching for it. Text only ever becomes text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {...(Node | string | null | false)} children
 */
export function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  node.className = classes;
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

/** @param {string} id @param {string} classes @param {...(Node | string)} children */
export function taskLink(id, classes, ...children) {
  return Object.assign(element("a", classes, ...children), { href: `#${id}` });
}

/** @param {string} state */
export function badge(state) {
  return element("span", `badge ${state}`, state.replaceAll("_", " "));
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 86400 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} d`;
}

/** @param {number} milliseconds @returns {Promise<void>} */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** The Runner answered, and said no. */
export class Refusal extends Error {}

/**
 * Keeps trying while the Runner is away.
 * @template Reply
 * @param {string} route
 * @param {AbortSignal} [signal]
 * @returns {Promise<Reply>}
 */
export async function get(route, signal) {
  for (;;) {
    const response = await fetch(`v1/${route}`, { signal: signal ?? null }).catch(() => null);
    const body = await response?.json().catch(() => null);
    signal?.throwIfAborted();
    const away = !body || response?.status === 503;
    document.body.classList.toggle("offline", away);
    if (response?.ok && body) return body;
    if (!away) throw new Refusal(body.error.message);
    await pause(2000);
  }
}
