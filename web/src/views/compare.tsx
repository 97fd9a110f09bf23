import { useMemo } from "preact/hooks";
import { type Entry, requestCatalog } from "../catalog";
import { findSlot, refOf, slotAt } from "../commits";
import { betweenCommits, betweenTestbeds } from "../comparison";
import type { Commits } from "../data";
import { requestFile, site, testbedName } from "../loading";
import { Hash, Loading, Missing, Select, Switch } from "../parts/basics";
import { ComparisonResult } from "../parts/comparison-result";
import { link, type Route, setQuery } from "../route";
import { day } from "../wording";

const MOST_OFFERED = 300;
const MONTH = 30 * 86400;

interface Props {
  route: Route;
  all: Entry[];
}

const testbedOptions = () => site().testbeds.map(({ name }): [string, string] => [name, name]);

function testbedIn(route: Route, key: string, otherwise: number): number {
  const found = site().testbeds.findIndex(({ name }) => name === route.query.get(key));
  return found < 0 ? otherwise : found;
}

export function CompareView({ route }: { route: Route }) {
  const [all, commits] = [requestCatalog(), requestFile("commits")];
  const several = site().testbeds.length > 1;
  const testbeds = several && route.id === "testbeds";
  if (!site().series) return <Missing title="There is nothing to compare yet" />;
  if (!all || !commits) return <Loading />;
  return (
    <>
      <div class="heading first">
        <h1>Compare</h1>
        {several && (
          <Switch
            label="What to compare"
            options={{ compare: "Two commits", "compare/testbeds": "Two testbeds" }}
            value={testbeds ? "compare/testbeds" : "compare"}
            onPick={(path) => location.assign(link(path))}
          />
        )}
      </div>
      {testbeds ? <OfTestbeds {...{ route, all }} /> : <OfCommits {...{ route, all, commits }} />}
    </>
  );
}

function OfTestbeds({ route, all }: Props) {
  const [base, head] = [testbedIn(route, "base", 0), testbedIn(route, "head", 1)];
  const on = (testbed: number) => all.filter((entry) => entry.testbed === testbed);
  const rows = useMemo(() => betweenTestbeds(on(base), on(head)), [base, head]);
  return (
    <>
      <div class="card padded ends">
        <Select
          label="Base"
          options={testbedOptions()}
          value={testbedName(base)}
          onPick={(base) => setQuery({ base })}
        />
        <Swap base={testbedName(base)} head={testbedName(head)} />
        <Select
          label="Head"
          options={testbedOptions()}
          value={testbedName(head)}
          onPick={(head) => setQuery({ head })}
        />
      </div>
      <ComparisonResult
        route={route}
        rows={rows}
        basis="Present levels. A difference counts if it is beyond the noise of both testbeds."
        outlying="Different, with too few points to know the noise"
      />
    </>
  );
}

const Swap = ({ base, head }: { base: string; head: string }) => (
  <button
    type="button"
    aria-label="Swap base and head"
    onClick={() => setQuery({ base: head, head: base })}
  >
    ⇄
  </button>
);

function OfCommits({ route, all, commits }: Props & { commits: Commits }) {
  const ends = commits.testbeds.map(({ slots }) => slots.at(-1) ?? 0);
  const sizes = site().testbeds.map(({ series }, n) =>
    ends[n] === Math.max(...ends) ? series : 0,
  );
  const testbed = testbedIn(route, "testbed", sizes.indexOf(Math.max(...sizes)));
  const { slots = [], block = 1 } = commits.testbeds[testbed] ?? {};
  const [oldest = 0, newest = 0] = [slots[0], slots.at(-1)];
  const release = commits.releases.findLast(({ slot }) => oldest <= slot && slot < newest);
  const since = slotAt(commits, newest).date - MONTH;
  const earlier = slots.findLast((slot) => slotAt(commits, slot).date <= since) ?? oldest;
  const base = route.query.get("base") ?? release?.name ?? refOf(commits, earlier);
  const head = route.query.get("head") ?? refOf(commits, newest);
  const columnOf = (typed: string) => {
    const wanted = findSlot(commits, typed) ?? -1;
    return slots.findLastIndex((slot) => slot <= wanted);
  };
  const [from, to] = [columnOf(base), columnOf(head)];
  const read = (column: number) =>
    column < 0
      ? undefined
      : requestFile(`columns-${testbed}-${Math.floor(column / block)}`)?.[column % block];
  const [before, after, changes] = [read(from), read(to), requestFile(`changes-${testbed}`)];
  const rows = useMemo(() => {
    if (!before || !after || !changes) return undefined;
    const entries = all.filter((entry) => entry.testbed === testbed);
    return betweenCommits(entries, changes, [from, to], [before, after]);
  }, [before, after, changes]);
  const [good, bad] = [Math.min(from, to), Math.max(from, to)].map(
    (n) => slotAt(commits, slots[n]).commit,
  );
  return (
    <>
      <div class="card padded ends">
        <End label="Base" typed={base} commits={commits} used={slots[from]} />
        <Swap base={base} head={head} />
        <End label="Head" typed={head} commits={commits} used={slots[to]} />
        {ends.length > 1 && (
          <Select
            label="Testbed"
            options={testbedOptions()}
            value={testbedName(testbed)}
            onPick={(testbed) => setQuery({ testbed })}
          />
        )}
        <datalist id="commits">
          {[...commits.releases].reverse().map(({ name }) => (
            <option key={name} value={name} />
          ))}
          {slots
            .slice(-MOST_OFFERED)
            .reverse()
            .map((slot) => (
              <option key={slot} value={refOf(commits, slot)}>
                {day(slotAt(commits, slot).date)} {slotAt(commits, slot).subject}
              </option>
            ))}
        </datalist>
      </div>
      {from >= 0 && from === to && (
        <p class="notice">Base and head are the same measured commit.</p>
      )}
      {from >= 0 && to >= 0 && !rows && <Loading />}
      {rows && from !== to && (
        <ComparisonResult
          route={route}
          rows={rows}
          zoom={{
            from: refOf(commits, slots[Math.max(Math.min(from, to) - 10, 0)]),
            to: refOf(commits, slots[Math.max(from, to) + 10] ?? newest),
          }}
          basis={
            <>
              A change counts if a lasting step was detected in{" "}
              {good && bad ? <Hash good={good} bad={bad} /> : "between"}.
            </>
          }
          outlying="Beyond the usual noise, but no lasting step was detected"
        />
      )}
    </>
  );
}

function End(props: { label: string; typed: string; commits: Commits; used: number | undefined }) {
  const { label, typed, commits, used } = props;
  const wanted = findSlot(commits, typed);
  const { commit, date, subject } = slotAt(commits, used);
  const inexact =
    wanted !== used || commits.releases.some((r) => r.name === typed.trim() && !r.exact);
  const problem =
    wanted === undefined
      ? "Not one measured commit. Type a hash, a release or a day such as 2025-01-31."
      : "This testbed measured nothing so early.";
  return (
    <div class="end">
      <label class="field">
        <span>{label}</span>
        <input
          list="commits"
          value={typed}
          spellcheck={false}
          aria-invalid={used === undefined}
          onFocus={(event) => event.currentTarget.select()}
          onChange={(event) => setQuery({ [label.toLowerCase()]: event.currentTarget.value })}
        />
      </label>
      {used === undefined ? (
        <p class="worse" role="alert">
          {problem}
        </p>
      ) : (
        <p class="facts">
          {inexact && <b>The last one measured before it: </b>}
          <Hash bad={commit} /> {[day(date), subject].filter(Boolean).join(" · ")}
        </p>
      )}
    </div>
  );
}
