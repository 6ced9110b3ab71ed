// The parts of the Runner's JSON that the page reads.

interface Usage {
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  cost_usd: number | null;
}

interface Gate {
  need: number;
  approvers: string[];
  approved: string[];
  denied: string[];
  deadline: string | null;
  request: { dir: string; work: unknown };
}

interface StepRun {
  step: string;
  state: string;
  action: string;
  safety: string | null;
  task: string | null;
  gate: Gate | null;
}

interface Question {
  id: string;
  kind: string;
  text: string;
  options: { label: string; description: string }[];
  expires_at: string | null;
}

interface Task {
  id: string;
  title: string;
  state: string;
  executor: string;
  runner: string | null;
  dir: string;
  project: string;
  permission: string;
  summary: string | null;
  hint: string | null;
  activity: string | null;
  confirmed: boolean;
  evidence: string | null;
  answer: string | null;
  examples: { code: string; before: string; passed: boolean }[];
  checks: { command: string; passed: boolean | null }[];
  question: Question | null;
  steps: { id: number; description: string; state: string; executor: string | null }[];
  effects: StepRun[];
  flow: boolean;
  files_changed: number;
  tests_changed: string[];
  warnings: string[];
  denied: string[];
  unread: string[];
  next: string[];
  undone: boolean;
  unapplied: boolean;
  branch: { name: string } | null;
  previous: string | null;
  continued_by: string | null;
  parent: string | null;
  candidates: { id: string }[];
  winner: string | null;
  usage: Usage;
  spend: (Usage & { role: string; executor: string; calls: number })[];
  created_at: string;
  seconds: number;
  revision: number;
}

interface TaskPage extends Task {
  request: string;
  waiting: string | null;
  consequences: [approve: string, deny: string] | null;
  graph: number[][];
}

interface Count {
  project: string;
  state: string;
  tasks: number;
  unapplied: number;
}

interface Choices {
  dir: string | null;
  executors: string[];
  unconfined: string[];
  default_executor: string;
  permission: string;
  keys: string[];
}

interface FileReview {
  path: string;
  kind: "new" | "edited" | "renamed" | "deleted";
  renamed_from: string | null;
  modes: [string, string] | null;
  remark: string | null;
  added: number;
  removed: number;
  version: string;
  hunks: string | null;
}

interface Patch {
  files: { path: string; change: string }[];
  left_alone: string[];
  marked: string[];
  warnings: string[];
}

interface Row {
  number: number;
  at: string;
  who: string;
  title: string;
  body: string;
  note: string;
  is_failure: boolean;
  is_running: boolean;
}

interface Frame {
  closed?: true;
  version: string;
  rows: Row[];
  outputs: { number: number; text: string }[];
  draft: string;
}

// What the page makes of it.

interface Piece {
  key: number;
  text: string;
}

interface Live {
  connection: "connecting" | "live" | "offline" | "closed";
  /** Differs whenever any task has changed. */
  version: string;
  task: string;
  rows: Map<number, Row>;
  outputs: Map<number, Piece[]>;
  draft: string;
}

interface Line {
  kind: "same" | "added" | "removed" | "note";
  old: number | null;
  new: number | null;
  text: string;
  /** The line that this one replaces, or is replaced by. */
  twin?: string;
}

interface LineComment {
  path: string;
  place: string;
  code: string;
  text: string;
}

type Markup = ReturnType<typeof import("./libraries.js").html>;
