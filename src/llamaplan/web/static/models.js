// The table of models, which a heading sorts and a row opens.
import { fill, html } from "./dom.js";
import { duration, figure, gib } from "./format.js";
import { button, small } from "./pieces.js";

const tps = (test) => (choice) => choice.speed.at(-1)[test].tps;
// `order` is that of the first click: the best first.
const COLUMNS = [
  { name: "Model", value: (c) => c.model, order: 1 },
  { name: "GiB", value: (c) => c.file.size_bytes / 2 ** 20, text: gib, order: 1 },
  { name: "Quality", value: (c) => c.quality.score, text: (score) => score.toFixed(0), order: -1 },
  { name: "Rating", value: (c) => c.quality.rating, text: String, order: -1, isOptional: true },
  { name: "KLD", value: (c) => c.quality.kld, text: (kld) => kld.toFixed(2), order: 1, isOptional: true },
  { name: "Prompt t/s", value: tps("pp"), text: figure, order: -1, isOptional: true },
  { name: "Gen. t/s", value: tps("tg"), text: figure, order: -1 },
  { name: "Turn", value: (c) => c.turn_s, text: (seconds) => duration(seconds).join(" "), order: 1 },
];
let sorting = { column: COLUMNS[2], order: -1 };

/** What has no value comes last either way. */
function compare(one, other) {
  const [a, b] = [one, other].map(sorting.column.value);
  if (a === null || b === null) return (a === null) - (b === null) || other.parameters - one.parameters;
  return sorting.order * (a < b ? -1 : a > b ? 1 : 0);
}

export function modelTable(onChoice) {
  const [head, body] = [html("tr"), html("tbody")];
  const heading = (column, choices) => {
    const isSorted = sorting.column === column;
    const sort = () => {
      sorting = { column, order: isSorted ? -sorting.order : column.order };
      show(choices);
      head.querySelector("[aria-sort] button").focus();
    };
    const direction = isSorted && (sorting.order > 0 ? "ascending" : "descending");
    const attributes = { scope: "col", class: column.isOptional && "optional", "aria-sort": direction };
    return html("th", attributes, button(column.name, sort, { id: `sort-${COLUMNS.indexOf(column)}`, class: "link" }));
  };
  const row = (choice) => {
    const cell = ({ value, text, isOptional }) =>
      html("td", { class: isOptional && "optional" }, value(choice) === null ? small("unrated") : text(value(choice)));
    const name = html("button", { type: "button", id: `row-${choice.model}-${choice.quant}`, class: "link" }, choice.model, " ", small(choice.quant));
    const attributes = { class: !choice.usable && "slow", onclick: () => onChoice(choice) };
    return html("tr", attributes, html("th", { scope: "row" }, name), COLUMNS.slice(1).map(cell));
  };
  function show(choices) {
    fill(head, COLUMNS.map((column) => heading(column, choices)));
    fill(body, choices.toSorted(compare).map(row));
  }
  const table = html("table", { "aria-label": "Models" }, html("thead", {}, head), body);
  return { node: html("div", { class: "scroller" }, table), show };
}
