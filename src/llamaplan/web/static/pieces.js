// What several parts of the page are made of.
import { html } from "./dom.js";

const COPIED_MS = 2000;

export const badge = (evidence, subject) =>
  html("span", { class: `badge ${evidence}` }, subject && `${subject} `, evidence);

export const quiet = (...text) => html("span", { class: "quiet" }, text);

// The library's messages name the command line's options, which are fields here.
const FIELD_NAMES = {
  ctx: "Context", users: "Users", speculate: "Drafts", task: "Rated for", "min-tg": "Least t/s",
  gpu: "GPU", cpu: "CPU", ram: "RAM", machine: "Start from", os: "System", shell: "Shell",
  disk: "Disk", "ram-margin": "RAM kept", engine: "Engine", entry: "Entry", command: "the paste",
};
const OPTION = new RegExp(`(?<![\\w-])--(${Object.keys(FIELD_NAMES).join("|")})(?![\\w-])`);

const withFieldNames = (text) =>
  text.split(OPTION).map((piece, index) => (index % 2 ? html("em", {}, FIELD_NAMES[piece]) : piece));

/** A message of the library's. It puts commands between backticks. */
export const message = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? html("code", {}, piece) : withFieldNames(piece)));

export const notice = (text, kind = "") => html("p", { class: `notice ${kind}` }, message(text));

export const small = (...text) => html("span", { class: "quiet small" }, text);

export const swatch = (colour) => html("i", { class: "swatch", style: { background: colour } });

export const button = (label, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, label);

export function card({ id, title, aside, evidence }, ...content) {
  const heading = html("h2", {}, title, aside && quiet(aside), evidence && badge(evidence));
  return html("section", { id, class: "card", "aria-label": title }, heading, content);
}

/** The first cell of a row is its heading. A wide table scrolls, by keyboard too. */
export function table(label, headings, rows) {
  const head = html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)));
  const body = rows.map(([first, ...rest]) =>
    html("tr", {}, html("th", { scope: "row" }, first), rest.map((cell) => html("td", {}, cell))),
  );
  return html(
    "div",
    { class: "scroller" },
    html("table", { "aria-label": label }, html("thead", {}, head), html("tbody", {}, body)),
  );
}

export function commandBox(line, label = "Copy the command") {
  // Words are kept whole where they fit, since a break after a dash reads as another flag.
  const words = line.split(/( )/).map((word) =>
    word.trim() ? html("span", { class: word.startsWith("-") && "flag" }, word) : word,
  );
  const code = html("code", {}, words);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(line);
      copier.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      copier.textContent = "Press Ctrl+C";
    }
    setTimeout(() => (copier.textContent = "Copy"), COPIED_MS);
  };
  const copier = button("Copy", copy, { "aria-label": label, "aria-live": "polite" });
  return html("div", { class: "command" }, code, copier);
}
