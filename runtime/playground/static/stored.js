// The Stored view: a response's input and output, beside its prompt.

import { get, render, ServerError } from "./api.js";
import { copyButtons } from "./copy.js";
import { byId, element, errorBox, quietButton } from "./dom.js";
import { inspect } from "./inspect.js";
import { ItemBlock } from "./items.js";
import { number, tokenCount } from "./numbers.js";
import { fact, legend, stripHeading } from "./tokens/panel.js";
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
const result = byId("stored-result");
let latestRun = 0;

/** `encodedId` is as it stands in an address. */
export async function openStored(encodedId) {
  const run = ++latestRun;
  result.ariaBusy = "true";
  let show;
  try {
    const id = decodeURIComponent(encodedId);
    form.elements.responseId.value = id;
    const path = `v1/responses/${encodeURIComponent(id)}`;
    const response = await get(path);
    const input = await readInput(path);
    const prompt = await promptPanel(response, input);
    show = () => {
      result.replaceChildren(element("article", { className: "turn" }, itemsPanel(response, input), prompt.element));
      prompt.onShown?.();
    };
  } catch (error) {
    show = () => result.replaceChildren(errorBox(error));
  }
  if (run === latestRun) {
    result.ariaBusy = "false";
    show();
  }
}

async function readInput(path) {
  const items = [];
  const query = new URLSearchParams({ order: "asc", limit: 100 });
  while (true) {
    const page = await get(`${path}/input_items?${query}`);
    items.push(...page.data);
    if (!page.has_more) {
      return items;
    }
    query.set("after", page.last_id);
  }
}

function requestOf(response, input) {
  const given = SETTINGS.filter((name) => response[name] !== null);
  return { model: "default", ...Object.fromEntries(given.map((name) => [name, response[name]])), input };
}

function itemsPanel(response, input) {
  const request = requestOf(response, input);
  const instructions = response.instructions ? [{ role: "system", content: response.instructions }] : [];
  const blocks = (items) => element("div", { className: "items" }, ...items.map((item) => new ItemBlock(item).element));
  const created = new Date(response.created_at * 1000).toLocaleString();
  const outcome = [response.status, response.incomplete_details?.reason].filter(Boolean).join(": ");
  return element(
    "div",
    { className: "turn-items" },
    stripHeading("Input", fact(created)),
    blocks([...instructions, ...input]),
    stripHeading("Output", fact(outcome), response.usage && fact(tokenCount(response.usage.output_tokens))),
    blocks(response.output),
    response.error && errorBox(new ServerError(response.error)),
    element(
      "div",
      { className: "actions" },
      ...copyButtons(request),
      quietButton("Inspect", () => inspect(request)),
      response.previous_response_id &&
        element("a", { className: "quiet", href: `#stored/${response.previous_response_id}` }, "Previous response"),
    ),
  );
}

/** Prompts are not stored, so it is rendered again. References bring back the exact ids of the model's calls. */
async function promptPanel(response, input) {
  const panel = element("div", { className: "turn-tokens" });
  const references = input.map((item) => ({ type: "item_reference", id: item.id }));
  let tokens;
  try {
    tokens = promptTokens(await render(JSON.stringify(requestOf(response, references))));
  } catch (error) {
    panel.append(stripHeading("Prompt"), errorBox(error));
    return { element: panel };
  }
  const strip = new TokenStrip("Prompt tokens", tokens, tokens.length);
  const heading = stripHeading("Prompt", fact(tokenCount(tokens.length)));
  let caveat = "Rendered again now, from the stored input and settings.";
  const { usage } = response;
  if (usage?.input_tokens === tokens.length) {
    strip.shade(usage.input_tokens_details.cached_tokens);
    heading.append(fact(`${number(usage.input_tokens_details.cached_tokens)} cached`));
  } else if (usage?.input_tokens) {
    caveat += ` The response read ${tokenCount(usage.input_tokens)}, so it had several prompts or another one.`;
  }
  panel.append(heading, strip.element, legend("cached"), element("p", { className: "hint" }, caveat));
  return { element: panel, onShown: () => strip.centre(tokens.length) };
}

form.onsubmit = (event) => {
  event.preventDefault();
  const encodedId = encodeURIComponent(form.elements.responseId.value.trim());
  history.pushState(null, "", `#stored/${encodedId}`);
  openStored(encodedId);
};
