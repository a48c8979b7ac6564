// What the doctor finds in a paste, and what each of its flags does.
import { html } from "./dom.js";
import { figure, range, ratio, tokens } from "./format.js";
import { card, commandBox, message, notice, small, table } from "./pieces.js";

const TEST_NAMES = { tg: "Generation", pp: "Prompt" };

export function findingsCard(diagnosis) {
  const heading = { id: "findings", title: "The doctor's findings" };
  if (diagnosis.error) return card(heading, notice(diagnosis.error.message));
  const { verdict, speed, findings, seen_in: seenIn } = diagnosis;
  const cells = ({ test, n, depth, expected, seen_tps: seen, best }) => [
    `${TEST_NAMES[test]} of ${tokens(n)}, ${tokens(depth)} deep`,
    [figure(expected.tps), " ", small(range(expected))],
    seen === null ? "–" : figure(seen),
    best ? figure(best.tps) : "–",
  ];
  const finding = ({ gain, is_suspected: isSuspected, message: text, fix }) =>
    html("li", {},
      html("b", {}, isSuspected && "Up to ", ratio(gain)), " ", message(text),
      html("div", { class: "fix" }, message(fix)),
    );
  const seen = seenIn ? `Seen: ${seenIn}.` : "No speed was seen: add the server's log to the paste.";
  const doubts = diagnosis.warnings.filter((_, index) => diagnosis.warning_codes[index] === "no_command");
  return card(
    { ...heading, evidence: speed[0].expected.evidence },
    html("p", {}, html("b", {}, verdict)),
    doubts.map((text) => notice(text)),
    table("Speeds", ["Tokens a second", "Should give", "Seen", "Best command"], speed.map(cells)),
    html("p", { class: "quiet small" }, `${seen} The model and the machine are those of the form.`),
    findings.length > 0 && html("ol", { class: "findings" }, findings.map(finding)),
    diagnosis.is_better && [
      html("h3", {}, "The better command"),
      commandBox(diagnosis.command_line, "Copy the better command"),
    ],
  );
}

export function flagsCard({ flags }) {
  const unknown = "Not one that llamaplan knows. It is passed on, and its effect is not predicted.";
  const row = ({ flags: words, meaning }) => [
    html("dt", {}, html("code", {}, words)),
    html("dd", { class: !meaning && "warning" }, meaning ?? unknown),
  ];
  return flags.length > 0 && card({ id: "flags", title: "Your flags" }, html("dl", { class: "reasons" }, flags.map(row)));
}
