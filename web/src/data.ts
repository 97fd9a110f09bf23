// What src/paceline/site writes. Times are Unix seconds; a column is a testbed's n-th commit.

export type Tone = "worse" | "better" | "moved";
export type Direction = "lower" | "higher" | null;
export type Kind = "step" | "failure" | "drift" | "environment" | "definition" | "silence";
export type State = "open" | "accepted" | "fixed" | "dismissed";
export type Period = "week" | "month" | "year";

export interface Mention {
  id: string;
  name: string;
  metric: string;
  testbed: number;
  spark: string;
}

export interface Capped<Row> {
  count: number;
  rows: Row[];
}

export interface TrendCard {
  testbed: number;
  group: string;
  series: number;
  from: number;
  to: number;
  points: number[];
  changes: Record<Period, number | null>;
  /** How much of its line each period is. */
  shares: Record<Period, number>;
}

export interface Overview {
  title: string;
  built: number;
  newest: number;
  forge: [home: string, commit: string, range: string] | null;
  series: number;
  commits: number;
  remarks: string[];
  open: number;
  alerts: AlertBrief[];
  movers: Record<Period, Record<"worse" | "better", Capped<Mention & { ratio: number | null }>>>;
  failing: Capped<Mention & { reason: string }>;
  testbeds: {
    name: string;
    series: number;
    commits: number;
    reported: number;
    silent: boolean;
    machine: string;
  }[];
  panels: string[];
  trends: TrendCard[];
  seriesFiles: number;
}

export interface AlertBrief {
  id: string;
  kind: Kind;
  state: State;
  headline: string;
  size: string;
  remaining: number | null;
  date: number;
  good: string | null;
  bad: string | null;
  commits: number | null;
  culprit: string | null;
  subject: string;
  authors: string;
  testbeds: string;
  waiting: boolean;
  spark: string;
}

export interface AlertChange {
  series: string | null;
  column: number | null;
  name: string;
  metric: string;
  unit: string;
  testbed: string;
  ratio: number | null;
  before: number | null;
  after: number | null;
  reason: string;
  recovered: boolean;
}

export interface Cause {
  name: string;
  kind: string;
  seconds: number;
  bytes: number;
  share: number | null;
  file: string;
  line: number;
  details: string[];
  hunks: { file: string; line: number; function: string; lines: string[] }[];
}

export interface Flame {
  depth: number;
  name: string;
  base: number;
  head: number;
}

export interface Explanation {
  case: string;
  summary: string;
  causes: Cause[];
  flames: Flame[];
  environment: { name: string; base: string; head: string }[];
  notes: string[];
  command: string;
}

export interface Culprit {
  explanation: Explanation | null;
  good: string;
  bad: string;
  commit: string | null;
  commits: number;
  subject: string;
  authors: string[];
  reason: string;
  slowdowns: {
    case: string;
    metric: string;
    ratio: number | null;
    interval: [number, number] | null;
    reason: string;
  }[];
}

export interface Finding {
  outcome: "confirmed" | "not_reproduced" | "undecided" | "unmeasurable";
  reason: string;
  finished: boolean;
  testbed: string;
  probes: number;
  culprits: Culprit[];
}

export interface AlertDetail {
  authors: string[];
  reason: string;
  note: string;
  decidedBy: string;
  reproduce: string;
  changes: AlertChange[];
  finding: Finding | null;
}

export type Stretch = [
  first: number,
  last: number,
  start: number,
  end: number,
  width: number | null,
];

export interface Step {
  good: number;
  bad: number;
  ratio: number | null;
  before: number | null;
  after: number | null;
  kind: Kind;
  tone: Tone;
  reason: string;
  alert: string | null;
}

export interface Series {
  id: string;
  name: string;
  metric: string;
  unit: string;
  better: Direction;
  version: string;
  implementation: string;
  testbed: number;
  level: number | null;
  noise: number | null;
  pairedNoise: number | null;
  failing: string | null;
  first: number;
  values: string;
  paired: string | null;
  band: Stretch[];
  pairedBand: Stretch[];
  steps: Step[];
  failures: [first: number, last: number, reason: string][];
  edits: number[];
}

export interface Commits {
  slots: [commit: string | null, date: number, author: string, subject: string][];
  releases: { name: string; slot: number; exact: boolean }[];
  notes: { slot: number; text: string; by: string; case: string; testbed: string }[];
  testbeds: { slots: number[]; block: number; environments: [column: number, text: string][] }[];
}

export interface Catalog {
  benchmarks: [name: string, suite: string, framework: string][];
  params: [key: string, text: string][][];
  kinds: [metric: string, unit: string, better: Direction, group: string, version: string][];
  rules: [threshold: number, floor: number][];
  rows: [
    id: string,
    benchmark: number,
    params: number,
    kind: number,
    testbed: number,
    level: number | null,
    noise: number | null,
    pairedNoise: number | null,
    failing: boolean,
    change: [ratio: number | null, tone: Tone, date: number] | null,
    spark: string,
    rule: number,
  ][];
}

export interface Changes {
  steps: [
    good: number,
    bad: number,
    ratio: number | null,
    kind: Kind,
    size: number,
    beforeError: number,
    afterError: number,
  ][];
  band: Stretch[];
  pairedBand: Stretch[];
}

export interface Column {
  values: string;
  paired: string | null;
  failed: number[];
}

export interface Files {
  overview: Overview;
  commits: Commits;
  catalog: Catalog;
  trends: { testbed: number; group: string; columns: number[]; values: string }[];
  alerts: (AlertBrief & { file: number })[];
  vega: { draw(into: HTMLElement, spec: object, dark: boolean): Promise<() => void> };
  [name: `alerts-${number}`]: Record<string, AlertDetail>;
  [name: `series-${number}`]: Series[];
  [name: `changes-${number}`]: Record<number, Changes>;
  [name: `columns-${number}-${number}`]: Column[];
  [name: `panel-${number}`]: { spec: Record<string, unknown>; cut: string[] };
}

declare global {
  interface Window {
    pacelineData(name: string, content: unknown): void;
  }
}
