// The view of one model: its answer, the doctor's findings, and the setups beside it.
import { shared, withDefaults, without } from "./address.js";
import { ask } from "./api.js";
import { details } from "./details.js";
import { findingsCard, flagsCard } from "./doctor.js";
import { byId, fill } from "./dom.js";
import { draw, showError } from "./drawing.js";
import { showAnswered } from "./form.js";
import { headline } from "./headline.js";
import { button, small } from "./pieces.js";
import { pinTable } from "./pins.js";

let drawn; // the details of the same answer stay as they are, with whatever is unfolded

export async function showPlan(question, paste, pins, actions, isLatest) {
  const answer = await ask("answer", without(question, "task", "min_tg"));
  if (!(await draw(isLatest, () => drawAnswer(question, answer, paste, actions)))) return;
  if (answer.error) return;
  await showPins(question, pins, actions, isLatest);
  if (paste && isLatest()) {
    const diagnosis = await ask("diagnosis", without(question, "task", "min_tg"));
    await draw(isLatest, () => fill(byId("doctor"), findingsCard(diagnosis), flagsCard(paste)));
  }
  if (answer.problem && isLatest()) await showWhatFits(question, actions, isLatest);
}

function drawAnswer(question, answer, paste, { open, tryChange }) {
  const wasOnMachine = document.body.classList.contains("on-machine");
  document.body.classList.remove("on-machine");
  showError(answer.error);
  if (answer.error) {
    byId("pin").disabled = true;
    return fill(byId("what-ifs"));
  }
  const offer = ({ label, change }, index) =>
    button(label, () => tryChange(label, change), { id: `what-if-${index}` });
  const nothing = small("No part of this machine can be swapped. Describe another, and pin both.");
  fill(byId("what-ifs"), answer.what_ifs.length > 0 ? answer.what_ifs.map(offer) : nothing);
  showAnswered(answer);
  fill(byId("headline"), headline(answer, paste?.has_command, (model) => open({ ...question, ...model })));
  if (answer === drawn && !wasOnMachine) return;
  drawn = answer;
  fill(byId("doctor"));
  fill(byId("details"), answer.prediction && details(answer.prediction));
}

async function showPins(question, pins, actions, isLatest) {
  const columns = pins.map((pin, index) => ({ ...pin, pin: index }));
  if (columns.length > 0 && !actions.isPinned(question)) columns.push({ question });
  const questions = columns.map((column) => without(shared(column.question), "task", "min_tg"));
  const compared = columns.length > 0 && (await ask("comparison", { questions }));
  await draw(isLatest, () => fill(byId("pins"), compared && pinTable(columns, compared, question, actions)));
}

/** A smaller quant, if one fits, and the models that are recommended here. */
async function showWhatFits(question, { open }, isLatest) {
  const situation = withDefaults(without(question, "model", "quant", "command", "entry", "goal"));
  const { choice } = await ask("best-quant", { ...situation, model: question.model });
  if (!isLatest()) return;
  const { choices = [] } = await ask("recommend", situation);
  const labels = new Map([choice, ...choices].filter(Boolean).map((one) => [`${one.model}:${one.quant}`, one]));
  const offers = [...labels].map(([label, { model, quant }]) => button(label, () => open({ ...question, model, quant })));
  await draw(isLatest, () => fill(byId("instead"), offers.length > 0 && ["These fit: ", offers]));
}
