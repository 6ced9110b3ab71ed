// One task, kept up to date.

import { drawDiff } from "./diff.js";
import { badge, duration, element, get, pause, Refusal, taskLink } from "./dom.js";
import { drawEffects } from "./effects.js";
import { Timeline } from "./timeline.js";

/** @type {Record<string, string>} */
const MARKS = {
  done: "✓",
  provisional: "✓",
  running: "●",
  failed: "✕",
  blocked: "?",
  skipped: "–",
  undone: "↩",
  pending: "○",
};

/** @param {string} heading @param {...Node} content */
function section(heading, ...content) {
  return element("section", "", element("h3", "", heading), ...content);
}

/** @param {number | null} usd */
function cost(usd) {
  return usd === null ? "–" : `$${usd.toFixed(usd < 0.1 ? 4 : 2)}`;
}

/** @param {Task} task */
function heading(task) {
  const { waiting_on: wait, usage } = task;
  const facts = [
    ["Executor", task.executor],
    ["Time", duration(task.seconds)],
    ["Tokens in / out", `${usage.input_tokens.toLocaleString()} / ${usage.output_tokens.toLocaleString()}`],
    ["Cost", cost(usage.cost_usd)],
    ["Files", String(task.files_changed)],
  ];
  const doing =
    task.activity ??
    (wait && `waiting on ${wait.kind} ${wait.behind ?? wait.id ?? wait.step ?? wait.name ?? wait.until ?? ""}`) ??
    task.evidence ??
    task.reason;
  const known = task.completion && (task.confirmed ? "confirmed" : "not_confirmed");
  const notes = [known, task.undone && "undone", task.unapplied && "not_applied"];
  return element(
    "header",
    "",
    element(
      "p",
      "line",
      element("code", "", task.id),
      badge(task.state),
      ...notes.map((note) => (note ? badge(note) : null)),
      doing !== null && element("span", "muted", doing),
    ),
    element("h2", "", task.title),
    element(
      "p",
      "line muted",
      task.dir,
      task.previous !== null && taskLink(task.previous, "", `after ${task.previous}`),
    ),
    element(
      "dl",
      "",
      ...facts.map(([name = "", value = ""]) => element("div", "", element("dt", "", name), element("dd", "", value))),
    ),
  );
}

/** @param {Task} task */
function messages(task) {
  const { question } = task;
  const tests = task.tests_changed.length
    ? [`It changed existing tests, or what its checks run: ${task.tests_changed.join(", ")}`]
    : [];
  const asked =
    question &&
    element(
      "div",
      "callout input_required",
      element("strong", "", question.text),
      element(
        "ol",
        "",
        ...question.options.map((option) => element("li", "", `${option.label}: ${option.description}`)),
      ),
      element("code", "", `bidctl task respond ${task.id} ANSWER --input ${question.id}`),
    );
  const summary = task.summary === null ? null : element("div", `callout ${task.state}`, task.summary);
  const warnings = [...tests, ...task.warnings, ...(task.hint ? [task.hint] : [])];
  const examples = task.examples.map(
    ({ code, before, passed }) =>
      `${code}. Before the work it ${before}. ${passed ? "It passes now" : "It does not pass"}.`,
  );
  const facts = [...(task.answer ? [task.answer] : []), ...examples].map((fact) => element("div", "callout", fact));
  return [asked ?? summary, ...facts, ...warnings.map((warning) => element("div", "callout needs_recovery", warning))];
}

/** @param {Task} task */
function plan(task) {
  const steps = task.steps.map((step) =>
    element(
      "li",
      step.state,
      element("span", "mark", MARKS[step.state] ?? "○"),
      element("span", "", step.description),
      element("span", "muted end", [step.state, step.executor].filter(Boolean).join(" · ")),
    ),
  );
  return section("Plan", element("ul", "plan card", ...steps));
}

/** @param {Task} task */
function spending(task) {
  const line = (/** @type {"th" | "td"} */ tag, /** @type {(string | number)[]} */ cells) =>
    element("tr", "", ...cells.map((cell) => element(tag, "", cell.toLocaleString())));
  const rows = task.spend.map((by) =>
    line("td", [
      by.role,
      by.executor,
      by.calls,
      by.input_tokens,
      by.cached_tokens,
      by.output_tokens,
      cost(by.cost_usd),
    ]),
  );
  const names = line("th", ["Role", "Executor", "Calls", "In", "Cached", "Out", "Cost"]);
  return rows.length ? section("Who did what", element("div", "card", element("table", "", names, ...rows))) : null;
}

/** @param {string} id @param {HTMLElement} page @param {AbortSignal} signal */
export function follow(id, page, signal) {
  const [overview, changes, spent] = [element("div", ""), element("div", ""), element("div", "")];
  const [timeline, proof] = [new Timeline(), element("div", "")];
  const left = element("div", "", section("Changes", changes), spent, proof);
  page.replaceChildren(overview, element("div", "columns", left, section("Timeline", timeline.list)));

  const explain = (/** @type {HTMLElement} */ place) => (/** @type {unknown} */ error) => {
    if (error instanceof Refusal) place.replaceChildren(element("p", "muted empty", error.message));
    else if (!signal.aborted) throw error;
  };

  let shownPatch = /** @type {string | null} */ (null);
  async function loadDiff() {
    /** @type {{ patch: string }} */
    const { patch } = await get(`tasks/${id}/diff`, signal);
    if (patch !== shownPatch) changes.replaceChildren(...drawDiff(patch));
    shownPatch = patch;
  }

  async function loadVerdict() {
    /** @type {{ problem: string | null }} */
    const { problem } = await get(`tasks/${id}/verdict`, signal);
    const words = problem ?? "Its evidence verifies: every entry is in the signed journal, and follows the rules.";
    proof.replaceChildren(section("Audit", element("div", `callout ${problem ? "failed" : "completed"}`, words)));
  }

  async function followTask() {
    for (let since = 0; ; await pause(400)) {
      /** @type {Task} */
      const task = await get(`tasks/${id}?since=${since}`, signal);
      since = task.revision;
      const effects = task.effects.length > 0 && section("Effects", drawEffects(task));
      overview.replaceChildren(element("div", "", heading(task), ...messages(task), plan(task), effects));
      spent.replaceChildren(spending(task) ?? "");
      await loadDiff().catch(explain(changes));
      if (["pending", "running"].includes(task.state)) proof.replaceChildren();
      else await loadVerdict().catch(explain(proof));
      if (!reading) void followLog().catch(explain(page));
    }
  }

  let [reading, cursor] = [false, "entry=0"];
  async function followLog() {
    reading = true;
    for (let more = true; more; ) {
      /** @type {LogPage} */
      const log = await get(`tasks/${id}/logs?wait=true&${cursor}`, signal);
      timeline.add(log.records);
      cursor = `entry=${log.entry}&offset=${log.offset}`;
      more = log.more || log.active;
      if (more && !log.more) await pause(200);
    }
    reading = false;
  }

  followTask().catch(explain(page));
}
