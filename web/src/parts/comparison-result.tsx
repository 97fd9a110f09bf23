// A comparison's rows: what is significant first, and the noise folded away.
import type { ComponentChildren } from "preact";
import { makeMatcher } from "../catalog";
import { Distribution } from "../charts/distribution";
import type { Compared, Group } from "../comparison";
import { link, type Route, type Settings, setQuery, setQueryWhileTyping } from "../route";
import { count, noiseText, value } from "../wording";
import { Delta, Name, paged, Table } from "./basics";
import { Downloads, sevenDigits } from "./downloads";

interface Props {
  route: Route;
  rows: Compared[];
  basis: ComponentChildren;
  outlying: string;
  /** For the links to the series. */
  zoom?: Settings;
}

const FOLDED: Group[] = ["outlying", "quiet", "lone"];
const size = ({ ratio }: Compared) => (ratio > 0 ? Math.abs(Math.log(ratio)) : Number.MAX_VALUE);

const spec = () => ({
  title: "Head against base",
  width: 640,
  transform: [
    { filter: "datum.ratio > 0" },
    { calculate: "log(datum.ratio) / LN2", as: "doublings" },
  ],
  mark: "bar",
  encoding: {
    x: {
      field: "doublings",
      type: "quantitative",
      bin: { maxbins: 60 },
      title: "log2(head / base)",
    },
    y: { aggregate: "count", type: "quantitative" },
    color: { field: "group", type: "nominal" },
  },
});

export function ComparisonResult(props: Props) {
  const { route, basis } = props;
  const typed = route.query.get("q") ?? "";
  const matches = makeMatcher(typed);
  const rows = props.rows.filter((row) => matches(row.entry));
  const inGroup = (group: Group) => rows.filter((row) => row.group === group);
  const titles: [Group, string][] = [
    ["failed", "Failing"],
    ["worse", "Worse"],
    ["better", "Better"],
    ["moved", "Changed, with no better direction"],
    ["outlying", props.outlying],
    ["quiet", "Within the noise"],
    ["lone", "Without a value on both sides"],
  ];
  const table = () =>
    rows.map(({ entry, group, base, head, ratio, noise, remark }) => {
      const numbers = {
        base: sevenDigits(base),
        head: sevenDigits(head),
        ratio: sevenDigits(ratio),
        noise,
      };
      return {
        case: entry.name,
        metric: entry.metric,
        unit: entry.unit,
        group,
        ...numbers,
        remark,
      };
    });
  const tally = (group: Group, word: string, tone: string) => (
    <span class={inGroup(group).length ? tone : ""}>
      <b>{count(inGroup(group).length)}</b> {word}{" "}
    </span>
  );
  const unchanged = inGroup("quiet").length + inGroup("outlying").length;
  return (
    <>
      <section class="card chart" aria-label="Summary">
        <div class="toolbar">
          <p class="tally" role="status">
            {tally("worse", "worse", "worse")}
            {tally("better", "better", "better")}
            {inGroup("failed").length > 0 && tally("failed", "failing", "worse")}
            {inGroup("moved").length > 0 && tally("moved", "changed", "")}
            <span>
              <b>{count(unchanged)}</b> not significant
            </span>
          </p>
          <input
            type="search"
            aria-label="Filter by name"
            placeholder="Filter by name"
            value={typed}
            onInput={(event) => setQueryWhileTyping({ q: event.currentTarget.value })}
          />
          <Downloads name="comparison" rows={table} spec={spec} />
        </div>
        <p class="facts">{basis}</p>
        <Distribution rows={rows} />
      </section>
      {titles.map(([group, title]) => (
        <Section key={group} {...props} rows={inGroup(group)} group={group} title={title} />
      ))}
    </>
  );
}

function Section({ route, rows, zoom, group, title }: Props & { group: Group; title: string }) {
  if (!rows.length) return null;
  const state = route.query.get(group);
  const open = state ? state !== "folded" : !FOLDED.includes(group);
  const ordered = open ? rows.sort((a, b) => size(b) - size(a)) : [];
  const [shown, more] = paged(ordered, route, group, 15);
  const tone = group === "worse" || group === "better" || group === "moved" ? group : "quiet";
  return (
    <section class="card" aria-label={title}>
      <h2 class="fold">
        <button
          type="button"
          aria-expanded={open}
          onClick={() => setQuery({ [group]: open ? "folded" : "open" })}
        >
          {title} <span class="facts">{count(rows.length)}</span>
        </button>
      </h2>
      {open && (
        <Table
          columns={{
            Series: "",
            Base: "number wide",
            Head: "number wide",
            Noise: "number wide",
            Change: "number",
          }}
        >
          {shown.map(({ entry, base, head, ratio, noise, remark }) => (
            <tr key={entry.id}>
              <td class="main">
                <a href={link(`series/${entry.id}`, zoom ?? { overlay: "testbed" })}>
                  <Name text={entry.name} />
                </a>{" "}
                <span class="facts">{[entry.metric, remark].filter(Boolean).join(" · ")}</span>
              </td>
              <td class="number wide">{value(base, entry.unit)}</td>
              <td class="number wide">{value(head, entry.unit)}</td>
              <td class="number wide facts">{noiseText(noise)}</td>
              <td class="number">
                <Delta ratio={ratio} tone={tone} />
              </td>
            </tr>
          ))}
        </Table>
      )}
      {more}
    </section>
  );
}
