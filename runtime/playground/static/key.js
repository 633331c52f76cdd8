// The dialog that asks for a key. A key replaces the tab's own only once the server has accepted it.

import { adminKey, apiKey, tryKey } from "./api.js";
import { byId, errorBox } from "./dom.js";

const dialog = byId("key-dialog");
const form = byId("key-form");
const problem = byId("key-error");

/** Dispatches "change". */
export const keyChanges = new EventTarget();

export function askForKey({ wasRefused }) {
  if (dialog.open) {
    return;
  }
  let title = apiKey() || adminKey() ? "Use another key" : "This server needs an API key";
  if (wasRefused && apiKey()) {
    title = "The server no longer accepts this tab's key";
  }
  byId("key-title").textContent = title;
  problem.replaceChildren();
  form.reset();
  dialog.showModal();
}

form.onsubmit = async (event) => {
  event.preventDefault();
  problem.replaceChildren();
  let kind;
  try {
    kind = await tryKey(form.elements.key.value.trim().replace(/^Bearer +/i, ""));
  } catch (error) {
    problem.replaceChildren(errorBox(error));
    return;
  }
  if (kind === null) {
    problem.replaceChildren(errorBox(new Error("The server doesn't know this key.")));
    form.elements.key.select();
    return;
  }
  form.reset();
  dialog.close();
  keyChanges.dispatchEvent(new Event("change"));
  if (kind === "admin" && !location.hash.startsWith("#sessions")) {
    location.hash = "sessions";
  }
};
byId("cancel-key").onclick = () => dialog.close();
byId("change-key").onclick = () => askForKey({ wasRefused: false });
