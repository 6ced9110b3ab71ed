// Talking to the Runner, and the session that lets this browser act.

import { createContext } from "./libraries.js";

/** The Runner answered, and said no. */
export class Refusal extends Error {
  /** @param {{ code: string, message: string, hint: string }} error */
  constructor({ code, message, hint }) {
    super(message);
    this.code = code;
    this.hint = hint;
  }
}

/** What the forms can offer, or null on a page that may only read. */
export const Session = createContext(/** @type {Choices | null} */ (null));

/** @template Reply @param {string} route @param {RequestInit} [options] @returns {Promise<Reply>} */
export async function request(route, options) {
  const response = await fetch(route, options);
  const body = await response.json();
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

/** @template Reply @param {string} route @param {object} [fields] @returns {Promise<Reply>} */
export function act(route, fields = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("session")}` };
  return request(`act/v1/${route}`, { method: "POST", headers, body: JSON.stringify(fields) });
}

/** Spends the link in the address, if there is one. */
export async function redeemLink() {
  const link = new URLSearchParams(location.hash.slice(1)).get("link");
  if (link === null) return;
  history.replaceState(null, "", location.pathname + location.search);
  /** @type {{ session: string }} */
  const { session } = await request("act/session", { method: "POST", body: JSON.stringify({ link }) });
  localStorage.setItem("session", session);
}

/** @returns {Promise<Choices | null>} */
export async function loadChoices() {
  if (localStorage.getItem("session") === null) return null;
  try {
    return await act("choices");
  } catch (error) {
    if (!(error instanceof Refusal && error.code === "unauthorized")) throw error;
    localStorage.removeItem("session");
    return null;
  }
}

/** @param {string} route @param {Record<string, string | number | boolean>} parameters Empty ones are left out. */
export function withQuery(route, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return `${route}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}
