// Quality against speed: a dot for each model. The unrated ones have a strip of their own.
import { fill, html, svg } from "./dom.js";
import { figure } from "./format.js";

const HEIGHT_PX = 320;
const MARGIN_PX = { left: 50, right: 12, top: 12, bottom: 36 };
const STRIP_PX = 30;
const LETTER_PX = 6;
const LINE_PX = 12;
const SPEED_TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000];

const speedOf = (choice) => choice.speed.at(-1).tg.tps;
const scoreOf = (choice) => choice.quality.score;

export function scatter(usableTps, onChoice) {
  const node = html("div", { class: "plot", style: { height: `${HEIGHT_PX}px` } });
  let shown = [];
  const show = (choices = shown) => {
    shown = choices;
    if (shown.length > 0) fill(node, drawing(shown, usableTps, node.clientWidth, onChoice));
  };
  const observer = new ResizeObserver(() => (node.isConnected ? show() : observer.disconnect()));
  observer.observe(node);
  return { node, show };
}

function drawing(choices, usableTps, widthPx, onChoice) {
  const { left, right, top, bottom } = MARGIN_PX;
  const speeds = choices.map(speedOf);
  const [slowest, fastest] = [Math.min(...speeds) / 1.3, Math.max(...speeds) * 1.3];
  const scores = choices.map(scoreOf).filter((score) => score !== null);
  const step = Math.max(...scores) - Math.min(...scores) > 300 ? 100 : 50;
  const [worst, best] = [Math.floor(Math.min(...scores) / step) * step, Math.floor(Math.max(...scores) / step + 1) * step];
  const floor = HEIGHT_PX - bottom;
  const x = (tps) => left + ((widthPx - left - right) * Math.log(tps / slowest)) / Math.log(fastest / slowest);
  const y = (score) =>
    score === null ? floor - STRIP_PX / 3 : top + ((floor - STRIP_PX - top) * (best - score)) / (best - worst);
  const levels = scores.length > 0 ? Array.from({ length: (best - worst) / step + 1 }, (_, n) => worst + n * step) : [];
  const dots = choices.map((choice) => ({ choice, x: x(speedOf(choice)), y: y(scoreOf(choice)) }));
  const dot = ({ choice, x: cx, y: cy }) => {
    const quality = scoreOf(choice) === null ? "unrated" : `quality ${scoreOf(choice).toFixed(0)}`;
    const title = svg("title", {}, `${choice.model}:${choice.quant}\n${figure(speedOf(choice))} t/s, ${quality}`);
    const isPick = choice.roles.length > 0;
    return svg("circle", { class: isPick && "pick", cx, cy, r: isPick ? 6 : 4.5, onclick: () => onChoice(choice) }, title);
  };
  const slowPx = Math.min(x(usableTps), widthPx - right) - left;
  return svg(
    "svg",
    { width: widthPx, height: HEIGHT_PX, role: "img", "aria-label": "Quality against speed. The table below has the same figures." },
    slowPx > 0 && svg("rect", { x: left, y: top, width: slowPx, height: floor - top }),
    [...levels, null].map((score) => [
      svg("line", { x1: left, x2: widthPx - right, y1: y(score), y2: y(score) }),
      svg("text", { x: left - 7, y: y(score) + 4, "text-anchor": "end" }, String(score ?? "unrated")),
    ]),
    SPEED_TICKS.filter((tps) => tps > slowest && tps < fastest).map((tps) =>
      svg("text", { x: x(tps), y: floor + 15, "text-anchor": "middle" }, String(tps)),
    ),
    svg("text", { x: (left + widthPx) / 2, y: HEIGHT_PX - 3, "text-anchor": "middle" }, "generation, tokens a second"),
    dots.toReversed().map(dot),
    names(dots, left, widthPx),
  );
}

/** As many as have room, the short list's first. */
function names(dots, leftPx, widthPx) {
  const taken = dots.map(({ x, y }) => ({ from: x - 5, to: x + 5, y }));
  const isFree = (box, others) =>
    box.from > leftPx && box.to < widthPx &&
    others.every((other) => box.to < other.from || box.from > other.to || Math.abs(box.y - other.y) >= LINE_PX);
  return dots.map(({ choice, x, y }) => {
    const lengthPx = choice.model.length * LETTER_PX;
    const starts = [[x + 8, y], [x - 8 - lengthPx, y], [x - lengthPx / 2, y - LINE_PX - 1]];
    const boxes = starts.map(([from, middle]) => ({ from, to: from + lengthPx, y: middle }));
    const written = taken.slice(dots.length);
    const box = boxes.find((one) => isFree(one, taken)) ?? (choice.roles.length > 0 && boxes.find((one) => isFree(one, written)));
    if (!box) return null;
    taken.push(box);
    const anchor = [["start", box.from], ["end", box.to], ["middle", x]][boxes.indexOf(box)];
    return svg("text", { class: "name", x: anchor[1], y: box.y + 4, "text-anchor": anchor[0] }, choice.model);
  });
}
