// The Inspect view: the prompt of one pasted body, or where those of two part.

import { render } from "./api.js";
import { byId, element, errorBox } from "./dom.js";
import { number, tokenCount } from "./numbers.js";
import { fact, legend, stripHeading } from "./tokens/panel.js";
import { promptTokens } from "./tokens/prompt.js";
import { TokenStrip } from "./tokens/strip.js";

const API_NAMES = { chat: "Chat Completions", responses: "Responses", messages: "Messages" };

const form = byId("inspect-form");
const fields = form.elements;
const result = byId("inspect-result");
let latestRun = 0;

/** Opens the view on one or two request bodies. */
export function inspect(first, second) {
  fields.first.value = JSON.stringify(first, null, 2);
  fields.second.value = second ? JSON.stringify(second, null, 2) : "";
  fields.asMessages.checked = false;
  location.hash = "inspect";
  showPrompts();
}

async function showPrompts() {
  const run = ++latestRun;
  const bodies = [fields.first.value];
  if (fields.second.value.trim()) {
    bodies.push(fields.second.value);
  }
  result.ariaBusy = "true";
  const sides = await Promise.all(bodies.map((body, index) => renderSide(body, "AB"[index])));
  if (run !== latestRun) {
    return;
  }
  result.ariaBusy = "false";
  if (sides.length === 2 && sides.every((side) => side.tokens)) {
    showComparison(...sides);
  } else {
    showEach(sides);
  }
}

/** Returns `{ name }` with either `{ api, tokens }` or `{ error }`. */
async function renderSide(body, name) {
  // A simple Messages body is also a valid Chat one. Anthropic's header settles it.
  const headers = fields.asMessages.checked ? { "anthropic-version": "2023-06-01" } : {};
  try {
    const prompt = await render(body, headers);
    return { name, api: prompt.api, tokens: promptTokens(prompt) };
  } catch (error) {
    return { name, error };
  }
}

function showEach(sides) {
  const panels = sides.map((side) => {
    if (side.error) {
      return element("div", {}, stripHeading(`Body ${side.name}`), errorBox(side.error));
    }
    return panel(side, stripOf(side, 0));
  });
  result.replaceChildren(element("div", { className: "columns" }, ...panels));
  if (sides.some((side) => side.tokens)) {
    result.append(legend());
  }
}

function showComparison(first, second) {
  const shared = sharedLength(first.tokens, second.tokens);
  const strips = [stripOf(first, shared), stripOf(second, shared)];
  result.replaceChildren(
    verdict(first, second, shared),
    element("div", { className: "columns" }, panel(first, strips[0]), panel(second, strips[1])),
    legend("shared"),
  );
  for (const strip of strips) {
    strip.shade(shared);
    strip.highlight(shared);
    strip.centre(shared);
  }
}

function sharedLength(first, second) {
  const parting = first.findIndex((token, position) => token.id !== second[position]?.id);
  return parting === -1 ? first.length : parting;
}

function verdict(first, second, shared) {
  const say = (kind, ...parts) => element("p", { className: `verdict ${kind}`, role: "status" }, ...parts);
  const strong = (text) => element("strong", {}, text);
  const [shorter, longer] = first.tokens.length <= second.tokens.length ? [first, second] : [second, first];
  if (shared === longer.tokens.length) {
    return say("good", strong("The prompts are the same."));
  }
  if (shared === shorter.tokens.length) {
    const added = tokenCount(longer.tokens.length - shared);
    return say("good", strong(`${longer.name} starts with all of ${shorter.name}`), `, and adds ${added}.`);
  }
  const spelled = (side) => {
    const { piece, id } = side.tokens[shared];
    return element("code", {}, `${JSON.stringify(piece)} (${id})`);
  };
  return say(
    "parted",
    strong(`The prompts part after ${tokenCount(shared)}.`),
    " There A has ",
    spelled(first),
    " and B has ",
    spelled(second),
    `. That leaves ${number(second.tokens.length - shared)} of B's tokens that A's prompt can't have cached.`,
  );
}

function stripOf(side, focus) {
  return new TokenStrip(`Prompt ${side.name}`, side.tokens, focus);
}

function panel(side, strip) {
  const facts = [fact(tokenCount(side.tokens.length)), fact(`read as ${API_NAMES[side.api]}`)];
  return element("div", {}, stripHeading(`Prompt ${side.name}`, ...facts), strip.element);
}

form.onsubmit = (event) => {
  event.preventDefault();
  showPrompts();
};
