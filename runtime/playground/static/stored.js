// The Stored view: a response's input and output, beside its prompt.

import { get, getAllPages, isPassing, ServerError } from "./api.js";
import { copyButtons } from "./copy.js";
import { address, byId, element, errorBox, quietButton, quietLink } from "./dom.js";
import { keepDraft } from "./drafts.js";
import { inspect } from "./inspect.js";
import { ItemBlock } from "./items.js";
import { parseExactly } from "./json.js";
import { counted, dayAndClock, number, tokenCount } from "./numbers.js";
import { Pane } from "./pane.js";
import { fact, legend, stripHeading, verdict } from "./tokens/panel.js";
import { promptTokens } from "./tokens/prompt.js";
import { TokenStrip } from "./tokens/strip.js";

// The fields of a response that repeat its request, and that shape the prompt or the reply.
const SETTINGS = [
  "instructions",
  "tools",
  "tool_choice",
  "parallel_tool_calls",
  "text",
  "reasoning",
  "truncation",
  "temperature",
  "top_p",
  "max_output_tokens",
];

const form = byId("stored-form");
const idField = form.elements.responseId;
const result = new Pane(byId("stored-result"));

export function openStored(responseId) {
  if (!responseId) {
    idField.focus({ preventScroll: true });
    return;
  }
  idField.value = responseId;
  result.show(async () => {
    const path = `v1/responses/${encodeURIComponent(responseId)}`;
    const response = await get(path, parseExactly);
    const [input, prompt] = await Promise.all([
      getAllPages(`${path}/input_items?order=asc&limit=100`, parseExactly),
      promptParts(path, response),
    ]);
    const tokens = element("div", { className: "turn-tokens" }, ...prompt);
    return [element("article", { className: "turn" }, itemsPanel(response, input.data), tokens)];
  });
}

function requestOf(response, input) {
  const given = SETTINGS.filter((name) => response[name] !== null);
  return { model: "default", ...Object.fromEntries(given.map((name) => [name, response[name]])), input };
}

function itemsPanel(response, input) {
  const request = requestOf(response, input);
  const instructions = response.instructions ? [{ role: "system", content: response.instructions }] : [];
  const outcome = [response.status, response.incomplete_details?.reason].filter(Boolean).join(": ");
  const history = { className: "history", role: "group", ariaLabel: "Input items", tabIndex: 0 };
  return element(
    "div",
    { className: "turn-items" },
    stripHeading("Input", fact(counted(input.length, "item")), fact(dayAndClock(response.created_at))),
    element("div", history, blocksOf([...instructions, ...input])),
    stripHeading("Output", fact(outcome), response.usage && fact(tokenCount(response.usage.output_tokens))),
    blocksOf(response.output),
    response.error && errorBox(new ServerError(response.error)),
    element(
      "div",
      { className: "actions" },
      ...copyButtons(request),
      quietButton("Inspect", () => inspect(request)),
      response.previous_response_id && quietLink("Previous response", "stored", response.previous_response_id),
    ),
  );
}

function blocksOf(items) {
  const blocks = element("div", { className: "items" });
  for (const item of items) {
    blocks.append(new ItemBlock(item).element);
  }
  return blocks;
}

/** Prompts are not stored, so the server renders it again. */
async function promptParts(path, { usage }) {
  let tokens;
  try {
    tokens = promptTokens(await get(`${path}/prompt?pieces=true`));
  } catch (error) {
    if (isPassing(error)) {
      throw error;
    }
    return [stripHeading("Prompt"), errorBox(error)];
  }
  const hasSameLength = usage?.input_tokens === tokens.length;
  const cached = hasSameLength ? usage.input_tokens_details.cached_tokens : 0;
  return [
    usage?.input_tokens > 0 && !hasSameLength && otherLengthWarning(usage.input_tokens),
    stripHeading("Prompt", fact(tokenCount(tokens.length)), hasSameLength && fact(`${number(cached)} cached`)),
    new TokenStrip("Prompt tokens", tokens, { focus: tokens.length, shadedCount: cached }).element,
    legend("cached"),
    element("p", { className: "hint" }, "Rendered again now, from this response's own items and settings."),
  ];
}

function otherLengthWarning(readCount) {
  return verdict(
    "warning",
    `The model read ${tokenCount(readCount)}, which is not this prompt's length.`,
    "Either the response ran tools or compacted, and this is one of its prompts, " +
      "or the request had a setting that is not stored. A recorded session has the exact tokens.",
  );
}

form.onsubmit = (event) => {
  event.preventDefault();
  const responseId = idField.value.trim();
  history.pushState(null, "", address("stored", responseId));
  openStored(responseId);
};
idField.value = keepDraft("responseId", () => idField.value) ?? "";
