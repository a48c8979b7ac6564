// What is where: memory by device, and the map of layers.
import { html } from "./dom.js";
import { gib, tokens } from "./format.js";
import { card, quiet, swatch } from "./pieces.js";

const GPU_COLOURS = 4;
const USES = [
  ["weights", (row) => row.weights_mib, 100],
  ["context", (row) => row.context_mib, 68],
  ["compute", (row) => row.compute_mib, 44],
  ["caches", (row) => row.server_cache_mib, 30],
  ["other", (row) => row.overhead_mib, 18],
];

/** A device has one colour all over the page. */
function colourOf(device, { devices }) {
  const index = devices.findIndex((row) => row.device === device);
  return device === "Host" ? "var(--host)" : `var(--gpu-${index % GPU_COLOURS})`;
}

const shade = (colour, percent) => `color-mix(in srgb, ${colour} ${percent}%, var(--card))`;

export function memoryCard(prediction) {
  const aside = `GiB at a context of ${tokens(prediction.workload.context)}`;
  const rows = prediction.shown_memory.map((row) => memoryRow(row, prediction));
  return card({ id: "memory", title: "Memory", aside, evidence: "predicted" }, rows);
}

function memoryRow(row, prediction) {
  // Unified memory is one pool, followed by the parts of it that have a limit of their own.
  const own = prediction.devices.find(({ device }) => device === row.device.split(" ").at(-1));
  const colour = colourOf(own?.device ?? "Host", prediction);
  const name = own?.name ?? "RAM";
  const isOver = row.total_mib > row.capacity_mib;
  const share = (mib) => `${(100 * mib) / Math.max(row.total_mib, row.capacity_mib)}%`;
  const total = `${gib(row.total_mib)} of ${gib(row.capacity_mib)}`;
  const uses = USES.map(([use, mibOf, percent]) => [use, mibOf(row), shade(colour, percent)])
    .filter(([use, mib]) => use !== "caches" || mib > 0);
  return html(
    "div",
    { class: "device" },
    html("p", { class: "spread" },
      html("span", {}, html("b", {}, name), " ", quiet(row.device)),
      html("span", { class: isOver && "bad" }, total, isOver && ", over"),
    ),
    html("div", { class: "bar", "aria-hidden": "true" },
      uses.map(([, mib, background]) => html("i", { style: { width: share(mib), background } })),
      isOver && html("i", { class: "over", style: { left: share(row.capacity_mib) } }),
    ),
    html("p", { class: "key" },
      uses.map(([use, mib, background]) => html("span", {}, swatch(background), `${use} ${gib(mib)}`)),
    ),
  );
}

export function mapCard(prediction) {
  const { blocks, devices } = prediction;
  const hasExperts = blocks.some((block) => block.expert_devices.length > 0);
  const cell = (block, places) =>
    html("span", { title: `Layer ${block}: ${places.join(" and ") || "no experts"}` },
      places.map((place) => html("i", { style: { background: colourOf(place, prediction) } })),
    );
  const strip = (name, placesOf) => [
    html("p", { class: "small" }, name),
    html("div", { class: "strip", "aria-hidden": "true" },
      blocks.map((block) => cell(block.block, placesOf(block))),
    ),
  ];
  const legend = devices.map(({ device, layers, experts }) => {
    const held = [layers && `layers ${layers}`, experts && `experts of ${experts}`].filter(Boolean);
    const text = quiet(" ", held.join("; ") || "no layers");
    return html("li", {}, swatch(colourOf(device, prediction)), html("b", {}, device), text);
  });
  return card(
    { id: "map", title: "Layers", aside: `where each of ${blocks.length} lives`, evidence: "predicted" },
    strip(hasExperts ? "Attention and cache" : "Weights and cache", (block) => [block.device]),
    hasExperts && strip("Experts", (block) => block.expert_devices),
    html("ul", { class: "plain small" }, legend),
  );
}
