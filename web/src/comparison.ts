// Compares every series at two commits, or on two testbeds. The steps, the noise and the
// thresholds that it goes by were all worked out in Python.
import type { Entry } from "./catalog";
import type { Changes, Column, Stretch } from "./data";
import { unpack } from "./loading";
import { isSameLevel, passesThreshold, type Rule } from "./threshold";
import { KINDS, toneOf } from "./wording";

/** An `outlying` row differs but has no lasting step; a `lone` one lacks a value on one side. */
export type Group = "failed" | "worse" | "better" | "moved" | "outlying" | "quiet" | "lone";

export interface Compared {
  entry: Entry;
  group: Group;
  base: number;
  head: number;
  ratio: number;
  noise: number | null;
  remark: string;
}

/** A series' level at a column. In a gap it is the level before, or else the first one. */
function levelAt(band: Stretch[], column: number): number {
  const found = band.findLast(([first]) => first <= column) ?? band[0];
  if (!found) return Number.NaN;
  const [first, last, start, end] = found;
  return start + (end - start) * Math.min(Math.max((column - first) / (last - first || 1), 0), 1);
}

const ratioOf = (base: number, head: number) =>
  base > 0 && head > 0 ? head / base : base === head ? 1 : Number.NaN;

/** Whether two values pass the threshold, and are further apart than the relative `noise`. */
function differs(rule: Rule, base: number, head: number, noise: number): boolean {
  // Across zero the logarithm is NaN, which counts as beyond any noise.
  const withinNoise = Math.abs(Math.log(head / base)) <= Math.log1p(noise);
  return !withinNoise && passesThreshold(rule, base, head);
}

/** Compares each series of a testbed at two columns, by the steps detected between them. */
export function betweenCommits(
  entries: Entry[],
  changes: Record<number, Changes>,
  [from, to]: [number, number],
  [before, after]: [Column, Column],
): Compared[] {
  const [bases, heads] = [unpack(before.values), unpack(after.values)];
  const [basePairs, headPairs] = [unpack(before.paired ?? "2"), unpack(after.paired ?? "2")];
  const [failedBefore, failedAfter] = [new Set(before.failed), new Set(after.failed)];
  return entries.map((entry, row): Compared => {
    const [base, head] = [bases[row] ?? Number.NaN, heads[row] ?? Number.NaN];
    const pairs = (headPairs[row] ?? Number.NaN) / (basePairs[row] ?? Number.NaN);
    const paired = pairs > 0;
    const [ratio, noise] = paired ? [pairs, entry.pairedNoise] : [ratioOf(base, head), entry.noise];
    const plain = { entry, base, head, ratio, noise, remark: paired ? "paired" : "" };
    if (failedAfter.has(row)) {
      const again = failedBefore.has(row);
      return {
        ...plain,
        group: again ? "lone" : "failed",
        remark: `fails at ${again ? "both" : "head"}`,
      };
    }
    if (failedBefore.has(row)) return { ...plain, group: "lone", remark: "fails at base" };
    const detected = stepsBetween(entry.rule, changes[row], from, to, paired);
    const gap = Number.isNaN(base) || Number.isNaN(head);
    if (detected) {
      const remark = [detected.remark, gap && "not measured at both"].filter(Boolean).join(", ");
      return {
        ...plain,
        ...detected,
        remark,
        group: toneOf(detected.head > detected.base, entry.better),
      };
    }
    if (gap) return { ...plain, group: "lone" };
    // These are two single points, so the noise of both counts.
    const bothNoises = Math.SQRT2 * (noise ?? 0);
    const outlying = differs(entry.rule, base, paired ? base * pairs : head, bothNoises);
    return { ...plain, group: outlying ? "outlying" : "quiet" };
  });
}

/** The levels at two columns, if steps lie between them that do not cancel each other. */
function stepsBetween(
  rule: Rule,
  changes: Changes | undefined,
  from: number,
  to: number,
  paired: boolean,
) {
  if (!changes || from === to) return undefined;
  const [early, late] = [Math.min(from, to), Math.max(from, to)];
  // A step in a gap around one of the ends may lie on either side of it.
  const steps = changes.steps.filter(([good, bad, , kind]) =>
    kind === "drift" ? early < bad && good < late : early <= good && bad <= late,
  );
  const [first, last] = [steps[0], steps.at(-1)];
  if (!first || !last) return undefined;
  const band = paired ? changes.pairedBand : changes.band;
  const own = steps.length === 1 && first[3] !== "drift" ? first[2] : null;
  const ratio = own ? own ** Math.sign(to - from) : ratioOf(levelAt(band, from), levelAt(band, to));
  const base = levelAt(changes.band, from);
  const head = ratio > 0 ? base * ratio : levelAt(changes.band, to);
  const smallest = Math.min(...steps.map(([, , , , size]) => size));
  const [[, , , , , beforeError], [, , , , , , afterError]] = [first, last];
  if (!own && isSameLevel(rule, [base, beforeError], [head, afterError], smallest))
    return undefined;
  const kinds = new Set(steps.flatMap(([, , , kind]) => (kind === "step" ? [] : KINDS[kind])));
  const words = [steps.length > 1 && `${steps.length} steps`, ...kinds, paired && "paired"];
  return { base, head, ratio, remark: words.filter(Boolean).join(", ").toLowerCase() };
}

/** Compares the present level of each series on two testbeds. */
export function betweenTestbeds(bases: Entry[], heads: Entry[]): Compared[] {
  const key = (e: Entry) =>
    JSON.stringify([e.benchmark, [...e.params].sort(), e.metric, e.unit, e.version]);
  const others = new Map(bases.map((entry) => [key(entry), entry]));
  const found = heads.map((entry): Compared => {
    const other = others.get(key(entry));
    others.delete(key(entry));
    const [base, head] = [other?.level ?? Number.NaN, entry.level ?? Number.NaN];
    const known = other?.noise != null && entry.noise != null;
    const noise = known ? Math.hypot(other.noise ?? 0, entry.noise ?? 0) : null;
    const plain = { entry, base, head, ratio: ratioOf(base, head), noise, remark: "" };
    // The level of a failing series is from before it failed, so it says nothing of today.
    if (entry.failing || other?.failing) {
      const side = other?.failing ? (entry.failing ? "both" : "base") : "head";
      return {
        ...plain,
        base: other?.failing ? Number.NaN : base,
        head: entry.failing ? Number.NaN : head,
        ratio: Number.NaN,
        group: side === "head" ? "failed" : "lone",
        remark: `fails on ${side}`,
      };
    }
    if (Number.isNaN(base + head)) return { ...plain, group: "lone", remark: "not on both" };
    if (!differs(entry.rule, base, head, noise ?? 0)) return { ...plain, group: "quiet" };
    return { ...plain, group: known ? toneOf(head > base, entry.better) : "outlying" };
  });
  for (const entry of others.values()) {
    const [base, head] = [entry.level ?? Number.NaN, Number.NaN];
    found.push({
      entry,
      group: "lone",
      base,
      head,
      ratio: head,
      noise: null,
      remark: "not on both",
    });
  }
  return found;
}
