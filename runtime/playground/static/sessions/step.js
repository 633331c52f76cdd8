// One recorded step: what the model saw and said, and for a miss, the tokens that changed.

import { get } from "../api.js";
import { element, quietLink } from "../dom.js";
import { dayAndClock, number, tokenCount } from "../numbers.js";
import { changeInWords, firstChange, sharedLength } from "../tokens/difference.js";
import { fact, legend, stripHeading, verdict } from "../tokens/panel.js";
import { promptTokens, replyTokens } from "../tokens/prompt.js";
import { repairNote } from "../tokens/repairs.js";
import { TokenStrip } from "../tokens/strip.js";
import { stageTotals } from "./time-line.js";

const CAUSES = {
  evicted: "The engine had them, and dropped them to make room.",
  other_rank: "Another rank has them.",
  history_changed: "The history changed.",
};

/** The elements that show `step`, which is one of the session's `steps`. */
export async function stepParts(sessionPath, step, steps) {
  const partedAt = step.miss?.parted_at ?? null;
  const earlierStep = stepToCompareWith(step, steps);
  const load = async ({ id }) => tokensOf(await get(`${sessionPath}/steps/${encodeURIComponent(id)}`));
  const [own, earlier] = await Promise.all([load(step), earlierStep && load(earlierStep)]);
  const comparison = earlier && compare(own.prompt, earlier, earlierStep.number);

  const cached = step.cached_tokens;
  const change = comparison?.changes[1] ?? (partedAt === null ? null : { start: partedAt, end: partedAt });
  const marks = { focus: change?.start ?? own.prompt.length, shadedCount: cached, change };
  return [
    heading(step),
    stageTotals([step]),
    step.miss && missVerdict(step, comparison, own.prompt),
    stripHeading("Prompt", fact(tokenCount(own.prompt.length)), fact(`${number(cached)} cached`)),
    new TokenStrip("Prompt tokens", own.prompt, marks).element,
    ...(comparison ? earlierParts(comparison) : []),
    ...own.replies.flatMap((reply) => replyParts(reply, step)),
    element("ul", { className: "repairs" }, ...Object.keys(step.repairs).map(repairNote)),
    legend("cached"),
  ];
}

/**
 * The server names none if it has restarted, or if an edit hides which step this one follows. The likeliest is then
 * the latest one that had about as many tokens as were missed: a client's side requests are far shorter.
 */
function stepToCompareWith(step, steps) {
  if (step.previous_step === null && step.miss?.cause === "history_changed") {
    const isLongEnough = (other) => other.prompt_tokens + other.output_tokens >= step.miss.tokens / 2;
    return steps.slice(0, step.number - 1).findLast(isLongEnough);
  }
  const hasParted = step.miss && step.miss.parted_at !== null;
  return hasParted ? steps.find((other) => other.id === step.previous_step) : undefined;
}

/** `{ prompt, replies }`. A reply is `{ title, tokens }`, and starts with what a second try added to the prompt. */
function tokensOf({ prompt, outputs }) {
  const tokens = promptTokens(prompt);
  const hasChoices = outputs.some((output) => output.choice > 0);
  const replies = outputs.map((output) => ({
    title: `Output${hasChoices ? ` ${output.choice + 1}` : ""}${output.lead_in ? ", second try" : ""}`,
    tokens: replyTokens(tokens, [output.lead_in, output].filter(Boolean)),
  }));
  return { prompt: tokens, replies };
}

/** Of the earlier step's replies, the one that this prompt goes on from is the one that it shares most with. */
function compare(prompt, earlier, earlierNumber) {
  let tokens = earlier.prompt;
  for (const reply of earlier.replies) {
    const whole = earlier.prompt.concat(reply.tokens);
    if (sharedLength(whole, prompt) >= sharedLength(tokens, prompt)) {
      tokens = whole;
    }
  }
  const changes = firstChange(tokens, prompt);
  return changes && { name: `step ${earlierNumber}`, tokens, changes };
}

function heading(step) {
  const responseId = step.response_id ?? "";
  const response = responseId.startsWith("resp_") ? quietLink(responseId, "stored", responseId) : fact(responseId);
  const facts = [fact(dayAndClock(step.started_at)), fact(step.request_id), response];
  const title = element("h3", {}, `Step ${step.number}`);
  return element("header", {}, title, element("p", { className: "facts" }, ...facts));
}

function missVerdict({ miss, previous_step }, comparison, prompt) {
  const details = [CAUSES[miss.cause] ?? miss.cause, " "];
  if (comparison) {
    const shared = tokenCount(comparison.changes[0].start);
    const doubt = previous_step === null ? ", which it most likely follows," : "";
    details.push(`This prompt parts from ${comparison.name}${doubt} after ${shared}. `);
    details.push(...changeInWords(comparison, { name: "this step", tokens: prompt }, comparison.changes));
  } else if (miss.parted_at !== null) {
    details.push(`This prompt repeats ${tokenCount(miss.parted_at)} of the one before it.`);
  } else if (miss.cause === "history_changed") {
    details.push("No earlier step of this session has the prompt that it follows.");
  }
  return verdict("warning", `About ${tokenCount(miss.tokens)} had to be prefilled again.`, ...details);
}

function earlierParts({ name, tokens, changes: [change] }) {
  const title = `Prompt and output of ${name}`;
  return [stripHeading(title), new TokenStrip(title, tokens, { focus: change.start, change }).element];
}

function replyParts({ title, tokens }, step) {
  const heading = stripHeading(title, fact(tokenCount(tokens.length)), fact(step.outcome));
  return [heading, new TokenStrip(`${title} tokens`, tokens).element];
}
