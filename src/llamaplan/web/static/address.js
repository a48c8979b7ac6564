// The whole state, { question, pins, run }: in the browser's history, and after the # to share.

export const PARTS = ["gpu", "cpu", "ram"];
const FIELDS = [
  ...["model", "quant", "machine", ...PARTS, "change", "engine", "os", "shell", "disk", "ram_margin"],
  ...["ctx", "users", "workload", "prompt", "output", "depth", "speculate", "goal"],
  ...["task", "min_tg", "command", "entry"],
];
const DEFAULTS = { workload: "agent", goal: "request", speculate: "auto" };
export const MAX_PINS = 6;
const shareable = new Map(); // by a paste and its entry: its command, without any key

/** Known fields in one order, without blanks and defaults: equal questions get equal text. */
export function tidy(values) {
  const entries = FIELDS.map((name) => [name, values[name]?.trim()]);
  return Object.fromEntries(entries.filter(([name, value]) => value && value !== DEFAULTS[name]));
}

export const withDefaults = (question) => ({ ...DEFAULTS, ...question });

export const without = (question, ...names) =>
  tidy({ ...question, ...Object.fromEntries(names.map((name) => [name, ""])) });

const encoded = (question) => new URLSearchParams(tidy(question)).toString();

/** Those that only steer the list of models make no other setup. */
export const isSameSetup = (...pair) => isSame(...pair.map((one) => without(one, "task", "min_tg")));

export const isSame = (one, other) => encoded(one) === encoded(other);

const decoded = (text) => Object.fromEntries(new URLSearchParams(text));

const pasteKey = ({ command, entry }) => `${entry ?? ""}\n${command}`;

export const allowSharing = (question, command) => shareable.set(pasteKey(question), command);

/** A paste may hold a key, so it enters the address only as the server has cleaned it. */
export const shared = (question) =>
  tidy({ ...question, command: shareable.get(pasteKey(question)) ?? "", entry: "" });

export function readAddress(start) {
  if (history.state) return history.state;
  const text = location.hash.slice(1);
  const values = decoded(text);
  const pins = new URLSearchParams(text).getAll("pin").slice(0, MAX_PINS);
  const hasParts = PARTS.some((part) => values[part]);
  const unstated = { ...(!values.model && !values.view && start), machine: hasParts ? "" : start.machine };
  return {
    question: tidy({ ...unstated, ...values }),
    pins: pins.map(decoded).map((pin) => ({ question: tidy(pin), label: pin.label ?? "" })),
    run: values.run ?? "",
  };
}

/** A step is one that Back undoes. */
export function writeAddress(state, isStep = false) {
  const { question, pins, run } = state;
  const parameters = new URLSearchParams(shared(question));
  if (!question.model) parameters.set("view", "machine");
  for (const { question: pinned, label } of pins) {
    parameters.append("pin", new URLSearchParams({ ...shared(pinned), ...(label && { label }) }));
  }
  if (run) parameters.set("run", run);
  history[isStep ? "pushState" : "replaceState"](state, "", `#${parameters}`);
}
