// Whether a difference is large enough to count as a change. These are the rules that detection
// uses, from src/paceline/stats/unpaired/threshold.py; change both files together.

/** A series' threshold, as a share of its value, and its floor, in its unit. */
export interface Rule {
  threshold: number;
  floor: number;
}

/** The typical value of a stretch of a series, and its standard error in the same unit. */
export type Level = [value: number, error: number];

const ERRORS_APART = 2; // standard errors within which two levels cannot be told apart

/** Whether two values differ by more than the floor, and by the threshold or more. */
export function passesThreshold({ threshold, floor }: Rule, before: number, after: number) {
  const difference = Math.abs(after - before);
  const smaller = Math.min(Math.abs(before), Math.abs(after));
  return difference > floor && difference >= threshold * smaller;
}

/** Whether a series has come back to an old level after a step of `stepSize`. */
export function isSameLevel(rule: Rule, old: Level, now: Level, stepSize: number): boolean {
  const gap = Math.abs(now[0] - old[0]);
  const withinNoise = gap <= ERRORS_APART * Math.hypot(old[1], now[1]);
  return gap < stepSize / 2 && (withinNoise || !passesThreshold(rule, old[0], now[0]));
}
