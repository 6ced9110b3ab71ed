// A task's side effects, with their gates and halts.

import { badge, element, taskLink } from "./dom.js";

/** @param {Gate} gate */
function seats(gate) {
  const verdict = (/** @type {string} */ name) =>
    gate.approved.includes(name) ? "done" : gate.denied.includes(name) ? "failed" : "pending";
  const marks = { done: "✓", failed: "✕", pending: "○" };
  const until = gate.deadline && `, by ${new Date(gate.deadline).toLocaleString()}`;
  return element(
    "p",
    "line",
    element("span", "muted", `needs ${gate.need} of ${gate.approvers.length}${until ?? ""}`),
    ...gate.approvers.map((name) => element("span", `badge ${verdict(name)}`, `${marks[verdict(name)]} ${name}`)),
  );
}

/** @param {Task} task */
export function drawEffects(task) {
  /** @type {Record<string, string>} */
  const commands = {
    awaiting_approval: `bidctl approve ${task.id}`,
    unknown: `bidctl task recover ${task.id} --happened (or --not-happened) --step`,
  };
  const rows = task.effects.map((act) =>
    element(
      "li",
      "",
      element(
        "p",
        "line",
        element("strong", "", act.step),
        badge(act.state),
        element("code", "muted", act.action),
        act.task !== null && taskLink(act.task, "", act.task),
        element(
          "span",
          "muted end",
          [act.safety?.replace("_", " "), act.by && `says the ${act.by}`].filter(Boolean).join(" · "),
        ),
      ),
      act.gate && seats(act.gate),
      act.state in commands && element("code", "", `${commands[act.state]} ${act.step}`),
    ),
  );
  return element("ul", "effects card", ...rows);
}
