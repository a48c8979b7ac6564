// The whole state, kept after the # of the address: { question, pins, run }.

const FIELDS = [
  ...["model", "quant", "machine", "gpu", "cpu", "ram", "change", "engine"],
  ...["ctx", "workload", "prompt", "output", "depth", "goal", "command"],
];
const DEFAULTS = { workload: "agent", goal: "request" };
export const MAX_PINS = 6;

/** Known fields in one order, without blanks and defaults: equal questions get equal text. */
export function tidy(values) {
  const entries = FIELDS.map((name) => [name, values[name]?.trim()]);
  return Object.fromEntries(entries.filter(([name, value]) => value && value !== DEFAULTS[name]));
}

export const withDefaults = (question) => ({ ...DEFAULTS, ...question });

const encoded = (question) => new URLSearchParams(tidy(question)).toString();

export const isSame = (one, other) => encoded(one) === encoded(other);

const decoded = (text) => Object.fromEntries(new URLSearchParams(text));

export function readAddress(start) {
  const text = location.hash.slice(1);
  const values = decoded(text);
  const pins = new URLSearchParams(text).getAll("pin").slice(0, MAX_PINS);
  const hasParts = values.cpu || values.ram || values.gpu;
  const unstated = { ...(!values.model && start), machine: hasParts ? "" : start.machine };
  return {
    question: tidy({ ...unstated, ...values }),
    pins: pins.map(decoded).map((pin) => ({ question: tidy(pin), label: pin.label ?? "" })),
    run: values.run ?? "",
  };
}

export function writeAddress({ question, pins, run }) {
  const parameters = new URLSearchParams(tidy(question));
  for (const { question: pinned, label } of pins) {
    parameters.append("pin", new URLSearchParams({ ...pinned, ...(label && { label }) }));
  }
  if (run) parameters.set("run", run);
  history.replaceState(null, "", `#${parameters}`);
}
