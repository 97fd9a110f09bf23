// Around a history's chart: its legend, its downloads, and its marks as a table.
import { refOf, slotAt } from "../commits";
import type { Commits } from "../data";
import { Hash, paged, Table } from "../parts/basics";
import { Downloads, sevenDigits } from "../parts/downloads";
import { type Route, setQuery } from "../route";
import { day, iso, value } from "../wording";
import { Swatch } from "./plot";
import { type Mark, SYMBOLS, symbolOf, type Timeline } from "./timeline";

const MEANINGS = {
  step: "detected step",
  release: "release",
  note: "note",
  environment: "new environment",
  edit: "benchmark edited",
  failure: "failure",
};

export function Legend({ timeline: { lines, band, marks } }: { timeline: Timeline }) {
  return (
    <ul class="legend">
      {lines.map((line, n) => (
        <li key={line.label}>
          <Swatch line={n} /> {line.label}
        </li>
      ))}
      {band.some((stretch) => stretch[4] != null) && (
        <li>
          <span class="swatch band" /> level and noise
        </li>
      )}
      {[...new Set(marks.map((mark) => mark.kind))].map((kind) => (
        <li key={kind}>
          <span aria-hidden="true">{kind === "step" ? "▲▼" : SYMBOLS[kind]}</span> {MEANINGS[kind]}
        </li>
      ))}
      <li class="hint">Drag to zoom · click for the commit</li>
    </ul>
  );
}

export function HistoryDownloads(props: {
  commits: Commits;
  timeline: Timeline;
  slots: number[];
  title: string;
  file: string;
  log: boolean;
  byDate: boolean;
}) {
  const { commits, timeline, slots, title, log, byDate } = props;
  const rows = () =>
    timeline.lines.flatMap(({ label, values }) =>
      slots
        .filter((slot) => values.has(slot))
        .map((slot) => {
          const { commit, date, author, subject } = slotAt(commits, slot);
          const point = { value: sevenDigits(values.get(slot)), unit: timeline.unit };
          const place = { order: slot, commit, date: iso(date), author, subject };
          return { chart: title, line: label, ...place, ...point };
        }),
    );
  const spec = () => ({
    title,
    width: 720,
    height: 320,
    mark: { type: "line", point: { size: 12 }, tooltip: { content: "data" } },
    encoding: {
      x: byDate
        ? { field: "date", type: "temporal" }
        : { field: "order", type: "quantitative", title: "commit", scale: { zero: false } },
      y: {
        field: "value",
        type: "quantitative",
        title: timeline.unit,
        scale: log ? { type: "log" } : { zero: false },
      },
      color: { field: "line", type: "nominal", title: null },
      strokeDash: { field: "line", type: "nominal", title: null },
    },
  });
  return <Downloads name={props.file} rows={rows} spec={spec} />;
}

export function Events(props: { route: Route; commits: Commits; marks: Mark[]; unit: string }) {
  const { route, commits, marks, unit } = props;
  const [shown, more] = paged(
    [...marks].sort((a, b) => b.slot - a.slot),
    route,
    "events",
    12,
  );
  if (!marks.length) return null;
  const show = (slot: number) => {
    const ref = (at: number) => refOf(commits, Math.min(Math.max(at, 0), commits.slots.length - 1));
    setQuery({ at: ref(slot), from: ref(slot - 40), to: ref(slot + 40), span: null });
    document.querySelector<HTMLElement>("[role=slider]")?.focus();
  };
  return (
    <section>
      <h2>What happened</h2>
      <div class="card">
        <Table columns={{ Date: "", Event: "", Commits: "wide" }}>
          {shown.map((mark) => {
            const { commit, date, subject, author } = slotAt(commits, mark.slot);
            const { step } = mark;
            const levels = step && `${value(step.before, unit)} → ${value(step.after, unit)}`;
            return (
              <tr key={mark}>
                <td class="tight">
                  <button
                    type="button"
                    class="plain"
                    title="Show on the chart"
                    onClick={() => show(mark.slot)}
                  >
                    {day(date)}
                  </button>
                </td>
                <td>
                  <b class={step?.tone}>
                    <span aria-hidden="true">{symbolOf(mark)}</span> {mark.title}
                  </b>{" "}
                  {step?.alert && <a href={`#/alert/${step.alert}`}>Alert</a>}
                  <p class={mark.kind === "note" ? "" : "facts"}>
                    {[levels, mark.text].filter(Boolean).join(" · ")}
                  </p>
                </td>
                <td class="wide">
                  <Hash bad={commit} good={step && slotAt(commits, mark.from).commit} />
                  <p class="facts">{[subject, author].filter(Boolean).join(" · ")}</p>
                </td>
              </tr>
            );
          })}
        </Table>
        {more}
      </div>
    </section>
  );
}
