// The Inspect view: the prompt of one pasted body, or where those of two part.

import { isPassing, post } from "./api.js";
import { model } from "./connection.js";
import { byId, element, errorBox } from "./dom.js";
import { keepDraft } from "./drafts.js";
import { indentedJson } from "./json.js";
import { number, tokenCount } from "./numbers.js";
import { Pane } from "./pane.js";
import { changeInWords, firstChange, sharedLength } from "./tokens/difference.js";
import { fact, legend, stripHeading, verdict } from "./tokens/panel.js";
import { promptTokens } from "./tokens/prompt.js";
import { TokenStrip } from "./tokens/strip.js";

const API_NAMES = { chat: "Chat Completions", responses: "Responses", messages: "Messages" };

const form = byId("inspect-form");
const fields = form.elements;
const bringBackButton = byId("bring-back");
const result = new Pane(byId("inspect-result"));

/** Whether a person has written in the form since another view filled it. */
let isTyped = false;
/** What a person had written when another view filled the form, the latest last. */
let setAside = [];

/** Opens the view on one or two request bodies. */
export function inspect(first, second) {
  setAside.push(...typedContents());
  fill({ first: indentedJson(first), second: second ? indentedJson(second) : "", asMessages: false, isTyped: false });
  location.hash = "inspect";
  showPrompts();
}

function bringBack() {
  setAside.unshift(...typedContents());
  fill(setAside.pop());
  result.clear();
}

function contents() {
  return { first: fields.first.value, second: fields.second.value, asMessages: fields.asMessages.checked, isTyped };
}

function typedContents() {
  return isTyped && (fields.first.value || fields.second.value) ? [contents()] : [];
}

function fill(newContents) {
  fields.first.value = newContents.first;
  fields.second.value = newContents.second;
  fields.asMessages.checked = newContents.asMessages;
  isTyped = newContents.isTyped;
  bringBackButton.hidden = setAside.length === 0;
}

async function showPrompts() {
  const { first, second, asMessages } = contents();
  const bodies = second.trim() ? [first, second] : [first];
  // A simple Messages body is also a valid Chat one. Anthropic's header settles it.
  const headers = asMessages ? { "anthropic-version": "2023-06-01" } : {};
  await result.show(async () => {
    const sides = await Promise.all(bodies.map((body, index) => renderSide("AB"[index], body, headers)));
    const rendered = sides.filter((side) => side.tokens);
    return [...rendered.map(overflowWarning), ...(rendered.length === 2 ? comparison(...sides) : eachAlone(sides))];
  });
  result.element.firstChild?.scrollIntoView({ block: "nearest" });
}

/** Returns `{ name }` with either `{ api, tokens }` or `{ error }`. */
async function renderSide(name, body, headers) {
  try {
    const reply = await post("v1/render?pieces=true", body, { headers });
    const prompt = await reply.json();
    return { name, api: prompt.api, tokens: promptTokens(prompt) };
  } catch (error) {
    if (isPassing(error)) {
      throw error;
    }
    return { name, error };
  }
}

function overflowWarning({ name, tokens }) {
  const context = model?.max_model_len;
  if (!context || tokens.length < context) {
    return null;
  }
  const sizes = `It has ${tokenCount(tokens.length)}, and the context holds ${number(context)} with the reply.`;
  return verdict("warning", `Prompt ${name} is too long, so the request would be refused.`, sizes);
}

function eachAlone(sides) {
  const panels = sides.map((side) =>
    side.error ? element("div", {}, stripHeading(`Body ${side.name}`), errorBox(side.error)) : panel(side),
  );
  return [element("div", { className: "columns" }, ...panels), sides.some((side) => side.tokens) && legend()];
}

function comparison(first, second) {
  const shared = sharedLength(first.tokens, second.tokens);
  const changes = firstChange(first.tokens, second.tokens);
  const panels = [first, second].map((side, index) =>
    panel(side, { focus: shared, shadedCount: shared, change: changes?.[index] }),
  );
  const finding = changes ? partingVerdict(first, second, changes) : prefixVerdict(first, second);
  return [finding, element("div", { className: "columns" }, ...panels), legend("shared")];
}

function partingVerdict(first, second, changes) {
  const shared = changes[0].start;
  return verdict(
    "warning",
    `The prompts part after ${tokenCount(shared)}.`,
    ...changeInWords(first, second, changes),
    ` That leaves ${number(second.tokens.length - shared)} of B's tokens that A's prompt can't have cached.`,
  );
}

function prefixVerdict(first, second) {
  const [shorter, longer] = first.tokens.length <= second.tokens.length ? [first, second] : [second, first];
  const added = longer.tokens.length - shorter.tokens.length;
  if (added === 0) {
    return verdict("good", "The prompts are the same.");
  }
  return verdict("good", `${longer.name} starts with all of ${shorter.name}.`, `It adds ${tokenCount(added)}.`);
}

function panel(side, marks) {
  const title = `Prompt ${side.name}`;
  const facts = [fact(tokenCount(side.tokens.length)), fact(`read as ${API_NAMES[side.api]}`)];
  return element("div", {}, stripHeading(title, ...facts), new TokenStrip(title, side.tokens, marks).element);
}

form.onsubmit = (event) => {
  event.preventDefault();
  showPrompts();
};
fields.first.oninput = fields.second.oninput = () => {
  isTyped = true;
};
bringBackButton.onclick = bringBack;

const draft = keepDraft("inspect", () => ({ contents: contents(), setAside }));
if (draft) {
  setAside = draft.setAside;
  fill(draft.contents);
}
