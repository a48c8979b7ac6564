// The lists of models and quants, marked by what fits and what can be downloaded.
import { without } from "./address.js";
import { ask } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { fileSize } from "./format.js";

let givenModels = [];

export const option = (value, text = value) => html("option", { value }, text);

/** An address may name what the list lacks; it is shown, and the answer says what is wrong. */
export function setValue(control, value) {
  control.value = value;
  if (control.tagName === "SELECT" && control.value !== value && value) {
    control.append(option(value));
    control.value = value;
  }
}

/** The choice stays, and so does a list that is the same, since it may be open. */
function refill(select, ...children) {
  const [{ value }, next] = [select, html("select", {}, children)];
  if (next.innerHTML === select.innerHTML) return;
  fill(select, [...next.children]);
  setValue(select, value);
}

export function listModels(groups, given = givenModels) {
  givenModels = given;
  const group = ([label, names]) => names.length > 0 && html("optgroup", { label }, names.map((name) => option(name)));
  refill(byId("model"), option("", "What runs here?"), Object.entries({ Given: given, ...groups }).map(group));
}

export async function showLists(question, isLatest) {
  const { models, quants } = await ask("fits", without(question, "quant", "command", "entry", "goal", "task", "min_tg"));
  if (!isLatest() || !models) return;
  const named = (test) => models.filter(test).map(({ name }) => name);
  listModels({
    "Small enough for this machine": named((model) => model.may_fit),
    "Too large for this machine": named((model) => model.has_download && !model.may_fit),
    "No download is known": named((model) => !model.has_download),
  });
  const isGiven = givenModels.includes(question.model);
  const labelled = ({ quant, size_bytes: bytes, fits, has_download: hasDownload }) => {
    const marks = [fits ? "fits" : "too large", !hasDownload && !isGiven && "no download"];
    return option(quant, [quant, fileSize(bytes), ...marks].filter(Boolean).join(" · "));
  };
  const select = byId("quant");
  const isUnlisted = select.value && !quants.some(({ quant }) => quant === select.value);
  refill(select, quants.map(labelled), isUnlisted && option(select.value, `${select.value} · no download`));
}
