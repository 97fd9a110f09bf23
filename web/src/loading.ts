// Data arrives as classic scripts, which unlike `fetch` also load from file://.
import type { Files, Overview, Series } from "./data";

const folder = new URL(".", (document.currentScript as HTMLScriptElement).src);
const arrived = new Map<string, unknown>();
const asked = new Set<string>();
let listener = () => {};

export const missing = new Set<string>();
export const asset = (name: string) => new URL(name, folder).href;

export function onArrival(call: () => void): void {
  listener = call;
}

window.pacelineData = (name, content) => {
  arrived.set(name, content);
  listener();
};

/** Returns a data file, or undefined while it loads. The page is drawn again when it arrives. */
export function requestFile<Name extends keyof Files>(name: Name): Files[Name] | undefined {
  if (!asked.has(name)) {
    asked.add(name);
    const script = document.createElement("script");
    script.src = asset(`${name}.js`);
    script.onload = script.onerror = () => {
      script.remove();
      if (!arrived.has(name)) {
        missing.add(name);
        listener();
      }
    };
    document.head.append(script);
  }
  return arrived.get(name) as Files[Name] | undefined;
}

/** The overview's data. It is always there, since no view is drawn before it has loaded. */
export const site = () => arrived.get("overview") as Overview;

export const testbedName = (testbed: number) => site().testbeds[testbed]?.name ?? "";

/** Returns a series in full, undefined while it loads, or null if there is no such series. */
export function requestSeries(id: string): Series | null | undefined {
  if (!/^[0-9a-f]{12}$/.test(id)) return null;
  const file = requestFile(`series-${Number.parseInt(id.slice(0, 8), 16) % site().seriesFiles}`);
  return file && (file.find((series) => series.id === id) ?? null);
}

/** Decodes what site/encoding.py packed. NaN is a gap, and two-byte numbers are log ratios. */
export function unpack(text: string): number[] {
  const size = Number(text[0]);
  const binary = atob(text.slice(1));
  const view = new DataView(new ArrayBuffer(binary.length));
  for (let at = 0; at < binary.length; at++) view.setUint8(at, binary.charCodeAt(at));
  const numbers: number[] = [];
  for (let at = 0; at < binary.length; at += size) {
    if (size === 2) numbers.push(Math.exp(halfFloat(view.getUint16(at, true))));
    else numbers.push(size === 4 ? view.getFloat32(at, true) : view.getFloat64(at, true));
  }
  return numbers;
}

function halfFloat(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  if (exponent === 31) return Number.NaN;
  const size = exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
  return bits >> 15 ? -size : size;
}
