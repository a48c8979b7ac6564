// The answer itself: whether it fits, and how fast it is.
import { html } from "./dom.js";
import { duration, figure, fileSize, gib, range, tokens } from "./format.js";
import { badge, button, message, notice, quiet } from "./pieces.js";

// These say how the answer was made. Every other warning may overturn it, and stands beside it.
const MILD = ["default_quant", "borrowed_shapes", "guessed_types", "mtp_side_file", "draft_side_file"];

export function sortedWarnings({ warnings, warning_codes: codes }) {
  const isMild = (_, index) => MILD.includes(codes[index]);
  return { mild: warnings.filter(isMild), serious: warnings.filter((...pair) => !isMild(...pair)) };
}

export function headline(answer, isPasted, onModel) {
  const { prediction, suggested_model: suggested } = answer;
  const problem = !answer.fits && (answer.problem || overflow(prediction));
  const serious = prediction ? sortedWarnings(prediction).serious : [];
  const tone = !answer.fits || isRefused(answer) ? "bad" : serious.length > 0 ? "warning" : "good";
  return [
    html(
      "div",
      { class: "subject" },
      html("strong", { id: "verdict", class: tone }, verdict(answer)),
      html("h2", {}, answer.model),
      prediction && quiet(facts(prediction, isPasted)),
    ),
    machineLines(answer),
    serious.map((text) => notice(text, "doubt")),
    suggested && suggestion(suggested, onModel),
    problem && html("p", { class: "notice" }, message(problem), " ", badge("predicted")),
    answer.problem && html("p", { id: "instead", class: "actions" }),
    prediction && figures(prediction),
  ];
}

export const machineLines = ({ machine, assumed }) => [
  html("p", { class: "quiet" }, machine),
  assumed.length > 0 && html("p", { class: "quiet small" }, message(assumed.join(" "))),
];

export const verdict = (answer) => (!answer.fits ? "Does not fit" : isRefused(answer) ? "Would not load" : "Fits");

const isRefused = ({ prediction }) => prediction?.loads === false;

function facts({ model, workload, engine }, isPasted) {
  const { context: all, users } = workload;
  const context = `${users > 1 ? `${users} × ` : ""}${tokens(Math.floor(all / users))} context`;
  const source = isPasted ? "your command" : "planned";
  return [fileSize(model.size_bytes), context, engine.label, source].join(" · ");
}

function suggestion(suggested, onModel) {
  const label = `Use ${suggested.model} ${suggested.quant}`;
  const use = button(label, () => onModel(suggested));
  return html("p", { class: "notice" }, "The paste names another model than this one. ", use);
}

function overflow({ memory }) {
  const overs = memory
    .filter((row) => row.total_mib > row.capacity_mib)
    .map((row) => `${row.device} is ${gib(row.total_mib - row.capacity_mib)} GiB short.`);
  return `${overs.join(" ")} These speeds suppose that it fits; go back to the plan for flags that do.`;
}

function figures({ speed, workload, opening_s, first_token_s, turn_s, evidence, fits }) {
  const { pp, tg, depth } = speed.at(-1);
  const rate = (id, name, found) =>
    tile(id, name, [figure(found.tps), "t/s"], `${range(found)}, ${tokens(depth)} deep`, found.evidence);
  const prompt = `after ${tokens(workload.prompt_tokens)} of prompt`;
  const opening = `for a first prompt of ${tokens(workload.opening_tokens)}`;
  const lengths = `${tokens(workload.prompt_tokens)} in, ${tokens(workload.output_tokens)} out`;
  return html(
    "dl",
    { class: fits ? "tiles" : "tiles supposed" },
    rate("tg", workload.users > 1 ? `Generation, each of ${workload.users}` : "Generation", tg),
    rate("pp", "Prompt", pp),
    opening_s
      ? tile("first-token", "Opening", duration(opening_s), opening, pp.evidence)
      : tile("first-token", "First token", duration(first_token_s), prompt, pp.evidence),
    tile("request", opening_s ? "A turn" : "Whole request", duration(turn_s), lengths, evidence),
  );
}

function tile(id, name, [number, unit], detail, evidence) {
  return html(
    "div",
    { id },
    html("dt", {}, name),
    html("dd", { class: "big" }, html("b", {}, number), " ", quiet(unit), badge(evidence)),
    html("dd", { class: "quiet small" }, detail),
  );
}
