// The state. Every change goes through `update`, which has one of the two views draw it.
import { MAX_PINS, allowSharing, isSame, isSameSetup, readAddress, tidy, without, writeAddress } from "./address.js";
import { ask, get, turns } from "./api.js";
import { byId, fill } from "./dom.js";
import { draw, showError } from "./drawing.js";
import { setUpForm, showEntries, showHints, showQuestion } from "./form.js";
import { showLists } from "./lists.js";
import { showMachine } from "./machine.js";
import { showPlan } from "./plan.js";
import { tuningList } from "./tunings.js";

const turn = turns();
let state;
let typedField; // all the typing in one field is one step back

const isPinned = (question) => state.pins.some((pin) => isSameSetup(pin.question, question));

async function update(changes, isStep = true) {
  state = { ...state, ...changes };
  writeAddress(state, isStep);
  showHints(state.question);
  byId("pin").disabled = isPinned(state.question);
  byId("pin-limit").hidden = true;
  byId("headline").setAttribute("aria-busy", "true");
  byId("headline").classList.add("awaited");
  const isLatest = turn();
  const paste = await readPastes(isLatest);
  if (!isLatest()) return;
  const { question, pins } = state;
  const actions = { open, tryChange, unpin, isPinned };
  // A paste without a command that can be read would be compared as the plan.
  if (paste && !paste.has_command) byId("pin").disabled = true;
  if (paste?.error) await draw(isLatest, () => showError(paste.error));
  else if (question.model) await showPlan(question, paste, pins, actions, isLatest);
  else await showMachine(question, paste, actions, isLatest);
  if (!isLatest()) return;
  await showLists(question, isLatest);
  if (isLatest()) byId("headline").setAttribute("aria-busy", "false");
}

/** A paste settles its entry, the model if none is chosen, and the system of parts alone. */
async function readPastes(isLatest) {
  const read = async (question) => {
    const paste = await ask("paste", tidy({ command: question.command, entry: question.entry }));
    if (!paste.error) allowSharing({ ...question, entry: paste.entry }, paste.shareable);
    return paste;
  };
  await Promise.all(state.pins.filter((pin) => pin.question.command).map((pin) => read(pin.question)));
  const paste = state.question.command ? await read(state.question) : null;
  if (!isLatest()) return null;
  if (paste && !paste.error) {
    const named = !state.question.model && paste.model;
    const system = !state.question.machine && !state.question.os && !state.question.shell && paste.system;
    state.question = tidy({ ...state.question, ...named, ...system, entry: paste.entry });
    if (named || system) showQuestion(state.question);
  }
  showEntries(paste);
  writeAddress(state);
  return paste;
}

function open(question, isStep = true) {
  const isOtherView = Boolean(question.model) !== Boolean(state.question.model);
  typedField = null;
  showQuestion(question);
  update({ question: tidy(question) }, isStep);
  if (isOtherView && isStep) scrollTo(0, 0);
}

function onQuestion(question, field) {
  if (isSame(question, state.question)) return;
  const isStep = !field || field !== typedField;
  typedField = field;
  update({ question }, isStep);
}

function pin(...added) {
  const pins = [...state.pins, ...added.filter(({ question }) => !isPinned(question))];
  if (pins.length <= MAX_PINS) return update({ pins });
  fill(byId("pin-limit"), `${MAX_PINS} setups can be pinned. Unpin one first.`).hidden = false;
}

const unpin = (index) => update({ pins: state.pins.toSpliced(index, 1) });

function tryChange(label, change) {
  const { question } = state;
  const changed = tidy({ ...question, change: [question.change, change].filter(Boolean).join("; ") });
  const before = state.pins.find((pinned) => isSameSetup(pinned.question, question))?.label;
  pin({ question, label: "" }, { question: changed, label: before ? `${before} + ${label}` : label });
}

function rememberRun(id, isOpen) {
  if (isOpen || state.run === id) state.run = isOpen ? id : "";
  writeAddress(state);
}

async function followAddress(start) {
  state = readAddress(start);
  open(state.question, false);
  const stored = await get("tunings");
  fill(byId("tuning-list"), tuningList(stored, state.run, rememberRun));
}

const choices = await get("choices");
showError(choices.error);
if (!choices.error) {
  const start = choices.opens_on === "plan" ? choices.start : { machine: choices.start.machine };
  setUpForm(choices, onQuestion);
  byId("pin").addEventListener("click", () => pin({ question: state.question, label: "" }));
  byId("skip").addEventListener("click", () => byId("headline").focus());
  byId("to-machine").addEventListener("click", () => open(without(state.question, "model", "quant", "command", "entry")));
  addEventListener("popstate", () => followAddress(start));
  followAddress(start);
}
