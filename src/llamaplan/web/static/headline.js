// The answer itself: whether it fits, and how fast it is.
import { html } from "./dom.js";
import { duration, figure, fileSize, gib, range, tokens } from "./format.js";
import { badge, button, quiet } from "./pieces.js";

export function headline(answer, isPasted, onModel) {
  const { prediction, suggested_model: suggested } = answer;
  const problem = !answer.fits && (answer.problem || overflow(prediction));
  return [
    html(
      "div",
      { class: "subject" },
      html("strong", { id: "verdict", class: answer.fits ? "good" : "bad" }, verdict(answer)),
      html("h2", {}, answer.model),
      prediction && quiet(facts(prediction, isPasted)),
    ),
    html("p", { class: "quiet" }, answer.machine),
    prediction?.doubts.map((doubt) => html("p", { class: "notice doubt" }, doubt)),
    suggested && suggestion(suggested, onModel),
    problem && html("p", { class: "notice" }, problem, " ", badge("predicted")),
    prediction && figures(prediction),
  ];
}

export const verdict = (answer) => (answer.fits ? "Fits" : "Does not fit");

function facts({ model, workload, engine }, isPasted) {
  const context = `${tokens(workload.context)} context`;
  const source = isPasted ? "your command" : "planned";
  return [fileSize(model.size_bytes), context, engine.label, source].join(" · ");
}

function suggestion(suggested, onModel) {
  const label = `Use ${suggested.model} ${suggested.quant}`;
  const use = button(label, () => onModel(suggested));
  return html("p", { class: "notice" }, "The command names another model than this one. ", use);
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
    rate("tg", "Generation", tg),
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
