// The parts of the Runner's JSON that the page reads.

interface Usage {
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
}

interface Question {
  id: string;
  kind: string;
  text: string;
  options: { label: string; description: string }[];
}

interface Gate {
  need: number;
  approvers: string[];
  approved: string[];
  denied: string[];
  deadline: string | null;
}

interface Act {
  step: string;
  state: string;
  action: string;
  safety: string | null;
  by: string | null;
  task: string | null;
  gate: Gate | null;
}

interface Task {
  effects: Act[];
  id: string;
  title: string;
  state: string;
  executor: string;
  dir: string;
  summary: string | null;
  reason: string | null;
  hint: string | null;
  activity: string | null;
  completion: string | null;
  confirmed: boolean;
  evidence: string | null;
  answer: string | null;
  examples: { path: string; code: string; before: string; passed: boolean }[];
  question: Question | null;
  waiting_on: {
    kind: string;
    behind?: string | null;
    id?: string;
    step?: string;
    name?: string;
    until?: string;
  } | null;
  steps: { id: number; description: string; state: string; executor: string | null }[];
  files_changed: number;
  tests_changed: string[];
  warnings: string[];
  undone: boolean;
  unapplied: boolean;
  previous: string | null;
  usage: Usage;
  spend: (Usage & { role: string; executor: string; calls: number })[];
  updated_at: string;
  seconds: number;
  revision: number;
}

interface Program {
  agent?: { role: string; access: string };
  check?: { command: string };
  baseline?: { command: string };
  probe?: { path: string };
  command?: { argv: string[] };
}

type LoopEvent =
  | { step: "asked"; role: string; text: string }
  | { step: "answered"; text: string; usage: Usage; millis: number }
  | { step: "planned"; by: string; items: { id: number; description: string }[] }
  | { step: "attempt_began"; item: number }
  | { step: "reviewed"; by: string; verdict: { rework?: { reason: string } } }
  | { step: "judged"; assessment: { fault: { reason: string } | null } }
  | { step: "voted"; reviewer: string; objection: string | null }
  | { step: "replanned"; item: number; with: string[] }
  | { step: "reconciled"; by: string; decision: { ratify: number[]; send_back: [number, string] | null } }
  | { step: "handed_up" | "sent_for_repair" | "reset" | "checklist_edited" };

type EffectEvent =
  | { effect: "began"; act: number; label: string }
  | { effect: "claimed"; act: number; reconciles: boolean }
  | { effect: "ended"; act: number; ending: { verdict: string; by: string; detail: string; output: string } }
  | { effect: "decided"; act: number; decision: { approver: string; approved: boolean } }
  | { effect: "observed"; act: number; sighting: { holds: boolean } }
  | { effect: "signalled"; name: string; data: string };

type JournalEvent =
  | ({ type: "effect" } & EffectEvent)
  | { type: "submitted"; prompt: string }
  | { type: "stopped"; outcome: { state: string; summary: string; question: Question | null } }
  | { type: "responded"; question: string; answer: string | { text: string } }
  | { type: "resumed"; how: string }
  | { type: "run_claimed"; program: Program }
  | { type: "run_ended"; result: { exit: string | { code?: number }; millis: number; no_tests: boolean } }
  | { type: "patch_claimed"; purpose: string; changes: unknown[] }
  | ({ type: "loop" } & LoopEvent);

interface LogPage {
  records: ({ at: string; event: JournalEvent } | { output: string })[];
  entry: number;
  offset: number;
  more: boolean;
  active: boolean;
}
