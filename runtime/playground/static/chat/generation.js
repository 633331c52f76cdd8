// One generation's tokens, from its `response.trace.*` events. A turn that runs hosted tools has several.

import { element } from "../dom.js";
import { duration, number, tokenCount } from "../numbers.js";
import { fact, stripHeading } from "../tokens/panel.js";
import { promptTokens } from "../tokens/prompt.js";
import { repairNote } from "../tokens/repairs.js";
import { TokenStrip } from "../tokens/strip.js";
import { Follower } from "./follower.js";

export class Generation {
  #prompt;
  #promptLength;
  #outputTokens = [];
  #output = new TokenStrip("Output tokens", this.#outputTokens);
  #follower = new Follower(this.#output.element);
  #repairKinds = new Set();
  #repairs = element("ul", { className: "repairs" });
  #cachedFact = fact();
  #countFact = fact();
  #firstTokenFact = fact();
  #speedFact = fact();

  constructor(prompt, ordinal) {
    const tokens = promptTokens(prompt);
    const suffix = ordinal > 1 ? ` ${ordinal}` : "";
    this.#promptLength = tokens.length;
    this.#prompt = new TokenStrip("Prompt tokens", tokens, tokens.length);
    this.element = element(
      "div",
      { className: "generation" },
      stripHeading(`Prompt${suffix}`, fact(tokenCount(tokens.length)), this.#cachedFact),
      this.#prompt.element,
      stripHeading(`Output${suffix}`, this.#countFact, this.#firstTokenFact, this.#speedFact),
      this.#output.element,
      this.#repairs,
    );
  }

  showEndOfPrompt() {
    this.#prompt.centre(this.#promptLength);
  }

  setCached(count) {
    this.#prompt.shade(count);
    this.#cachedFact.textContent = `${number(count)} cached`;
  }

  addToken(token) {
    this.#output.append(token);
    this.#follower.follow();
    const count = this.#outputTokens.length;
    const first = this.#outputTokens[0];
    const milliseconds = token.elapsed_ms - first.elapsed_ms;
    this.#countFact.textContent = tokenCount(count);
    this.#firstTokenFact.textContent = `first token ${duration(first.elapsed_ms)}`;
    if (milliseconds > 0) {
      this.#speedFact.textContent = `${number(((count - 1) * 1000) / milliseconds)} tokens/s`;
    }
  }

  addRepair(kind) {
    this.#output.annotate(kind);
    if (!this.#repairKinds.has(kind)) {
      this.#repairKinds.add(kind);
      this.#repairs.append(repairNote(kind));
    }
  }
}
