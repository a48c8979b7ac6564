// Past tuning runs, as the store holds them.
import { html } from "./dom.js";
import { duration, figure, ratio, tokens } from "./format.js";
import { badge, commandBox, notice, quiet, table } from "./pieces.js";

export function tuningList({ tunings, error }, openId, onOpen) {
  if (error) return html("p", { class: "bad" }, error.message);
  if (tunings.length === 0) {
    const command = html("code", {}, "llamaplan tune MODEL");
    return html("p", { class: "quiet" }, "None yet. ", command, " finds the best flags by measuring.");
  }
  return tunings.map((run) => {
    const ontoggle = ({ target }) => onOpen(run.id, target.open);
    return html("details", { name: "tuning", open: run.id === openId, ontoggle }, summary(run), body(run));
  });
}

const gainWords = (gain) => `${ratio(gain.ratio)} (${gain.low.toFixed(2)}–${gain.high.toFixed(2)})`;

function summary(run) {
  const when = new Date(run.created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const isReal = run.gain.low > 1;
  const gain = html("span", { class: isReal ? "good" : "quiet" }, isReal ? gainWords(run.gain) : "no gain");
  const evidence = run.comparison[0]?.tuned.evidence ?? run.evidence;
  return html("summary", {}, html("b", {}, run.model.label), gain, badge(evidence), quiet(`${when} · ${run.id}`));
}

function body(run) {
  const facts = [
    run.machine,
    run.engine.label,
    `${run.runs} ${run.runs === 1 ? "run" : "runs"} in ${duration(run.seconds).join(" ")}`,
    run.verified ? "verified in llama-server" : "not verified in llama-server",
    run.stand_in && "random weights",
    run.interrupted && "interrupted",
  ];
  const rows = run.comparison.map(({ baseline, tuned, gain }) => [
    `${tuned.test}${tuned.n}, ${tokens(tuned.depth)} deep`,
    figure(baseline.tps),
    figure(tuned.tps),
    gainWords(gain),
  ]);
  // A baseline that was kept would only be compared with itself.
  const isKept = run.has_baseline_command;
  const columns = run.keeps_baseline ? 2 : undefined;
  const headings = [`${run.stand_in ? "Rehearsed" : "Measured"}, t/s`, "Baseline", "Tuned", "Gain (95% range)"];
  const trials = run.trials.map((trial) => [
    html("code", {}, trial.label),
    ...[trial.pp_tps, trial.tg_tps].map((tps) => (tps === null ? "–" : figure(tps))),
    trial.on_front ? "unbeaten" : trial.outcome.replaceAll("_", " "),
  ]);
  return html(
    "div",
    { class: "run" },
    html("p", {}, run.verdict),
    html("p", { class: "quiet small" }, facts.filter(Boolean).join(" · ")),
    run.warnings.map((text) => notice(text)),
    rows.length > 0 && table("Baseline and winner", headings.slice(0, columns), rows.map((row) => row.slice(0, columns))),
    html("h3", {}, isKept ? `The baseline, kept: ${run.baseline.name}` : "Tuned"),
    commandBox(run.command_line, "Copy the tuned command"),
    !isKept && [
      html("h3", {}, `Baseline: ${run.baseline.name}`),
      commandBox(run.baseline_command_line, "Copy the baseline's command"),
    ],
    table("Runs of the search", ["The search, in order", "pp", "tg", "Outcome"], trials),
  );
}
