// Finds out whether the server can serve, says so, and asks for the API key if it wants one.

import { failures, get, hasKey, setKey } from "./api.js";
import { byId, errorBox } from "./dom.js";

const POLL_MILLISECONDS = 1000;

const state = byId("server-state");
const notice = byId("server-notice");
const keyDialog = byId("key-dialog");
const keyForm = byId("key-form");
const keyButton = byId("change-key");

let onReady;
let isChecking = false;

/** `listener` gets the model's entry in /v1/models, each time that the server becomes ready. */
export function connect(listener) {
  onReady = listener;
  for (const failure of ["401", "503", "unreachable"]) {
    failures.addEventListener(failure, check);
  }
  keyButton.onclick = askForKey;
  keyForm.onsubmit = (event) => {
    event.preventDefault();
    setKey(keyForm.elements.key.value.trim());
    keyForm.reset();
    keyDialog.close();
    show("waiting", "Connecting…");
    check();
  };
  check();
}

async function check() {
  if (isChecking) {
    return;
  }
  isChecking = true;
  try {
    const model = await waitForModel();
    const wasReady = state.className === "ready";
    show("ready", model.id);
    keyButton.hidden = !hasKey();
    if (!wasReady) {
      onReady(model);
    }
  } catch (error) {
    show("locked", "Needs an API key");
    keyButton.hidden = false;
    askForKey();
    if (hasKey()) {
      byId("key-error").append(errorBox(error));
    }
  } finally {
    isChecking = false;
  }
}

/** Throws only if the key is refused. */
async function waitForModel() {
  while (true) {
    // Unlike other routes, /ready is not logged or counted as a refusal, so it is the one to poll.
    const readiness = await askReadiness();
    try {
      const models = await get("v1/models");
      if (readiness === "ready") {
        return models.data[0];
      }
      showWait(readiness);
    } catch (error) {
      if (error.status === 401) {
        throw error;
      }
      showWait(readiness, error);
    }
    do {
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    } while (readiness !== "ready" && (await askReadiness()) === readiness);
  }
}

async function askReadiness() {
  try {
    const reply = await fetch("ready");
    const body = await reply.json();
    return body.status;
  } catch {
    return "unreachable";
  }
}

function showWait(readiness, error) {
  const promise = "This page goes on by itself once it is ready.";
  if (readiness === "unreachable") {
    show("down", "Not reachable", `The server can't be reached. ${promise}`);
  } else if (readiness === "draining") {
    show("down", "Shutting down", "The server is shutting down, and takes no new requests.");
  } else if (error) {
    show("waiting", "Not ready", `The server says: ${error.message}. ${promise}`);
  } else {
    show("waiting", "Loading", `The model is still loading, or the engine is not answering. ${promise}`);
  }
}

function show(kind, label, explanation = "") {
  state.className = kind;
  state.textContent = label;
  state.title = label;
  notice.textContent = explanation;
  notice.hidden = !explanation;
}

function askForKey() {
  byId("key-error").replaceChildren();
  keyDialog.showModal();
}
