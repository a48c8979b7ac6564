// Setups side by side, each as a ratio to the first.
import { html } from "./dom.js";
import { duration, figure, range, ratio, tokens } from "./format.js";
import { verdict } from "./headline.js";
import { badge, button, quiet, table } from "./pieces.js";

const LEAST_DIFFERENCE = 0.03;
const rateOf = (test) => (prediction) => prediction.speed.at(-1)[test];
const evidenceOf = (prediction) => ["tg", "pp"].map((test) => rateOf(test)(prediction).evidence);
// Each of these gets a row only where the setups differ in it.
const FACTS = {
  Model: (answer) => answer.model,
  Machine: (answer) => answer.machine,
  Engine: (answer) => answer.prediction?.engine.label,
  Work: (answer) => answer.prediction && workWords(answer.prediction.workload),
};

function workWords({ context, prompt_tokens: prompt, output_tokens: output, depths }) {
  const lengths = `${tokens(prompt)} in, ${tokens(output)} out, ${tokens(depths.at(-1))} deep`;
  return `${tokens(context)} context, ${lengths}`;
}

/** A column is { label, question, answer, isShown }, and `pin` its index if it is pinned. */
export function pinTable(columns, actions) {
  const fitting = columns.map(({ answer }) => (answer.fits ? answer.prediction : null));
  const baseline = fitting.find(Boolean);
  const compared = (name, speedOf, cell) => [
    name,
    ...fitting.map((found) => {
      if (!found) return "–";
      const [value, detail] = cell(found);
      const change = found !== baseline && gain(speedOf(found) / speedOf(baseline));
      return [html("b", {}, value), change, " ", small(detail)];
    }),
  ];
  const rateRow = (name, rate) =>
    compared(name, (p) => rate(p).tps, (p) => [`${figure(rate(p).tps)} t/s`, range(rate(p))]);
  const facts = Object.entries(FACTS)
    .map(([name, factOf]) => [name, columns.map(({ answer }) => factOf(answer))])
    .filter(([, values]) => new Set(values.filter(Boolean)).size > 1)
    .map(([name, values]) => [name, ...distinctParts(values).map((parts) => parts.map(line))]);
  const rows = [
    ...facts,
    rateRow("Generation", rateOf("tg")),
    rateRow("Prompt", rateOf("pp")),
    compared("A turn", (p) => 1 / p.turn_s, (p) => [duration(p.turn_s).join(" ")]),
    ["Verdict", ...columns.map(({ answer }) => outcome(answer))],
  ];
  const grounds = new Set(fitting.filter(Boolean).map((found) => evidenceOf(found).join()));
  const caution = "These rest on unlike evidence, so part of a ratio may be the calibration's.";
  const headings = columns.map((column) => heading(column, actions));
  return [
    table("Pinned setups", [small("Times as fast"), ...headings], rows),
    grounds.size > 1 && html("p", { class: "quiet small" }, caution),
  ];
}

const small = (text) => html("span", { class: "quiet small" }, text);
const line = (text) => html("div", {}, small(text));

/** Of descriptions that are lists, only the items that not all of them share. */
function distinctParts(texts) {
  const lists = texts.map((text) => text?.split(", "));
  const isShared = (part) => lists.every((list) => !list || list.includes(part));
  return lists.map((list) => list?.filter((part) => !isShared(part)) ?? ["–"]);
}

function gain(times) {
  const kind = times > 1 + LEAST_DIFFERENCE ? "good" : times < 1 - LEAST_DIFFERENCE ? "bad" : "quiet";
  return html("span", { class: `ratio ${kind}` }, ratio(times));
}

function outcome(answer) {
  if (answer.error) return html("span", { class: "bad small" }, answer.error.message);
  const words = html("span", { class: answer.fits ? "good" : "bad" }, verdict(answer));
  const [tg, pp] = answer.fits ? evidenceOf(answer.prediction) : ["predicted", "predicted"];
  return [words, " ", tg === pp ? badge(tg) : [badge(tg, "tg"), " ", badge(pp, "pp")]];
}

function heading({ label, question, pin, isShown }, { onOpen, onRemove }) {
  if (pin === undefined) return ["Shown now ", quiet("not pinned")];
  const name = label || (question.command ? "Your command" : "Plan");
  const title = `${String.fromCharCode("A".charCodeAt() + pin)} · ${name}`;
  const open = { id: `open-${pin}`, class: "link", "aria-current": isShown && "true", title: "Show this setup" };
  const remove = { id: `remove-${pin}`, class: "link quiet", "aria-label": `Unpin ${title}` };
  return html("span", { class: "spread" },
    button(title, () => onOpen(question), open),
    button("×", () => onRemove(pin), remove),
  );
}
