import { h } from "./dom.js";
import * as format from "./format.js";

const [WIDTH, HEIGHT] = [300, 100];
const SHORTEST_SPAN_MS = 30 * 1000;
/** A flat line at the foot says "idle" better than noise that fills the height. */
const LOWEST_TOP = { rate: 10, lag: 1 };
const FORMATS = { rate: format.rate, lag: format.duration };

function span(points) {
  return Math.max(SHORTEST_SPAN_MS, points.length ? points.at(-1).at - points[0].at : 0);
}

function peak(points, key) {
  return points.reduce((highest, point) => Math.max(highest, point[key] ?? 0), 0);
}

/** An area chart of one value, which ends now and has gaps where the value was unknown. */
export function sparkline({ points }, key) {
  const [top, across] = [Math.max(peak(points, key), LOWEST_TOP[key]), span(points)];
  const runs = [[]];
  for (const point of points) {
    const x = WIDTH - (WIDTH * (points.at(-1).at - point.at)) / across;
    if (point[key] == null) runs.push([]);
    else runs.at(-1).push([x.toFixed(1), (HEIGHT - 3 - ((HEIGHT - 8) * point[key]) / top).toFixed(1)]);
  }
  const drawn = runs.filter((run) => run.length > 0);
  const line = (run) => `M${run.join("L")}`;
  const area = (run) => `${line(run)}V${HEIGHT}H${run[0][0]}Z`;
  return h(
    `svg.chart.${key}`,
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: drawn.map(area).join("") }),
    h("path.line", { d: drawn.map(line).join("") }),
  );
}

/** A chart under its present value, with its peak and its time span. */
export function figure(title, series, key) {
  const { points } = series;
  const scale = `last ${format.duration(span(points) / 1000)} · peak ${FORMATS[key](peak(points, key))}`;
  return [
    h("h3", {}, title, h("span.quiet", {}, scale)),
    h("p.figure", {}, FORMATS[key](points.at(-1)?.[key])),
    sparkline(series, key),
  ];
}

/** A bar of [tone, amount] parts. */
export function stack(parts) {
  const total = parts.reduce((sum, [, amount]) => sum + amount, 0);
  let x = 0;
  const rectangles = parts.map(([tone, amount]) => {
    const width = (100 * amount) / total;
    x += width;
    return h(`rect.${tone}`, { x: x - width, width, height: 1 });
  });
  return h("svg.stack", { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" }, rectangles);
}
