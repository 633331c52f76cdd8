// Requests to the server's public routes, with the API key.

const API_KEY = "descant.key";
const ADMIN_KEY = "descant.adminKey";
const SESSIONS_PATH = "v1/sessions";

export const baseUrl = new URL("v1", document.baseURI).href;

/** Dispatches "locked" when a request's key is refused, and "away" when the server can't be reached or isn't ready. */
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

export class ConnectionError extends Error {}

/** Whether the same request may work once the server is back, or has another key. */
export function isPassing(error) {
  return error instanceof ConnectionError || [401, 502, 503, 504].includes(error.status);
}

export function apiKey() {
  return sessionStorage.getItem(API_KEY);
}

export function adminKey() {
  return sessionStorage.getItem(ADMIN_KEY);
}

/** Keeps the key only if the server takes it, as an API key or as the admin key. Returns "api", "admin" or null. */
export async function tryKey(key) {
  if (await isAccepted("v1/models", key)) {
    sessionStorage.setItem(API_KEY, key);
    sessionStorage.removeItem(ADMIN_KEY);
    return "api";
  }
  if (await isAccepted(`${SESSIONS_PATH}?limit=1`, key)) {
    sessionStorage.setItem(ADMIN_KEY, key);
    return "admin";
  }
  return null;
}

async function isAccepted(path, key) {
  try {
    await request(path, key);
  } catch (error) {
    if (error.status === 401) {
      return false;
    }
    if (error.code !== "engine_unavailable") {
      throw error; // The server checks the key before it looks at its engine. Any other error settles nothing.
    }
  }
  return true;
}

export async function get(path, parse = JSON.parse) {
  const reply = await send(path, {});
  return parse(await reply.text());
}

/** `body` is JSON text, so that a pasted body reaches the server untouched. Returns the `Response`. */
export function post(path, body, { headers, signal } = {}) {
  return send(path, { method: "POST", body, signal, headers: { "Content-Type": "application/json", ...headers } });
}

export function erase(path) {
  return send(path, { method: "DELETE" });
}

/** Every entry of a list that comes in pages, and the last page's other fields. `path` ends in its query. */
export async function getAllPages(path, parse) {
  let page = await get(path, parse);
  const data = page.data;
  while (page.has_more) {
    page = await get(`${path}&after=${encodeURIComponent(data.at(-1).id)}`, parse);
    data.push(...page.data);
  }
  return { ...page, data };
}

async function send(path, options) {
  const key = path.startsWith(SESSIONS_PATH) ? (adminKey() ?? apiKey()) : apiKey();
  try {
    return await request(path, key, options);
  } catch (error) {
    if (isPassing(error)) {
      failures.dispatchEvent(new Event(error.status === 401 ? "locked" : "away"));
    }
    throw error;
  }
}

/** Unlike the others, it reports nothing to `failures`. */
export async function request(path, key, options = {}) {
  const headers = { ...options.headers };
  if (key !== null) {
    headers.Authorization = `Bearer ${key}`;
  }
  let reply;
  try {
    reply = await fetch(path, { ...options, headers });
  } catch (error) {
    throw error.name === "AbortError" ? error : new ConnectionError("The server can't be reached.");
  }
  if (!reply.ok) {
    throw await errorOf(reply);
  }
  return reply;
}

async function errorOf(reply) {
  if (reply.status === 401) {
    // The server's own words tell a program which header to send.
    return new ServerError({ message: "This needs an API key that the server accepts." }, reply.status);
  }
  const text = await reply.text();
  try {
    return new ServerError(JSON.parse(text).error, reply.status);
  } catch {
    // A proxy has answered in the server's place.
    return new ServerError({ message: text.slice(0, 500) || "The reply is empty." }, reply.status);
  }
}
