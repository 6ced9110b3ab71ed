// The task list. The Runner counts and searches, and the filter is kept in the address so that it survives a reload.

import { request, withQuery } from "./api.js";
import { age, arrowKeys, badges, lastName } from "./format.js";
import { html, useEffect, useState } from "./libraries.js";
import { useLoaded, useTicks } from "./live.js";

/** @typedef {{ group: string, search: string, project: string }} Filter */

/** @type {Record<string, string[]>} The states of each group. None means any. */
const GROUPS = {
  All: [],
  "Needs you": ["input_required", "needs_recovery"],
  Active: ["running", "pending"],
  Unapplied: [],
  Completed: ["completed"],
  Failed: ["failed"],
};
const PAGE = 50;
const SHORTEST_SEARCH = 3;

/** @param {Count[]} counts @param {string} group */
function total(counts, group) {
  const states = GROUPS[group] ?? [];
  const own = counts.filter((count) => states.length === 0 || states.includes(count.state));
  return own.reduce((sum, count) => sum + (group === "Unapplied" ? count.unapplied : count.tasks), 0);
}

/** @param {Filter} filter @param {number} limit @returns {Promise<Task[]>} */
async function loadTasks({ group, search, project }, limit) {
  if (group === "All" && !search && !project) return request(withQuery("v1/board", { limit }));
  const states = GROUPS[group]?.length ? GROUPS[group] : [""];
  const query = { search, dir: project, unapplied: group === "Unapplied", limit };
  const pages = states.map(
    (state) => /** @type {Promise<Task[]>} */ (request(withQuery("v1/tasks", { ...query, state }))),
  );
  const found = (await Promise.all(pages)).flat();
  if (found.length > 0 || !/^\w{4,}(-\d+)?$/.test(search)) return found;
  // It may be a task's id.
  return request(`v1/tasks/${search}`).then(
    (task) => [/** @type {Task} */ (task)],
    () => [],
  );
}

/** @returns {[Filter, (change: Partial<Filter>) => void]} */
function useFilter() {
  const [filter, setFilter] = useState(() => ({
    group: "All",
    search: "",
    project: "",
    ...Object.fromEntries(new URLSearchParams(location.search)),
  }));
  const change = (/** @type {Partial<Filter>} */ part) => {
    setFilter({ ...filter, ...part });
    history.replaceState(null, "", withQuery("", { ...filter, ...part }) + location.hash);
  };
  return [filter, change];
}

/** @param {Task} task @param {string} chosen @param {string | undefined} tabStop */
function row(task, chosen, tabStop) {
  const done = task.steps.filter((step) => ["done", "provisional"].includes(step.state)).length;
  return html`
    <a key=${task.id} class="row" href="#${task.id}" aria-current=${task.id === chosen} tabindex=${task.id === tabStop ? 0 : -1}>
      <span class="title">${task.title}</span>
      <span class="end">${badges(task)}</span>
      <span class="muted">${task.id} · ${task.executor}${task.steps.length > 1 && ` · ${done}/${task.steps.length}`}</span>
      <span class="muted end">${age(task.created_at)}</span>
    </a>`;
}

/** @param {{ chosen: string, version: string }} props */
export function TaskList({ chosen, version }) {
  const [filter, change] = useFilter();
  const [limit, setLimit] = useState(PAGE);
  useTicks(30_000);
  const search = filter.search.trim().length < SHORTEST_SEARCH ? "" : filter.search.trim();
  const query = { ...filter, search };
  const { value: tasks, refusal } = useLoaded("tasks", JSON.stringify([query, limit, version]), () =>
    loadTasks(query, limit),
  );
  const loadCounts = () => /** @type {Promise<Count[]>} */ (request(withQuery("page/counts", { search })));
  const { value: everywhere = [] } = useLoaded("counts", `${search} ${version}`, loadCounts);
  const counts = everywhere.filter((count) => !filter.project || count.project === filter.project);
  const waiting = search ? null : total(everywhere, "Needs you");
  useEffect(() => {
    if (waiting !== null) document.title = waiting ? `(${waiting}) BID` : "BID";
  }, [waiting]);
  useEffect(() => {
    // At phone width the list is a page of its own.
    if (!location.hash && tasks?.[0] && matchMedia("(min-width: 801px)").matches) location.replace(`#${tasks[0].id}`);
  }, [tasks]);

  const projects = Map.groupBy(everywhere, (count) => count.project);
  const inProject = (/** @type {string} */ project) =>
    total(projects.get(project) ?? [], filter.group).toLocaleString();
  const tabStop = tasks?.some((task) => task.id === chosen) ? chosen : tasks?.[0]?.id;
  const sections = [...Map.groupBy(tasks ?? [], (task) => task.project)].map(
    ([project, own]) => html`
      <section key=${project}>
        <h2 title=${project}>${lastName(project)} <span class="end">${inProject(project)}</span></h2>
        ${own.map((task) => row(task, chosen, tabStop))}
      </section>`,
  );
  const chip = (/** @type {string} */ group) => html`
    <button type="button" aria-pressed=${group === filter.group} onClick=${() => change({ group })}>
      ${group} ${total(counts, group).toLocaleString()}
    </button>`;
  const typed = (/** @type {keyof Filter} */ name) => (/** @type {{ currentTarget: HTMLInputElement }} */ event) =>
    change({ [name]: event.currentTarget.value });
  const none = html`No task is here. <code>bidctl run "Say what to do"</code> in a project starts one.`;
  return html`
    <input type="search" placeholder="Search requests and ids" aria-label="Search" value=${filter.search} onInput=${typed("search")} />
    <select aria-label="Project" value=${filter.project} onChange=${typed("project")}>
      <option value="">All projects</option>
      ${[...new Set([filter.project, ...projects.keys()])].filter(Boolean).map((project) => html`<option key=${project} value=${project}>${project} (${inProject(project)})</option>`)}
    </select>
    <div class="chips">${Object.keys(GROUPS).map(chip)}</div>
    <nav aria-label="Tasks" onKeyDown=${arrowKeys(".row")}>
      ${sections}
      ${(refusal || tasks?.length === 0) && html`<p class="muted empty">${refusal?.message ?? none}</p>`}
      ${tasks && tasks.length < total(counts, filter.group) && html`<button type="button" class="older" onClick=${() => setLimit(limit + PAGE)}>Show older tasks</button>`}
    </nav>`;
}
