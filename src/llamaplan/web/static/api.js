// The JSON API. A failure is a value, { error: { kind, message } }, and never an exception.

const KEPT_ANSWERS = 100;
const answers = new Map();

async function call(path, options) {
  try {
    return await (await fetch(`/api/${path}`, options)).json();
  } catch {
    const message = "llamaplan does not answer. Start `llamaplan ui` again, then reload.";
    return { error: { kind: "unreachable", message } };
  }
}

export const get = (route, parameters = {}) => call(`${route}?${new URLSearchParams(parameters)}`);

/** Kept, so that a change costs one plan however many setups are pinned. */
export function ask(question) {
  const body = JSON.stringify(question, Object.keys(question).sort());
  if (!answers.has(body)) {
    if (answers.size >= KEPT_ANSWERS) answers.delete(answers.keys().next().value);
    const headers = { "Content-Type": "application/json" };
    const answer = call("answer", { method: "POST", headers, body });
    answers.set(body, answer);
    answer.then(({ error }) => error && answers.delete(body));
  }
  return answers.get(body);
}

/** Each call of the result starts a turn, and gives a test of whether that is still the latest. */
export function turns() {
  let latest = 0;
  return () => {
    const turn = ++latest;
    return () => turn === latest;
  };
}
