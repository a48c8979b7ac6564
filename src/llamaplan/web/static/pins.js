// Setups side by side: what differs, and each speed as a ratio to the first.
import { isSameSetup } from "./address.js";
import { html } from "./dom.js";
import { duration, figure, range, ratio, tokens } from "./format.js";
import { verdict } from "./headline.js";
import { badge, button, message, notice, quiet, small, table } from "./pieces.js";

const LEAST_DIFFERENCE = 0.03;
const FACTS = ["Model", "Machine", "Engine", "Context", "Goal", "Drafts", "Work", "Flags"];
const LONGEST_FACT = 80;

/** A setup is { question, label }, and `pin` its index if it is pinned. */
export function pinTable(setups, { columns, work, winner, error }, shown, actions) {
  if (error) return notice(error.message);
  const baseline = columns.find(({ fits }) => fits);
  const speedRow = (name, speedOf, cell) => [
    name,
    ...columns.map((column) => {
      if (!column.fits) return "–";
      const [value, detail] = cell(column);
      const change = work && column !== baseline && gain(speedOf(column) / speedOf(baseline));
      return [html("b", {}, value), change, " ", small(detail)];
    }),
  ];
  const rateRow = (name, test) => speedRow(name, (c) => c[test].tps, (c) => [`${figure(c[test].tps)} t/s`, range(c[test])]);
  const differences = FACTS.map((name) => [name, distinctParts(columns.map(({ facts }) => facts[name]))])
    .filter(([, lists]) => lists.some((parts) => parts.length > 0));
  const rows = [
    ...differences.map(([name, lists]) => [name, ...lists.map((parts) => (parts.length > 0 ? parts.map(line) : "–"))]),
    rateRow("Generation", "tg"),
    rateRow("Prompt", "pp"),
    speedRow("A turn", (c) => 1 / c.turn_s, (c) => [duration(c.turn_s).join(" ")]),
    ["Verdict", ...columns.map((column, index) => outcome(column, index === winner))],
  ];
  const pinned = columns.filter((_, index) => setups[index].pin !== undefined);
  const headings = setups.map((setup, index) => heading(setup, telling(columns[index], pinned), shown, actions));
  const drawn = table("Pinned setups", [small("Times as fast"), ...headings], rows);
  if (winner !== null) for (const row of drawn.querySelectorAll("tr")) row.cells[winner + 1].classList.add("winner");
  return [drawn, html("p", { class: "quiet small" }, remarks(columns, work, winner).filter(Boolean).join(" "))];
}

/** The facts that tell it from the other pins, the rarest first. */
function telling(column, pinned) {
  const factsOf = ({ facts }) => FACTS.flatMap((name) => (name !== "Flags" && facts[name]) || []);
  const others = pinned.filter((other) => other !== column && other.fits && other.facts.Goal).map(factsOf);
  const count = (fact) => others.filter((facts) => facts.includes(fact)).length;
  return factsOf(column).filter((fact) => count(fact) < others.length).sort((a, b) => count(a) - count(b));
}

function remarks(columns, work, winner) {
  const fitting = columns.filter(({ fits }) => fits);
  if (fitting.length < 2) return [];
  if (!work) return ["These state unlike work, so they have no ratios and no winner."];
  const lengths = `${tokens(work.prompt_tokens)} tokens in and ${tokens(work.output_tokens)} out`;
  const grounds = new Set(fitting.map(({ tg, pp }) => tg.evidence + pp.evidence));
  return [
    `All do the same work: ${lengths}, ${tokens(work.depths.at(-1))} deep.`,
    winner === null && "The fastest two are within 3%, so none wins.",
    grounds.size > 1 && "These rest on unlike evidence, so part of a ratio may be the calibration's.",
  ];
}

const line = (text) => html("div", {}, small(text.length > LONGEST_FACT ? `${text.slice(0, LONGEST_FACT)}…` : text));

/** Only the items that not all of the lists share. A missing list takes no part. */
function distinctParts(lists) {
  const isShared = (part) => lists.every((list) => !list || list.includes(part));
  return lists.map((list) => list?.filter((part) => !isShared(part)) ?? []);
}

function gain(times) {
  const kind = times > 1 + LEAST_DIFFERENCE ? "good" : times < 1 - LEAST_DIFFERENCE ? "bad" : "quiet";
  return html("span", { class: `ratio ${kind}` }, ratio(times));
}

function outcome(column, isWinner) {
  if (column.error) return html("span", { class: "bad small" }, message(column.error));
  const words = html("span", { class: column.fits ? "good" : "bad" }, verdict(column));
  const [tg, pp] = [column.tg, column.pp].map((rate) => rate?.evidence ?? "predicted");
  const evidence = tg === pp ? badge(tg) : [badge(tg, "tg"), " ", badge(pp, "pp")];
  return [words, " ", isWinner && [html("span", { class: "badge good" }, "fastest"), " "], evidence];
}

function heading({ label, question, pin }, ownFacts, shown, { open, unpin }) {
  if (pin === undefined) return ["Shown now ", quiet("not pinned")];
  const name = label || (question.command ? "Your command" : ownFacts.slice(0, 2).join(", ") || "Plan");
  const title = `${String.fromCharCode("A".charCodeAt() + pin)} · ${name}`;
  const isShown = isSameSetup(question, shown);
  const opener = { id: `open-${pin}`, class: "link", "aria-current": isShown && "true", title: "Show this setup" };
  const remover = { id: `remove-${pin}`, class: "link quiet", "aria-label": `Unpin ${title}` };
  return html("span", { class: "spread" },
    button(title, () => open(question), opener),
    button("×", () => unpin(pin), remover),
  );
}
