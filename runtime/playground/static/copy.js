// The buttons that copy a request, and the dialog that shows what they copied.

import { apiKey, baseUrl } from "./api.js";
import { byId, quietButton } from "./dom.js";
import { asCurl, asPython } from "./snippets.js";

export function copyButtons(body) {
  const needsKey = () => apiKey() !== null;
  return [
    quietButton("Copy as curl", () => copy("The request as curl", asCurl(body, baseUrl, needsKey()))),
    quietButton("Copy as Python", () => copy("The request as Python", asPython(body, baseUrl, needsKey()))),
  ];
}

async function copy(title, code) {
  const text = byId("code-text");
  const state = byId("code-state");
  byId("code-title").textContent = title;
  text.value = code;
  state.textContent = "";
  byId("code-dialog").showModal();
  text.setSelectionRange(0, 0);
  text.scrollTo(0, 0);
  try {
    await navigator.clipboard.writeText(code);
    state.textContent = "Copied to the clipboard.";
  } catch {
    // Browsers give a page the clipboard only over HTTPS or on localhost.
    text.select();
    state.textContent = "Selected. Press Ctrl+C or ⌘C to copy it.";
  }
}
