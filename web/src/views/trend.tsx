import { useMemo } from "preact/hooks";
import { History } from "../charts/history";
import { Events } from "../charts/history-extras";
import { MOST_LINES } from "../charts/plot";
import { commonMarks } from "../charts/timeline";
import { requestFile, testbedName, unpack } from "../loading";
import { Loading, Missing, Switch } from "../parts/basics";
import { link, type Route, setQuery } from "../route";
import { RATIO } from "../wording";
import { groupTitle } from "./overview";

export function TrendView({ route }: { route: Route }) {
  const [trends, commits] = [requestFile("trends"), requestFile("commits")];
  const [level, testbed] = [route.query.get("level"), route.query.get("testbed")];
  const alike = trends?.filter((each) => each.group === level) ?? [];
  const trend = alike.find((each) => testbedName(each.testbed) === testbed);
  const overlay = route.query.get("overlay") === "testbed";
  const timeline = useMemo(() => {
    if (!trend || !commits) return undefined;
    const shown = [...new Set([trend, ...(overlay ? alike : [])])].slice(0, MOST_LINES);
    const lines = shown.map(({ testbed, columns, values }) => {
      const slots = commits.testbeds[testbed]?.slots ?? [];
      const pairs = unpack(values).map((index, n) => [slots[columns[n] ?? 0] ?? 0, index] as const);
      return { label: testbedName(testbed), values: new Map(pairs) };
    });
    return { unit: RATIO, lines, band: [], marks: commonMarks(commits, trend.testbed) };
  }, [trend, commits, overlay]);
  if (!trends || !commits) return <Loading />;
  if (!trend || !timeline) return <Missing title="There is no such trend" />;
  const title = `${groupTitle(trend.group)} on ${testbed}`;
  return (
    <>
      <h1>{title}</h1>
      <p class="facts lead">
        The geometric mean of time, against the first commit; lower is better. Each move counts only
        the series on both sides of it, so benchmarks can come and go.{" "}
        <a href={link("browse", { level, testbed })}>Browse these series</a>
      </p>
      <History {...{ route, commits, timeline, title }} testbed={trend.testbed} file="trend">
        {alike.length > 1 && (
          <Switch
            label="Overlay"
            options={{ "": "This testbed", testbed: "All testbeds" }}
            value={overlay ? "testbed" : ""}
            onPick={(overlay) => setQuery({ overlay })}
          />
        )}
      </History>
      <Events {...{ route, commits }} marks={timeline.marks} unit={RATIO} />
    </>
  );
}
