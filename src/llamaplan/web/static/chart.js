// Speed against depth: the predicted line in its interval, and the measured points.
import { fill, html, svg } from "./dom.js";
import { figure, range, tokens } from "./format.js";
import { badge, card, table } from "./pieces.js";

const HEIGHT_PX = 164;
const MARGIN_PX = { left: 42, right: 14, top: 10, bottom: 22 };
const TITLES = { tg: "Generation (tg)", pp: "Prompt (pp)" };

export function speedCard(test, prediction) {
  const rows = prediction.curve.map((row) => ({ depth: row.depth, ...row[test] }));
  const points = prediction.measured.filter((point) => point.test === test);
  const own = rows.find((row) => row.depth === prediction.speed.at(-1).depth);
  const { context, users } = prediction.workload;
  const plot = html("div", { class: "plot", style: { height: `${HEIGHT_PX}px` } });
  // Drawn at its true width, so that the labels keep their size on a phone.
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (!plot.isConnected) return observer.disconnect();
    fill(plot, drawing(test, rows, points, own, Math.floor(context / users), contentRect.width));
  });
  observer.observe(plot);
  const heading = { id: `${test}-chart`, title: TITLES[test], aside: "t/s against depth" };
  return card({ ...heading, evidence: own.evidence }, plot, numbers(test, rows, points));
}

function drawing(test, rows, points, own, context, widthPx) {
  const deepest = Math.max(context, ...[...rows, ...points].map((row) => row.depth));
  const fastest = Math.max(...rows.map((row) => row.high), ...points.map((point) => point.tps));
  const speedStep = roundStep(fastest / 4);
  const top = Math.ceil(fastest / speedStep) * speedStep;
  const { left, right, top: above, bottom } = MARGIN_PX;
  const x = (depth) => left + ((widthPx - left - right) * depth) / deepest;
  const y = (tps) => above + (HEIGHT_PX - above - bottom) * (1 - tps / top);
  const trace = (key) => rows.map((row) => `${x(row.depth)},${y(row[key])}`);
  const ends = [rows[0], rows.at(-1)].map((row) => `${figure(row.tps)} t/s at ${tokens(row.depth)}`);
  const dot = (kind, row, text) =>
    svg("circle", { class: kind, cx: x(row.depth), cy: y(row.tps), r: 4 }, svg("title", {}, text));
  const told = (row) => `${figure(row.tps)} t/s, ${tokens(row.depth)} deep`;
  const label = { x: Math.max(x(own.depth), left + 18), y: y(own.tps) - 9 };
  return svg(
    "svg",
    { width: widthPx, height: HEIGHT_PX, role: "img", "aria-label": `${TITLES[test]}: ${ends.join(" to ")}` },
    ticks(top, speedStep).map((tps) => [
      svg("line", { x1: left, x2: x(deepest), y1: y(tps), y2: y(tps) }),
      svg("text", { x: left - 7, y: y(tps) + 4, "text-anchor": "end" }, tps.toLocaleString("en-US")),
    ]),
    ticks(deepest, 2 ** Math.max(Math.ceil(Math.log2(deepest / 5)), 0)).map((depth) =>
      svg("text", { x: x(depth), y: HEIGHT_PX - 5, "text-anchor": "middle" }, tokens(depth)),
    ),
    svg("polygon", { points: [...trace("high"), ...trace("low").reverse()].join(" ") }),
    svg("polyline", { points: trace("tps").join(" ") }),
    rows.map((row) => dot(row === own ? "own" : "step", row, `${told(row)} (${range(row)})`)),
    points.map((point) => dot("measured", point, `Measured: ${told(point)}\n${runWords(point)}`)),
    svg("text", { class: "own", ...label, "text-anchor": "middle" }, figure(own.tps)),
  );
}

function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 2.5, 5, 10].find((factor) => factor * decade >= least);
}

const ticks = (end, step) =>
  Array.from({ length: Math.floor(end / step + 1e-9) + 1 }, (_, index) => index * step);

const runWords = (point) =>
  `${point.test}${point.n}, ${point.flags}${point.stand_in ? ", random weights" : ""}`;

function numbers(test, rows, points) {
  const cells = (row, detail) => [tokens(row.depth), figure(row.tps), detail, badge(row.evidence)];
  const lines = [
    ...points.map((point) => cells(point, html("code", {}, runWords(point)))),
    ...rows.map((row) => cells(row, range(row))),
  ];
  const key = points.length > 0 && [" · ", html("i", { class: "dot" }), "measured, with their own flags"];
  return html(
    "details",
    {},
    html("summary", { class: "quiet small" }, "Numbers", key),
    table(`${TITLES[test]} by depth`, ["Depth", "t/s", "80% range, or the run", "Evidence"], lines),
  );
}
