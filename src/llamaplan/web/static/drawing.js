// Drawing that does not get in the user's way.
import { byId, fill } from "./dom.js";
import { message } from "./pieces.js";

const OUTDATABLE = ["headline", "details", "pins", "overview", "doctor"];
let released = Promise.resolve();
let release = () => {};

// A click needs its element to outlive the press. A list that drops down reports no release.
addEventListener("pointerdown", ({ target }) => {
  release();
  if (!target.closest("select, input, textarea")) released = new Promise((done) => (release = done));
});
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(end, () => setTimeout(release));
}

/** Once no button is held down, and unless a later question has come. It says whether it drew. */
export async function draw(isLatest, paint) {
  await released;
  if (!isLatest()) return false;
  const focused = document.activeElement;
  paint();
  byId("headline").classList.remove("awaited");
  // Redrawing replaces buttons, which must not send a keyboard user back to the top.
  if (!focused.isConnected || focused.disabled) {
    const candidates = [byId(focused.id), byId("what-if-0"), byId("headline")];
    candidates.find((node) => node?.checkVisibility() && !node.disabled)?.focus({ preventScroll: true });
  }
  return true;
}

/** The last good answer stays, so that the page does not jump, but nothing in it can be used. */
export function showError(error) {
  fill(byId("error"), error && message(error.message)).hidden = !error;
  document.body.classList.toggle("outdated", Boolean(error));
  for (const id of OUTDATABLE) byId(id).inert = Boolean(error);
}
