// One request and its streamed response: the items on one side, and their tokens on the other.

import { ConnectionError, isPassing, post, ServerError } from "../api.js";
import { element, errorBox } from "../dom.js";
import { ItemBlock } from "../items.js";
import { compactJson, parseExactly } from "../json.js";
import { readEvents } from "../sse.js";
import { legend } from "../tokens/panel.js";
import { needsAnswer } from "./answers.js";
import { Generation } from "./generation.js";

export class Turn {
  /** "running", and then "completed", "incomplete", "stopped" or "failed". */
  state = "running";
  responseId = null;
  footer = element("div", { className: "turn-footer" });

  /** The box for an error that ends when the server is back. */
  #passingError = null;
  #blocks = [];
  #generations = [];
  #aborter = new AbortController();
  #items = element("div", { className: "items" });
  #tokens = element("div", { className: "turn-tokens" });

  /** `input` is the items that this turn adds, and `request` is its whole body. */
  constructor(input, request) {
    this.input = input;
    this.request = request;
    this.#items.append(...input.map((item) => new ItemBlock(item).element));
    const conversation = element("div", { className: "turn-items" }, this.#items, this.footer);
    this.element = element("article", { className: "turn", ariaBusy: "true" }, conversation, this.#tokens);
  }

  /** Whether the tokens stand below the items, and not beside them. */
  get isStacked() {
    return this.#tokens.offsetLeft === this.element.offsetLeft;
  }

  get answersCalls() {
    return this.input[0].role !== "user";
  }

  /** What later requests repeat of this turn. The input of one that failed may be the cause, so it is left out. */
  get history() {
    return this.state === "failed" ? [] : [...this.input, ...this.#output];
  }

  get callsToAnswer() {
    return this.state === "failed" ? [] : this.#output.filter(needsAnswer);
  }

  /** Resolves when the turn has ended, in whatever way. */
  async run(onProgress) {
    try {
      const body = compactJson({ ...this.request, stream: true, include: ["trace"] });
      const reply = await post("v1/responses", body, { signal: this.#aborter.signal });
      await this.#follow(reply, onProgress);
    } catch (error) {
      this.#breakOff(error);
    }
    this.element.ariaBusy = "false";
  }

  /** The server cancels a response whose client has left. */
  stop() {
    this.#aborter.abort();
  }

  onServerBack() {
    const text = "This request failed while the server was away or wanted a key. That is over.";
    this.#passingError?.replaceWith(element("p", { className: "hint" }, text));
    this.#passingError = null;
  }

  /** Text that was cut off is kept. A call that was cut off can't be answered, so it is not. */
  get #output() {
    const items = this.#blocks.map((block) => block.item);
    return items.filter((item) => item.status !== "incomplete" || item.type === "message");
  }

  async #follow(reply, onProgress) {
    for await (const data of readEvents(reply)) {
      const event = JSON.parse(data);
      // A finished item goes back to the server in the next request.
      this.#handle(event.type === "response.output_item.done" ? parseExactly(data) : event);
      onProgress();
    }
    if (this.state === "running") {
      throw new ConnectionError("The stream ended before the response did.");
    }
  }

  #handle(event) {
    const generation = this.#generations.at(-1);
    switch (event.type) {
      case "response.created":
        this.responseId = event.response.id;
        break;
      case "response.output_item.added":
        this.#blocks[event.output_index] = new ItemBlock(event.item);
        this.#items.append(this.#blocks[event.output_index].element);
        if (event.item.type !== "message") {
          generation?.reassignHeldBack(event.item.type === "reasoning" ? "reasoning" : "call");
        }
        break;
      case "response.output_text.delta":
        this.#blocks[event.output_index].append(event.delta);
        generation.confirmText(event.delta);
        break;
      case "response.output_item.done":
        this.#blocks[event.output_index].show(event.item);
        break;
      case "response.trace.prompt":
        this.#addGeneration(event);
        break;
      case "response.trace.prefill":
        generation.setCached(event.cached_tokens);
        break;
      case "response.trace.token":
        generation.addToken(event);
        break;
      case "response.trace.repair":
        generation.addRepair(event.kind);
        break;
      case "response.completed":
      case "response.incomplete":
        this.#end(event.response);
        break;
      case "response.failed":
        throw new ServerError(event.response.error);
      case "error":
        throw new ServerError(event.error);
      default:
        if (event.type.endsWith(".delta")) {
          this.#blocks[event.output_index].append(event.delta);
        }
    }
  }

  #addGeneration(prompt) {
    const generation = new Generation(prompt, this.#generations.length + 1);
    if (this.#generations.length === 0) {
      this.#tokens.append(legend("cached"));
    }
    this.#generations.push(generation);
    this.#tokens.lastChild.before(generation.element);
  }

  #end(response) {
    this.state = response.status === "completed" ? "completed" : "incomplete";
    if (this.state === "incomplete") {
      this.#note(`The response is incomplete: ${response.incomplete_details?.reason ?? response.status}.`);
    } else if (response.output.length === 0) {
      this.#note("The model ended its turn without writing anything.");
    }
  }

  #breakOff(error) {
    for (const block of this.#blocks) {
      if (block.item.status === "in_progress") {
        block.show(cutOff(block.item, block.text));
      }
    }
    if (this.#aborter.signal.aborted) {
      this.state = "stopped";
      this.#note("Stopped.");
      return;
    }
    this.state = "failed";
    const isCutConnection = error instanceof TypeError; // What fetch throws, with words that differ by browser.
    const shown = isCutConnection ? new ConnectionError(`The stream broke off: ${error.message}`) : error;
    const box = errorBox(shown);
    this.#passingError = isPassing(shown) || shown.code === "shutting_down" ? box : null;
    this.#items.append(box);
    this.#note(`Later turns leave ${this.answersCalls ? "these answers" : "this message"} out.`);
  }

  #note(text) {
    this.#items.append(element("p", { className: "hint" }, text));
  }
}

/** The item as it would have ended, with the text that had come. */
function cutOff(item, text) {
  const ended = { ...item, status: "incomplete" };
  if (item.type === "message") {
    return { ...ended, content: [{ type: "output_text", text, annotations: [] }] };
  }
  if (item.type === "reasoning") {
    return { ...ended, content: [{ type: "reasoning_text", text }] };
  }
  return { ...ended, arguments: text };
}
