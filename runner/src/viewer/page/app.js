// The task list, and which task is shown.

import { badge, duration, element, get, pause, taskLink } from "./dom.js";
import { follow } from "./task.js";

const NEEDS_YOU = ["input_required", "needs_recovery"];
/** @type {Record<string, string[] | null>} */
const GROUPS = {
  All: null,
  "Needs you": NEEDS_YOU,
  Active: ["running", "pending"],
  Completed: ["completed"],
  Failed: ["failed"],
};
const PAGE = 200;

const part = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const filter = /** @type {HTMLInputElement} */ (part("filter"));

/** @type {Task[]} */
let tasks = [];
let group = "All";
let limit = PAGE;
let following = new AbortController();

/** @param {string} label @param {string} classes @param {() => void} act */
function button(label, classes, act) {
  return Object.assign(element("button", classes, label), { onclick: act });
}

/** @param {string} name */
function inGroup(name) {
  const words = filter.value.toLowerCase().split(/\s+/);
  return tasks.filter((task) => {
    const text = `${task.id} ${task.title} ${task.executor} ${task.dir} ${task.state}`.toLowerCase();
    return (GROUPS[name]?.includes(task.state) ?? true) && words.every((word) => text.includes(word));
  });
}

/** @param {Task} task */
function row(task) {
  const age = duration(Math.max(0, Date.now() - Date.parse(task.updated_at)) / 1000 + 60);
  const done = task.steps.filter((step) => ["done", "provisional"].includes(step.state)).length;
  const progress = task.steps.length > 1 ? ` · ${done}/${task.steps.length}` : "";
  return taskLink(
    task.id,
    location.hash === `#${task.id}` ? "row chosen" : "row",
    element("span", "title", task.title),
    badge(task.state),
    element("span", "muted", `${task.id} · ${task.executor}${progress}`),
    element("span", "muted end", age),
  );
}

function drawList() {
  const choose = (/** @type {string} */ name) => () => {
    group = name;
    drawList();
  };
  const chip = (/** @type {string} */ name) =>
    button(`${name} ${inGroup(name).length}`, name === group ? "chosen" : "", choose(name));
  part("groups").replaceChildren(...Object.keys(GROUPS).map(chip));
  const rows = inGroup(group).map(row);
  const none = tasks.length ? "No task matches." : "No tasks yet. Start one with bidctl run.";
  const older = button("Show older tasks", "older", () => {
    limit += PAGE;
    void loadList();
  });
  part("tasks").replaceChildren(
    ...(rows.length ? rows : [element("p", "muted empty", none)]),
    ...(tasks.length >= limit ? [older] : []),
  );
  const waiting = tasks.filter((task) => NEEDS_YOU.includes(task.state)).length;
  document.title = waiting ? `(${waiting}) BID` : "BID";
}

async function loadList() {
  tasks = await get(`board?limit=${limit}`);
  if (!location.hash && tasks[0]) location.replace(`#${tasks[0].id}`);
  drawList();
}

function showChosen() {
  following.abort();
  following = new AbortController();
  if (location.hash) follow(encodeURIComponent(location.hash.slice(1)), part("task"), following.signal);
  drawList();
}

function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const style = document.documentElement.style;
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", style.colorScheme);
}

document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
part("theme").addEventListener("click", switchTheme);
filter.addEventListener("input", drawList);
addEventListener("hashchange", showChosen);
setInterval(drawList, 60_000);
showChosen();

for (let since = ""; ; await pause(250)) {
  /** @type {{ version: string }} */
  const change = await get(`changes?since=${since}`);
  since = change.version;
  await loadList();
}
