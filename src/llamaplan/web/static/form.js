// The controls: they show a question, and report each new one.
import { tidy, withDefaults } from "./address.js";
import { get, turns } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { fileSize, tokens } from "./format.js";

const TYPING_PAUSE_MS = 350;
const PART_EXAMPLES = { gpu: "2x RTX 3090", cpu: "EPYC 9554", ram: "192GB DDR5-4800 12ch" };
const form = byId("question");
const controls = form.elements;
let workloads = {};
let quantsOf = null; // the model whose quants are listed

const option = (value, text = value) => html("option", { value }, text);
const group = (label, names) =>
  names.length > 0 && html("optgroup", { label }, names.map((name) => option(name)));

export function setUpForm(choices, onQuestion) {
  workloads = choices.workloads;
  fill(
    controls.model,
    group("Given", choices.given_models),
    group("Catalogue", choices.catalogue_models),
  );
  fill(
    controls.machine,
    choices.machines.map(({ name }) => option(name, name === "this" ? "This machine" : name)),
    option("", "Parts alone"),
  );
  fill(controls.workload, Object.keys(workloads).map((kind) => option(kind)));

  let pause;
  const report = () => {
    clearTimeout(pause);
    onQuestion(tidy(Object.fromEntries(new FormData(form))));
  };
  form.addEventListener("input", ({ target }) => {
    clearTimeout(pause);
    if (target.tagName !== "SELECT") pause = setTimeout(report, TYPING_PAUSE_MS);
  });
  form.addEventListener("change", ({ target }) => {
    if (target === controls.model) controls.quant.selectedIndex = -1;
    if (target === controls.machine) startFromMachine();
    report();
  });
  byId("clear-command").addEventListener("click", () => {
    controls.command.value = "";
    controls.command.focus();
    report();
  });
  for (const kind of ["cpu", "gpu"]) offerParts(kind);
}

/** A named machine is shown as it is; parts alone need some part to start with. */
function startFromMachine() {
  const hasParts = Object.keys(PART_EXAMPLES).some((name) => controls[name].value);
  if (controls.machine.value) {
    for (const name of [...Object.keys(PART_EXAMPLES), "change"]) controls[name].value = "";
  } else if (!hasParts) {
    for (const [name, example] of Object.entries(PART_EXAMPLES)) controls[name].value = example;
  }
}

function offerParts(kind) {
  const turn = turns();
  const search = async () => {
    // Only the last part is searched for; the cards and the count before it stay.
    const [, kept, query] = controls[kind].value.match(/^((?:.*\s\+\s*)?(?:\d+\s?x\s*)?)(.*)$/is);
    const isLatest = turn();
    const { parts = [] } = await get("parts", { kind, query });
    if (isLatest()) fill(byId(`${kind}-parts`), parts.map((name) => option(kept + name, "")));
  };
  controls[kind].addEventListener("input", search);
  controls[kind].addEventListener("focus", search);
}

/** An address may name what the list lacks; it is shown, and the answer says what is wrong. */
function setValue(control, value) {
  control.value = value;
  if (control.tagName === "SELECT" && control.value !== value && value) {
    control.append(option(value));
    control.value = value;
  }
}

export function showQuestion(question) {
  const values = withDefaults(question);
  for (const control of controls) if (control.name) setValue(control, values[control.name] ?? "");
}

/** What follows from a question, leaving alone the text that is being typed. */
export function showHints(question) {
  const preset = workloads[withDefaults(question).workload] ?? {};
  for (const [name, count] of Object.entries(preset)) {
    controls[name].placeholder = name === "depth" ? "follows the context" : `${tokens(count)} tokens`;
  }
  for (const [name, example] of Object.entries(PART_EXAMPLES)) {
    controls[name].placeholder = question.machine ? "as it is" : `e.g. ${example}`;
  }
  byId("clear-command").hidden = !question.command;
}

/** `quant` is the one that was answered for, where the question left it open. */
export async function showQuants(model, quant, isLatest) {
  if (model !== quantsOf) fill(controls.quant);
  setValue(controls.quant, quant);
  if (model === quantsOf) return;
  quantsOf = null;
  const { quants } = await get("quants", { model });
  if (!isLatest() || !quants) return;
  quantsOf = model;
  const labelled = (row) => option(row.quant, `${row.quant} · ${fileSize(row.size_bytes)}`);
  fill(controls.quant, quants.map(labelled));
  setValue(controls.quant, quant);
}
