// The state, and the drawing of it. Every change goes through `update`.
import { MAX_PINS, isSame, readAddress, tidy, writeAddress } from "./address.js";
import { ask, get, turns } from "./api.js";
import { details } from "./details.js";
import { byId, fill } from "./dom.js";
import { setUpForm, showHints, showQuants, showQuestion } from "./form.js";
import { headline } from "./headline.js";
import { button, withCode } from "./pieces.js";
import { pinTable } from "./pins.js";
import { tuningList } from "./tunings.js";

const turn = turns();
let state;
let drawnAnswer;

const isPinned = (question) => state.pins.some((pin) => isSame(pin.question, question));

async function update(changes) {
  state = { ...state, ...changes };
  writeAddress(state);
  showHints(state.question);
  const isLatest = turn();
  byId("headline").setAttribute("aria-busy", "true");
  const answer = await ask(state.question);
  if (!isLatest()) return;
  keepingFocus(() => drawAnswer(answer, isLatest));

  const columns = [];
  for (const [pin, { question, label }] of state.pins.entries()) {
    const isShown = isSame(question, state.question);
    columns.push({ pin, question, label, isShown, answer: await ask(question) });
    if (!isLatest()) return;
  }
  if (columns.length > 0 && !answer.error && !isPinned(state.question)) columns.push({ answer });
  const actions = { onOpen: open, onRemove: unpin };
  keepingFocus(() => fill(byId("pins"), columns.length > 0 && pinTable(columns, actions)));
  byId("headline").setAttribute("aria-busy", "false");
}

function drawAnswer(answer, isLatest) {
  const { question } = state;
  showError(answer.error);
  // The list comes after the answer, since sizing every quant takes longer than a plan.
  showQuants(question.model, answer.quant ?? question.quant ?? "", isLatest);
  byId("pin").disabled = Boolean(answer.error) || isPinned(question);
  const offer = ({ label, change }, index) =>
    button(label, () => tryChange(label, change), { id: `what-if-${index}` });
  fill(byId("what-ifs"), answer.what_ifs?.map(offer));
  if (answer.error || answer === drawnAnswer) return;
  drawnAnswer = answer;
  const onModel = (model) => open({ ...state.question, ...model });
  fill(byId("headline"), headline(answer, Boolean(question.command), onModel));
  fill(byId("details"), answer.prediction && details(answer.prediction));
}

/** The last good answer stays, greyed, so that the page does not jump during typing. */
function showError(error) {
  fill(byId("error"), error && withCode(error.message)).hidden = !error;
  document.body.classList.toggle("outdated", Boolean(error));
}

/** Redrawing replaces buttons, which must not send a keyboard user back to the top. */
function keepingFocus(draw) {
  const focused = document.activeElement;
  draw();
  if (focused.isConnected && !focused.disabled) return;
  const candidates = [byId(focused.id), byId("what-if-0"), byId("headline")];
  candidates.find((node) => node && !node.disabled).focus({ preventScroll: true });
}

function open(question) {
  showQuestion(question);
  update({ question: tidy(question) });
}

function pin(...added) {
  const pins = [...state.pins, ...added.filter(({ question }) => !isPinned(question))];
  // The first is what the ratios are to, so the oldest of the others makes room.
  pins.splice(1, Math.max(pins.length - MAX_PINS, 0));
  update({ pins });
}

const unpin = (index) => update({ pins: state.pins.toSpliced(index, 1) });

function tryChange(label, change) {
  const { question } = state;
  const changed = tidy({ ...question, change: [question.change, change].filter(Boolean).join("; ") });
  const before = state.pins.find((pinned) => isSame(pinned.question, question))?.label;
  pin({ question, label: "" }, { question: changed, label: before ? `${before} + ${label}` : label });
}

function rememberRun(id, isOpen) {
  if (isOpen || state.run === id) state.run = isOpen ? id : "";
  writeAddress(state);
}

async function followAddress(start) {
  state = readAddress(start);
  open(state.question);
  const stored = await get("tunings");
  fill(byId("tuning-list"), tuningList(stored, state.run, rememberRun));
}

const choices = await get("choices");
showError(choices.error);
if (!choices.error) {
  setUpForm(choices, (question) => isSame(question, state.question) || update({ question }));
  byId("pin").addEventListener("click", () => pin({ question: state.question, label: "" }));
  byId("skip").addEventListener("click", () => byId("headline").focus());
  addEventListener("hashchange", () => followAddress(choices.start));
  followAddress(choices.start);
}
