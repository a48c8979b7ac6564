// The view of a machine: the short list, then every model that runs on it.
import { withDefaults, without } from "./address.js";
import { ask } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { draw, showError } from "./drawing.js";
import { showAnswered } from "./form.js";
import { duration, figure, fileSize, tokens } from "./format.js";
import { machineLines } from "./headline.js";
import { modelTable } from "./models.js";
import { badge, button, card, notice, quiet, small } from "./pieces.js";
import { scatter } from "./scatter.js";

const ROLES = {
  capable: "Most capable rated one at a usable speed",
  fastest: "Fastest good one",
  unrated: "Largest unrated at a usable speed",
  largest: "Largest that runs",
};

export async function showMachine(question, paste, { open }, isLatest) {
  const situation = withDefaults(without(question, "quant", "command", "entry", "goal"));
  const found = await ask("recommend", situation);
  const onChoice = ({ model, quant }) => open({ ...question, model, quant });
  const isDrawn = await draw(isLatest, () => {
    document.body.classList.add("on-machine");
    showError(found.error);
    if (found.error) return;
    showAnswered({ prediction: found.choices[0] });
    fill(byId("headline"), shortList(found, paste, onChoice));
    fill(byId("overview"));
  });
  // The rest take longer than anyone should wait, so they come in one by one.
  if (isDrawn && found.choices?.length > 0) showAll(situation, found, onChoice, isLatest);
}

function shortList(found, paste, onChoice) {
  const hasFirst = found.choices.some(({ roles }) => roles.includes("capable"));
  const roleWords = (role, _, roles) => {
    if (role !== "fastest") return ROLES[role];
    return !hasFirst ? "Fastest" : roles.includes("capable") ? "About as fast as any good one" : ROLES.fastest;
  };
  const pick = (choice, index) => {
    const { tg } = choice.speed.at(-1);
    const { rating } = choice.quality;
    const facts = [`a turn in ${duration(choice.turn_s).join(" ")}`, fileSize(choice.file.size_bytes)];
    return html("div", {},
      small(choice.roles.map(roleWords).join(" · ")),
      button(`${choice.model}:${choice.quant}`, () => onChoice(choice), { id: `pick-${index}`, class: "link" }),
      html("p", { class: "big" }, html("b", {}, figure(tg.tps)), " ", quiet("t/s"), badge(tg.evidence)),
      small([...facts, rating === null ? "not rated" : `rated ${rating}`].join(" · ")),
    );
  };
  return [
    html("div", { class: "subject" }, html("h2", {}, "What runs on this machine")),
    machineLines(found),
    paste && notice("The paste names no model that is known. Choose its model from the list."),
    [found.problem, ...found.warnings].filter(Boolean).map((text) => notice(text, "doubt")),
    html("div", { class: "picks" }, found.choices.map(pick)),
  ];
}

async function showAll(situation, found, onChoice, isLatest) {
  const choices = [...found.choices];
  const waiting = found.models.filter((name) => !choices.some(({ model }) => model === name));
  const [chart, list] = [scatter(found.min_tg, onChoice), modelTable(onChoice)];
  const progress = html("p", { id: "progress", class: "quiet small" });
  const evidence = choices[0].evidence;
  fill(
    byId("overview"),
    card({ id: "scatter", title: "Quality against speed", aside: "up and right is better", evidence }, chart.node),
    card({ id: "models", title: "Each model in its best quant", evidence }, list.node, progress, legend(found)),
  );
  const paint = () => {
    chart.show(choices);
    list.show(choices);
    fill(progress, waiting.length > 0 && `Planning ${waiting.length} more…`);
  };
  while ((await draw(isLatest, paint)) && waiting.length > 0) {
    const { choice, error } = await ask("best-quant", { ...situation, model: waiting.shift() });
    if (error) return draw(isLatest, () => showError(error));
    if (choice) choices.push(choice);
  }
}

function legend({ choices: [{ workload }], board, points_per_kld: points, min_tg: least }) {
  return html("p", { class: "quiet small" },
    `Speeds are ${tokens(workload.depths.at(-1))} deep, and a turn is ${tokens(workload.prompt_tokens)} tokens in and `,
    `${tokens(workload.output_tokens)} out. Grey rows are under a usable speed (${least} t/s, and prompts to match). `,
    `Ratings are votes on ${board.title} of ${board.date} (CC BY 4.0). KLD is the quant's loss, estimated from its bits. `,
    `Quality is the rating less ${points / 10} points for each 0.10 of KLD, which is a rough guess.`,
  );
}
