// What is painted under and over the lines of a history.
import type uPlot from "uplot";
import { colour } from "../theme";
import { change } from "../wording";
import { font } from "./plot";
import { type Mark, symbolOf, type Timeline } from "./timeline";

type Position = (slot: number) => number;

/** Calls `paint` with a context in CSS pixels from the plot's corner, cut off at its sides. */
function withPlotContext(
  plot: uPlot,
  above: number,
  paint: (width: number, height: number) => void,
) {
  const { ctx, bbox } = plot;
  const [width, height] = [bbox.width / devicePixelRatio, bbox.height / devicePixelRatio];
  ctx.save();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(devicePixelRatio, devicePixelRatio);
  ctx.beginPath();
  ctx.rect(above ? -30 : 0, -above, width + (above ? 60 : 0), height + above);
  ctx.clip();
  ctx.setLineDash([]);
  paint(width, height);
  ctx.restore();
}

function stroke(
  ctx: CanvasRenderingContext2D,
  ...[x0, y0, x1, y1]: [number, number, number, number]
) {
  ctx.beginPath();
  ctx.moveTo(x0, y0);
  ctx.lineTo(x1, y1);
  ctx.stroke();
}

export function drawBand(plot: uPlot, { band }: Timeline, xOf: Position): void {
  const { ctx } = plot;
  const floor = plot.scales.y?.min ?? 0;
  const y = (amount: number) => plot.valToPos(Math.max(amount, floor), "y");
  withPlotContext(plot, 0, () => {
    ctx.fillStyle = colour("band");
    ctx.strokeStyle = colour("level");
    ctx.lineWidth = 1.5;
    for (const [first, last, start, end, width] of band) {
      if (width == null) continue;
      const [left, right] = [xOf(first), xOf(last)];
      ctx.beginPath();
      ctx.moveTo(left, y(start + width));
      ctx.lineTo(right, y(end + width));
      ctx.lineTo(right, y(end - width));
      ctx.lineTo(left, y(start - width));
      ctx.fill();
      stroke(ctx, left, y(start), right, y(end));
    }
  });
}

export const LABEL_HEIGHT = 42; // pixels above the plot, for two rows of labels

function labelOf(mark: Mark): string {
  const words = { release: mark.title, note: mark.text }[mark.kind as string];
  if (words) return `${symbolOf(mark)} ${words.length > 28 ? `${words.slice(0, 27)}…` : words}`;
  return `${symbolOf(mark)}${mark.step?.ratio ? ` ${change(mark.step.ratio)}` : ""}`;
}

export function drawMarks(plot: uPlot, marks: Mark[], xOf: Position, pinned?: number): void {
  const { ctx } = plot;
  const weight = ({ kind, step }: Mark) =>
    step ? Math.abs(Math.log(step.ratio ?? 2)) : ({ note: 3, release: 2 }[kind as string] ?? 1);
  withPlotContext(plot, LABEL_HEIGHT, (width, height) => {
    // The most important labels come first. One with no room shrinks to its symbol, or is left out.
    const taken: [row: number, left: number, right: number][] = [];
    const write = (text: string, x: number, row: number) => {
      const half = ctx.measureText(text).width / 2 + 2;
      const at = Math.max(Math.min(x, width + 12 - half), half - 30);
      if (taken.some(([r, left, right]) => r === row && at + half > left && at - half < right)) {
        return false;
      }
      taken.push([row, at - half, at + half]);
      ctx.fillText(text, at, row);
      return true;
    };
    ctx.textAlign = "center";
    ctx.textBaseline = "middle";
    ctx.lineWidth = 1;
    for (const mark of [...marks].sort((a, b) => weight(b) - weight(a))) {
      const [from, x] = [xOf(mark.from ?? mark.slot), xOf(mark.slot)];
      if (x < 0 || from > width || (x > width && mark.kind !== "failure")) continue;
      const tone = mark.step?.tone ?? { failure: "worse", note: "ink" }[mark.kind as string];
      ctx.fillStyle = ctx.strokeStyle = colour(tone ?? "muted");
      ctx.font = font(11, mark.step ? 600 : 400);
      if (mark.kind === "failure" || mark.step?.kind === "drift") {
        const left = Math.max(from, 0);
        ctx.globalAlpha = mark.step ? 0.06 : 0.12;
        ctx.fillRect(left - 1, 0, Math.min(x, width) - left + 2, height);
        ctx.globalAlpha = 1;
      }
      if (mark.kind === "failure") {
        write(symbolOf(mark), (Math.max(from, 0) + Math.min(x, width)) / 2, height - 10);
        continue;
      }
      const row = mark.step ? -10 : -29;
      const whole = write(labelOf(mark), x, row);
      if (!whole && !write(symbolOf(mark), x, row) && !mark.step) continue;
      ctx.globalAlpha = mark.step ? 0.45 : 0.35;
      ctx.setLineDash(mark.step ? [] : [3, 4]);
      stroke(ctx, x, 0, x, height);
      ctx.globalAlpha = 1;
    }
    drawOffScale(plot, width, height);
    if (pinned !== undefined && xOf(pinned) >= 0 && xOf(pinned) <= width) {
      ctx.setLineDash([]);
      ctx.strokeStyle = colour("muted");
      stroke(ctx, xOf(pinned), 0, xOf(pinned), height);
    }
  });
}

/** Draws an arrow at the edge for each spike that the scale leaves out. */
function drawOffScale(plot: uPlot, width: number, height: number): void {
  const { min = 0, max = 0 } = plot.scales.y ?? {};
  plot.ctx.font = font(12, 700);
  plot.ctx.fillStyle = colour("muted");
  for (const values of plot.data.slice(1)) {
    plot.data[0].forEach((at: number, n: number) => {
      const amount = values[n];
      if (amount == null || (amount >= (min ?? 0) && amount <= (max ?? 0))) return;
      const [x, above] = [plot.valToPos(at, "x"), amount > (max ?? 0)];
      if (x >= 0 && x <= width) plot.ctx.fillText(above ? "↑" : "↓", x + 6, above ? 8 : height - 8);
    });
  }
}
