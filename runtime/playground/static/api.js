// Requests to the server's public routes, with the API key.

const KEY_NAME = "descant.key";

export const baseUrl = new URL("v1", document.baseURI).href;

/** Dispatches an event named by the status, "401" or "503", or "unreachable", when a request fails in that way. */
export const failures = new EventTarget();

/** What the server said was wrong, in its own words. */
export class ServerError extends Error {
  constructor({ message, code, type, param }, status) {
    super(message);
    this.code = code ?? type;
    this.param = param;
    this.status = status;
  }
}

export function hasKey() {
  return sessionStorage.getItem(KEY_NAME) !== null;
}

export function setKey(key) {
  sessionStorage.setItem(KEY_NAME, key);
}

export async function get(path) {
  const reply = await send(path, {});
  return reply.json();
}

/** `body` is JSON text, so that a pasted body reaches the server untouched. Returns the `Response`. */
export function post(path, body, { headers, signal } = {}) {
  return send(path, { method: "POST", body, signal, headers: { "Content-Type": "application/json", ...headers } });
}

/** The prompt of a request's body, with a piece of text for each token. */
export async function render(body, headers) {
  const reply = await post("v1/render?pieces=true", body, { headers });
  return reply.json();
}

async function send(path, options) {
  const headers = { ...options.headers };
  if (hasKey()) {
    headers.Authorization = `Bearer ${sessionStorage.getItem(KEY_NAME)}`;
  }
  let reply;
  try {
    reply = await fetch(path, { ...options, headers });
  } catch (error) {
    if (error.name === "AbortError") {
      throw error;
    }
    failures.dispatchEvent(new Event("unreachable"));
    throw new Error("The server can't be reached.");
  }
  if (!reply.ok) {
    const error = await errorOf(reply);
    failures.dispatchEvent(new Event(String(reply.status)));
    throw error;
  }
  return reply;
}

async function errorOf(reply) {
  const text = await reply.text();
  try {
    return new ServerError(JSON.parse(text).error, reply.status);
  } catch {
    // A proxy has answered in the server's place.
    return new ServerError({ message: text.slice(0, 500) || "The reply is empty." }, reply.status);
  }
}
