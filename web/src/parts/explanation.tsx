import type { Cause, Explanation, Flame } from "../data";
import { value } from "../wording";
import { Command, Name } from "./basics";

const ROW = 20; // pixels
const FAINTEST = 0.05; // of the largest change; a smaller one stays grey

const signed = (amount: number, unit: string) =>
  `${amount < 0 ? "−" : "+"}${value(Math.abs(amount), unit)}`;

export function ExplanationCard({ found }: { found: Explanation }) {
  const { causes, flames, environment, notes } = found;
  return (
    <section aria-label={`Why ${found.case} got worse`}>
      <h2>
        Why <Name text={found.case} /> got worse
      </h2>
      <div class="card padded why">
        {causes.length === 0 && <p>{found.summary}</p>}
        {causes.map((cause, place) => (
          <CauseDetails key={cause} cause={cause} withDiff={place === 0} />
        ))}
        {environment.map((each) => (
          <p class="facts" key={each.name}>
            {each.name}: {each.base || "none"} → {each.head || "none"}
          </p>
        ))}
        {flames.length > 1 && <FlameGraph flames={flames} />}
        {notes.map((note) => (
          <p class="facts" key={note}>
            {note}
          </p>
        ))}
        <p class="facts">The whole profile, with the instructions</p>
        <Command text={found.command} />
      </div>
    </section>
  );
}

function CauseDetails({ cause, withDiff }: { cause: Cause; withDiff: boolean }) {
  const place = cause.file + (cause.file && cause.line ? `:${cause.line}` : "");
  const share = cause.share != null && `${Math.round(100 * cause.share)}% of it`;
  return (
    <div class="culprit">
      <p>
        <span class="delta worse">
          {cause.kind === "memory" ? signed(cause.bytes, "B") : signed(cause.seconds, "s")}
        </span>{" "}
        <b>
          <Name text={cause.name} />
        </b>
      </p>
      <p class="facts">{[share, place, ...cause.details].filter(Boolean).join(" · ")}</p>
      {withDiff &&
        cause.hunks.map((hunk) => (
          <div key={hunk}>
            <p class="facts">
              The diff, in {hunk.function} at {hunk.file}:{hunk.line}
            </p>
            <pre>{hunk.lines.join("\n")}</pre>
          </div>
        ))}
    </div>
  );
}

function FlameGraph({ flames }: { flames: Flame[] }) {
  const whole = flames[0]?.head || 1;
  const largest = Math.max(...flames.map((each) => Math.abs(each.head - each.base))) || 1;
  const free = [0]; // where the next box of each depth starts
  const boxes = flames.map((flame) => {
    const [left, width] = [free[flame.depth] ?? 0, (100 * flame.head) / whole];
    free.splice(flame.depth, free.length, left + width, left);
    return { flame, left, width };
  });
  const height = ROW * (1 + Math.max(...flames.map((each) => each.depth)));
  return (
    <div>
      <p class="facts">Where the time goes now. Width is time, with callees below their callers.</p>
      <div class="flames" style={{ height: `${height}px` }}>
        {boxes.map(({ flame, left, width }) => {
          const moved = flame.head - flame.base;
          const tone = Math.abs(moved) < FAINTEST * largest ? "" : moved > 0 ? "worse" : "better";
          return (
            <div
              key={flame}
              class={tone}
              title={`${flame.name}: ${value(flame.base, "s")} → ${value(flame.head, "s")}`}
              style={{ left: `${left}%`, width: `${width}%`, top: `${ROW * flame.depth}px` }}
            >
              {tone && `${signed(moved, "s")} `}
              {flame.name}
            </div>
          );
        })}
      </div>
    </div>
  );
}
