// Every chart and table as CSV, and as a Vega-Lite spec with its data inside.

export type Row = Record<string, string | number | boolean | null>;

function cell(item: Row[string] | undefined): string {
  if (typeof item === "number") return Number.isFinite(item) ? String(item) : "";
  // A spreadsheet would run text that starts like a formula.
  const text = String(item ?? "").replace(/^(?=\s*[=+\-@＝＋－＠]|[\t\r\n])/, "'");
  return text && `"${text.replaceAll('"', '""')}"`;
}

function csv(rows: Row[]): string {
  const keys = Object.keys(rows[0] ?? {});
  const lines = [keys, ...rows.map((row) => keys.map((key) => row[key]))];
  // Without the mark, Excel reads UTF-8 as a Windows code page.
  return `\ufeff${lines.map((line) => `${line.map(cell).join(",")}\r\n`).join("")}`;
}

/** Rounds a value for a download. More digits would only show the noise of its encoding. */
export const sevenDigits = (amount: number | null | undefined) =>
  amount == null || !Number.isFinite(amount) ? null : Number(amount.toPrecision(7));

function save(name: string, type: string, text: string): void {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([text], { type }));
  anchor.download = `paceline-${name}`;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}

/** The download buttons. `name` goes into the file's name, so it is never a benchmark's. */
export function Downloads(props: {
  name: string;
  rows(): Row[];
  spec?: (rows: Row[]) => Record<string, unknown>;
}) {
  const { name, rows, spec } = props;
  const saveSpec = () => {
    const values = rows();
    const $schema = "https://vega.github.io/schema/vega-lite/v6.json";
    const whole = { $schema, data: { values }, ...spec?.(values) };
    save(`${name}.vl.json`, "application/json", JSON.stringify(whole));
  };
  return (
    <span class="downloads">
      <button
        type="button"
        class="quiet"
        onClick={() => save(`${name}.csv`, "text/csv", csv(rows()))}
      >
        <span aria-hidden="true">↓</span> CSV
      </button>
      {spec && (
        <button type="button" class="quiet" onClick={saveSpec}>
          <span aria-hidden="true">↓</span> Vega-Lite
        </button>
      )}
    </span>
  );
}
