// A task's log as a list of who did what. It only grows, so what the reader has opened stays open.

import { duration, element } from "./dom.js";

const OUTPUT_KEPT = 100_000;

export class Timeline {
  list = element("ol", "timeline card");
  #time = "";
  #role = "";
  /** @type {Map<number, number>} */
  #attempts = new Map();
  /** @type {string[]} */
  #acts = [];
  /** @type {ReturnType<Timeline["row"]> | null} */
  #open = null;

  /** @param {LogPage["records"]} records */
  add(records) {
    for (const record of records) {
      if ("event" in record) {
        this.#time = new Date(record.at).toLocaleTimeString([], { hour12: false });
        this.#event(record.event);
      } else if (this.#open) {
        this.#open.body.textContent = (this.#open.body.textContent + record.output).slice(-OUTPUT_KEPT);
      }
    }
  }

  /** @param {string} who @param {string} title @param {string} [text] @param {string} [tone] */
  row(who, title, text = "", tone = "") {
    const [label, note, body] = [
      element("span", "what", title),
      element("span", "muted end"),
      element("pre", "", text),
    ];
    const summary = element(
      "summary",
      "",
      element("time", "muted", this.#time),
      element("span", `who ${who}`, who),
      label,
      note,
    );
    const details = element("details", tone, summary, body);
    details.open = tone === "failed" && text !== "";
    this.list.append(element("li", "", details));
    return { details, label, note, body };
  }

  /** @param {JournalEvent} event */
  #event(event) {
    switch (event.type) {
      case "submitted":
        return this.row("you", "submitted", event.prompt);
      case "responded":
        return this.row(
          "you",
          `answered ${event.question}`,
          typeof event.answer === "string" ? event.answer : event.answer.text,
        );
      case "resumed":
        return this.row("you", event.how);
      case "stopped": {
        const { state, summary, question } = event.outcome;
        return this.row(
          "bid",
          question ? `asked ${question.id}` : state.replace("_", " "),
          question?.text ?? summary,
          state,
        );
      }
      case "patch_claimed":
        return event.purpose === "edit" || this.row("bid", `${event.purpose}: ${event.changes.length} paths`);
      case "run_claimed": {
        const { agent, check, baseline, command, probe } = event.program;
        const who = agent ? agent.role.replace("solo", "agent") : check || baseline ? "check" : "run";
        const before = baseline && `before the work: ${baseline.command}`;
        const title = check?.command ?? before ?? command?.argv.join(" ") ?? (probe && `tried ${probe.path}`);
        this.#open = this.row(who, title ?? `ran with ${agent?.access} access`);
        return;
      }
      case "run_ended": {
        const { exit, millis, no_tests } = event.result;
        const fine = !no_tests && (typeof exit === "string" ? exit === "lingered" : exit.code === 0);
        const how = no_tests ? "no tests" : typeof exit === "string" ? exit : `exit ${exit.code ?? "abnormal"}`;
        this.#open?.note.append(`${how} · ${duration(millis / 1000)}`);
        return this.#open && Object.assign(this.#open.details, { className: fine ? "" : "failed", open: !fine });
      }
      case "loop":
        return this.#loop(event);
      case "effect":
        return this.#effect(event);
    }
  }

  /** @param {EffectEvent} event */
  #effect(event) {
    const label = "act" in event ? this.#acts[event.act] : "";
    switch (event.effect) {
      case "began":
        this.#acts[event.act] = event.label;
        return;
      case "claimed":
        this.#open = this.row("run", `${label}${event.reconciles ? ": asked its reconciler" : ""}`);
        return;
      case "ended": {
        const { verdict, by, detail, output } = event.ending;
        const text = ["program", "reconciler"].includes(by) ? detail : `${detail}\n${output}`.trim();
        const title = `${label}: ${verdict.replace("_", " ")}`;
        return this.row(by === "user" ? "you" : "bid", title, text, verdict === "done" ? "completed" : "failed");
      }
      case "decided":
        return this.row(
          "you",
          `${label}: ${event.decision.approved ? "approved" : "denied"} by ${event.decision.approver}`,
        );
      case "observed":
        return this.row("bid", `${label}: its condition ${event.sighting.holds ? "holds" : "does not hold"}`);
      case "signalled":
        return this.row("you", `signal ${event.name}`, event.data);
    }
  }

  /** @param {LoopEvent} event */
  #loop(event) {
    switch (event.step) {
      case "attempt_began": {
        const number = (this.#attempts.get(event.item) ?? 0) + 1;
        this.#attempts.set(event.item, number);
        return this.list.append(element("li", "attempt", `T${event.item} · attempt ${number}`));
      }
      case "asked":
        this.#role = event.role;
        this.#open = this.row(event.role, "was asked", event.text);
        return;
      case "answered": {
        const row = this.#open ?? this.row(this.#role, "");
        row.label.textContent = event.text.split("\n").find((line) => /\w/.test(line) && !line.startsWith("```")) ?? "";
        row.note.textContent = `${event.usage.output_tokens} tokens · ${duration(event.millis / 1000)}`;
        return row.details.append(element("pre", "reply", event.text));
      }
      case "planned":
        return this.row(
          event.by,
          `planned ${event.items.length} ${event.items.length === 1 ? "item" : "items"}`,
          event.items.map((item) => item.description).join("\n"),
        );
      case "reviewed": {
        const reason = event.verdict.rework?.reason;
        return this.row(
          event.by,
          reason === undefined ? "accepted" : "rejected",
          reason,
          reason === undefined ? "completed" : "failed",
        );
      }
      case "judged": {
        const { fault } = event.assessment;
        return fault && this.row("bid", "ruled out a candidate", fault.reason, "failed");
      }
      case "voted":
        return this.row(
          "reviewer",
          `${event.reviewer} voted ${event.objection ? "against" : "for"}`,
          event.objection ?? "",
        );
      case "replanned":
        return this.row("manager", `replaced T${event.item}`, event.with.join("\n"));
      case "reconciled": {
        const { ratify, send_back } = event.decision;
        const title = send_back
          ? `sent back T${send_back[0]}`
          : `ratified ${ratify.map((id) => `T${id}`).join(" ") || "nothing"}`;
        return this.row(event.by, title, send_back?.[1]);
      }
      case "handed_up":
      case "sent_for_repair":
      case "reset":
      case "checklist_edited":
        return this.row("bid", event.step.replaceAll("_", " "));
    }
  }
}
