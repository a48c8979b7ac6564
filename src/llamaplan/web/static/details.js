// Everything below the answer: charts, placement, time, the command and its remarks.
import { speedCard } from "./chart.js";
import { html } from "./dom.js";
import { figure } from "./format.js";
import { sortedWarnings } from "./headline.js";
import { card, commandBox, quiet, message } from "./pieces.js";
import { mapCard, memoryCard } from "./placement.js";

const LEAST_SHARE = 0.03;

export const details = (prediction) => [
  speedCard("tg", prediction),
  speedCard("pp", prediction),
  memoryCard(prediction),
  mapCard(prediction),
  timeCard(prediction),
  commandCard(prediction),
];

function timeCard({ time_shares: shares, speed, bottleneck }) {
  const column = (test, name) => {
    const totalMs = 1000 / speed.at(-1)[test].tps;
    const shown = shares.filter((s) => s.test === test && s.ms_per_token >= LEAST_SHARE * totalMs);
    const row = ({ part, ms_per_token: ms }) => {
      const share = `${Math.round((100 * ms) / totalMs)}%`;
      const bar = html("span", { class: "bar" }, html("i", { style: { width: share } }));
      return html("li", {}, html("span", {}, part), bar, html("span", {}, share), quiet(figure(ms)));
    };
    return html(
      "div",
      {},
      html("h3", { class: "spread" }, name, quiet(`${figure(totalMs)} ms`)),
      html("ul", { class: "plain shares" }, shown.map(row)),
    );
  };
  return card(
    { id: "time", title: "Where a token's time goes", evidence: "predicted" },
    html("div", { class: "pair" }, column("tg", "A generated token"), column("pp", "A prompt token")),
    html("p", { class: "quiet" }, bottleneck),
  );
}

function commandCard(prediction) {
  const { remote_commands: remotes, reasons, notes } = prediction;
  const remote = ({ address }, index) => [
    html("h3", {}, `First, on ${address}`),
    commandBox(prediction.remote_command_lines[index], `Copy the command for ${address}`),
  ];
  const reason = ({ flags, why }) => [html("dt", {}, html("code", {}, flags)), html("dd", {}, message(why))];
  const remarks = [...sortedWarnings(prediction).mild, ...notes];
  return card(
    { id: "launch", title: "Command" },
    remotes.map(remote),
    remotes.length > 0 && html("h3", {}, "Then, on this host"),
    commandBox(prediction.command_line),
    reasons.length > 0 && html("dl", { class: "reasons" }, reasons.map(reason)),
    remarks.length > 0 && [
      html("h3", {}, "Notes"),
      html("ul", { class: "remarks" }, remarks.map((text) => html("li", {}, message(text)))),
    ],
  );
}
