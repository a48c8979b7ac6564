// The JSON API. A failure is a value, { error: { kind, message } }, and never an exception.

const KEPT_ANSWERS = 400;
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

/** Kept, so that going back to a question costs nothing. */
export function ask(route, question) {
  const body = JSON.stringify(question);
  const key = route + body;
  if (!answers.has(key)) {
    if (answers.size >= KEPT_ANSWERS) answers.delete(answers.keys().next().value);
    const headers = { "Content-Type": "application/json" };
    const answer = call(route, { method: "POST", headers, body });
    answers.set(key, answer);
    answer.then(({ error }) => error && answers.delete(key));
  }
  return answers.get(key);
}

/** Each call of the result starts a turn, and gives a test of whether that is still the latest. */
export function turns() {
  let latest = 0;
  return () => {
    const turn = ++latest;
    return () => turn === latest;
  };
}
