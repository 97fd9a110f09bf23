import { requestFile } from "../loading";
import { AlertList } from "../parts/alert-list";
import { Loading, paged, Switch } from "../parts/basics";
import { choice, type Route, setQuery } from "../route";
import { capital, count } from "../wording";

const STATES = ["open", "accepted", "fixed", "dismissed", "all"] as const;

export function AlertsView({ route }: { route: Route }) {
  const alerts = requestFile("alerts");
  if (!alerts) return <Loading />;
  const state = choice(route, "state", STATES);
  const having = (wanted: string) => alerts.filter((each) => ["all", each.state].includes(wanted));
  const [shown, more] = paged(having(state), route);
  return (
    <>
      <div class="heading first">
        <h1>Alerts</h1>
        <Switch
          label="State"
          options={Object.fromEntries(
            STATES.map((each) => [each, `${capital(each)} ${count(having(each).length)}`]),
          )}
          value={state}
          onPick={(state) => setQuery({ state, rows: null })}
        />
      </div>
      <div class="card">
        <AlertList alerts={shown} states={state === "all"} />
        {!shown.length && <p class="nothing">No {state === "all" ? "" : state} alerts.</p>}
        {more}
      </div>
    </>
  );
}
