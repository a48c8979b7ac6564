// The controls: they show a question, and report each new one.
import { PARTS, tidy, withDefaults } from "./address.js";
import { get, turns } from "./api.js";
import { byId, fill } from "./dom.js";
import { tokens } from "./format.js";
import { listModels, option, setValue } from "./lists.js";

const TYPING_PAUSE_MS = 350;
const PART_EXAMPLES = { gpu: "2x RTX 3090", cpu: "EPYC 9554", ram: "192GB DDR5-4800 12ch" };
const form = byId("question");
const controls = form.elements;
let isPasteOn = true; // back at the plan, the paste stays in its field
let hasExamples = false; // the parts are ours, so nothing is lost with them

export function setUpForm(choices, onQuestion) {
  listModels({ Catalogue: choices.catalogue_models }, choices.given_models);
  fill(
    controls.machine,
    choices.machines.map(({ name }) => option(name, name === "this" ? "This machine" : name)),
    option("", "Parts alone"),
  );
  fill(controls.workload, Object.keys(choices.workloads).map((kind) => option(kind)));

  let pause;
  /** `typed` is the name of the field, if it was typed in. */
  const report = (typed) => {
    clearTimeout(pause);
    const values = Object.fromEntries(new FormData(form));
    onQuestion(tidy({ ...values, ...(!isPasteOn && { command: "", entry: "" }) }), typed);
  };
  form.addEventListener("input", ({ target }) => {
    clearTimeout(pause);
    if (target === controls.command) isPasteOn = true;
    if (PARTS.includes(target.name)) replacePart(target.name);
    if (target.tagName !== "SELECT") pause = setTimeout(report, TYPING_PAUSE_MS, target.name);
  });
  form.addEventListener("change", ({ target }) => {
    if (target === controls.model) fill(controls.quant);
    if (target === controls.machine) startFromMachine();
    if (target === controls.task) followTask();
    report(target.tagName !== "SELECT" && target.name);
  });
  byId("toggle-paste").addEventListener("click", () => {
    isPasteOn = !isPasteOn;
    report();
  });
  byId("clear-parts").addEventListener("click", () => {
    for (const name of [...PARTS, "change"]) controls[name].value = "";
    controls.machine.focus();
    report();
  });
  for (const kind of ["cpu", "gpu"]) offerParts(kind);
}

/** The plan that a row leads to has no task, so the form states the workload that goes with it. */
function followTask() {
  const { task, workload } = controls;
  if (task.value && ["agent", "chat"].includes(workload.value)) workload.value = task.value === "chat" ? "chat" : "agent";
}

/** A change is made after the parts, so one of the same part would undo what is being typed. */
function replacePart(name) {
  hasExamples = false;
  const isOfPart = (change) => new RegExp(`^\\s*${name}s?\\s*\\+?=`, "i").test(change);
  controls.change.value = controls.change.value.split(";").filter((change) => !isOfPart(change)).join(";").trim();
}

/** Parts alone need some part to start with. */
function startFromMachine() {
  const isEmpty = PARTS.every((name) => !controls[name].value);
  if (controls.machine.value ? !hasExamples : !isEmpty) return;
  hasExamples = !controls.machine.value;
  for (const name of PARTS) controls[name].value = hasExamples ? PART_EXAMPLES[name] : "";
}

function offerParts(kind) {
  const turn = turns();
  const search = async () => {
    // Only the last part is searched for; the cards and the count before it stay.
    const [, kept, query] = controls[kind].value.match(/^((?:.*\s\+\s*)?(?:\d+\s?x\s*)?)(.*)$/is);
    const isLatest = turn();
    const { parts = [] } = await get("parts", { kind, query });
    // A browser lists only what holds the typed text, so the label does.
    const label = (name) => (name.toLowerCase().includes(query.toLowerCase()) ? "" : `for “${kept}${query}”`);
    if (isLatest()) fill(byId(`${kind}-parts`), parts.map((name) => option(kept + name, label(name))));
  };
  controls[kind].addEventListener("input", search);
  controls[kind].addEventListener("focus", search);
}

export function showQuestion(question) {
  const values = withDefaults({ command: controls.command.value, ...question });
  if (controls.model.value !== values.model) fill(controls.quant);
  for (const control of controls) if (control.name) setValue(control, values[control.name] ?? "");
  isPasteOn = Boolean(question.command);
}

/** What follows from a question, leaving alone the text that is being typed. */
export function showHints(question) {
  for (const name of PARTS) controls[name].placeholder = question.machine ? "as it is" : `e.g. ${PART_EXAMPLES[name]}`;
  byId("clear-parts").hidden = !(question.machine && PARTS.some((name) => question[name]));
  fill(byId("toggle-paste"), question.command ? "Back to the plan" : "Back to the paste").hidden = !controls.command.value;
}

/** What the question left open, as the answer has settled it. */
export function showAnswered({ quant, prediction }) {
  if (quant !== undefined) setValue(controls.quant, quant);
  const { context, users, prompt_tokens: prompt, output_tokens: output, depths } = prediction?.workload ?? {};
  const lengths = { ctx: context && Math.floor(context / users), prompt, output, depth: depths?.at(-1) };
  for (const [name, count] of Object.entries(lengths)) {
    controls[name].placeholder = count === undefined ? "automatic" : `${tokens(count)} tokens`;
  }
}

export function showEntries(paste) {
  const entries = paste?.entries ?? [];
  fill(controls.entry, entries.map((name) => option(name))).value = paste?.entry ?? "";
  for (const node of [controls.entry, ...controls.entry.labels]) node.hidden = entries.length === 0;
}
