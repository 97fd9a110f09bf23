// The present level of a benchmark against one of its numeric params, a line for each testbed.
import { useLayoutEffect, useRef } from "preact/hooks";
import type uPlot from "uplot";
import { type Entry, magnitude, overlaySeries, paramOf } from "../catalog";
import { testbedName } from "../loading";
import { Select } from "../parts/basics";
import { Downloads, sevenDigits } from "../parts/downloads";
import { type Route, setQuery } from "../route";
import { isDark } from "../theme";
import { value } from "../wording";
import { axis, lineStyle, MOST_LINES, mount, padded, Swatch, valueAxis } from "./plot";

const MOST_ROWS = 30;

export function Scaling({ route, entry }: { route: Route; entry: Entry }) {
  const along = (key: string) =>
    overlaySeries(entry, key).filter(
      (e) => e.level != null && Number.isFinite(magnitude(paramOf(e, key))),
    );
  const keys = entry.params
    .map(([key]) => key)
    .filter((key) => new Set(along(key).map((each) => magnitude(paramOf(each, key)))).size > 1);
  const key = keys.find((each) => each === route.query.get("against")) ?? keys[0];
  return key === undefined ? null : <Chart {...{ entry, keys }} param={key} members={along(key)} />;
}

function Chart(props: { entry: Entry; keys: string[]; param: string; members: Entry[] }) {
  const { entry, keys, param, members } = props;
  const size = (each: Entry) => magnitude(paramOf(each, param));
  const xs = [...new Set(members.map(size))].sort((a, b) => a - b);
  const testbeds = [...new Set([entry, ...members].map((e) => e.testbed))].slice(0, MOST_LINES);
  const at = (testbed: number, x: number) =>
    members.find((each) => each.testbed === testbed && size(each) === x);
  const label = (x: number) => paramOf(members.find((each) => size(each) === x) ?? entry, param);
  const [least = 0, most = 0] = [xs[0], xs.at(-1)];
  const logX = least > 0 && most / least >= 10;
  const logY = logX && members.every((each) => (each.level ?? 0) > 0);
  const box = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    if (!box.current) return;
    const lines = testbeds.map((testbed) => xs.map((x) => at(testbed, x)?.level ?? undefined));
    const spaced = (plot: uPlot, splits: number[]) => {
      let edge = Number.NEGATIVE_INFINITY;
      return splits.map((x) => {
        const [middle, half] = [plot.valToPos(x, "x"), 4 * (label(x)?.length ?? 0) + 4];
        if (middle - half < edge) return "";
        edge = middle + half;
        return label(x) ?? "";
      });
    };
    const options = {
      padding: [12, 28, 0, 0] as uPlot.Padding,
      cursor: { show: false },
      scales: {
        x: { time: false, distr: logX ? 3 : 1, range: () => padded(least, most, logX) },
        y: { distr: logY ? 3 : 1, range: (_: uPlot, a: number, b: number) => padded(a, b, logY) },
      },
      axes: [
        axis({ size: 30, splits: () => xs, filter: (_, splits) => splits, values: spaced }),
        valueAxis(entry.unit, logY),
      ],
      series: [
        {},
        ...lines
          .map((_, n) => lineStyle(n))
          .map((s) => ({ ...s, points: { ...s.points, show: true, size: 7 } })),
      ],
    };
    return mount(box.current, options, [xs, ...lines], 280)[1];
  }, [entry, param, isDark()]);

  const rows = () =>
    members.map((each) => ({
      case: each.name,
      testbed: testbedName(each.testbed),
      size: size(each),
      value: sevenDigits(each.level),
      unit: each.unit,
    }));
  const scale = (log: boolean) => ({ type: log ? "log" : "linear" });
  const spec = () => ({
    title: entry.benchmark,
    width: 560,
    mark: { type: "line", point: true, tooltip: true },
    encoding: {
      x: { field: "size", type: "quantitative", title: param, scale: scale(logX) },
      y: { field: "value", type: "quantitative", title: entry.unit, scale: scale(logY) },
      color: { field: "testbed", type: "nominal" },
    },
  });
  return (
    <section aria-label="Scaling">
      <h2>Scaling with {param}</h2>
      <div class="card chart">
        <div class="toolbar">
          {keys.length > 1 && (
            <Select
              label="Against"
              options={keys.map((key) => [key, key])}
              value={param}
              onPick={(against) => setQuery({ against })}
            />
          )}
          <span class="facts">Present levels{logY && ", on logarithmic axes"}</span>
          <Downloads name={`scaling-${entry.id}`} rows={rows} spec={spec} />
        </div>
        <div class="beside">
          <div
            ref={box}
            role="img"
            aria-label={`${entry.metric} against ${param}, as in the table`}
          />
          <table>
            <thead>
              <tr>
                <th>{param}</th>
                {testbeds.map((testbed, n) => (
                  <th key={testbed} class="number">
                    <Swatch line={n} /> {testbedName(testbed)}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {xs.slice(0, MOST_ROWS).map((x) => (
                <tr key={x}>
                  <td>{label(x)}</td>
                  {testbeds.map((testbed) => {
                    const found = at(testbed, x);
                    return (
                      <td key={testbed} class="number">
                        {found && (
                          <a href={`#/series/${found.id}`}>{value(found.level, found.unit)}</a>
                        )}
                      </td>
                    );
                  })}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </div>
    </section>
  );
}
