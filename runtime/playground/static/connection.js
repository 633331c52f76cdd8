// Watches whether the server can serve, and says so.

import { adminKey, apiKey, failures, request } from "./api.js";
import { byId } from "./dom.js";
import { askForKey, keyChanges } from "./key.js";

const POLL_MILLISECONDS = 1500;
const PATIENCE_MILLISECONDS = 10_000;

const state = byId("server-state");
const notice = byId("server-notice");

/** Dispatches "back" when requests that failed may work: the server has become ready, or the key has changed. */
export const server = new EventTarget();
/** The model's entry in /v1/models, once it is known. */
export let model = null;

/** What /ready last said. Null makes the next poll ask for the model, whatever it says then. */
let knownReadiness = null;
let wasUsable = false;
let hasAskedForKey = false;
let wakeUp = () => {};

export async function watchServer() {
  failures.addEventListener("away", lookAgain);
  failures.addEventListener("locked", () => {
    askForKey({ wasRefused: true });
    lookAgain();
  });
  keyChanges.addEventListener("change", () => {
    wasUsable = false;
    lookAgain();
  });
  while (true) {
    if (!document.hidden || knownReadiness === null) {
      await poll();
    }
    await new Promise((resolve) => {
      wakeUp = resolve;
      setTimeout(resolve, POLL_MILLISECONDS);
    });
  }
}

function lookAgain() {
  knownReadiness = null;
  wakeUp();
}

/** Unlike other routes, /ready is not logged or counted as a refusal, so it is the one to poll. */
async function poll() {
  const readiness = await askReadiness();
  if (readiness === knownReadiness) {
    return;
  }
  knownReadiness = readiness;
  const error = readiness === "unreachable" ? null : await askForModel();
  const isLocked = error?.status === 401;
  if (isLocked) {
    showLocked();
  } else if (readiness !== "ready" || error) {
    showWait(readiness, error);
  } else {
    show("ready", model.id);
  }
  byId("change-key").hidden = !(isLocked || apiKey() || adminKey());
  if (readiness === "ready" && error && !isLocked) {
    knownReadiness = null;
  }

  const isUsable = readiness === "ready" && (!error || (isLocked && adminKey() !== null));
  if (isUsable && !wasUsable) {
    server.dispatchEvent(new Event("back"));
  }
  wasUsable = isUsable;
}

async function askReadiness() {
  try {
    const reply = await fetch("ready", { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    const body = await reply.json();
    return body.status ?? "unreachable";
  } catch {
    return "unreachable";
  }
}

/** Returns the error, if there is one. */
async function askForModel() {
  try {
    const reply = await request("v1/models", apiKey(), { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    [model] = (await reply.json()).data;
    return null;
  } catch (error) {
    return error;
  }
}

function showLocked() {
  if (adminKey()) {
    show("locked", "Admin key: Sessions only");
    return;
  }
  show("locked", "Needs an API key");
  if (!hasAskedForKey) {
    hasAskedForKey = true;
    askForKey({ wasRefused: true });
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
