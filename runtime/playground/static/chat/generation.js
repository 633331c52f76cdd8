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
  #outputTokens = [];
  /** The positions of text tokens that no delta has shown yet. The parser holds back what may start a tag. */
  #heldBack = [];
  #output = new TokenStrip("Output tokens", this.#outputTokens);
  #follower = new Follower(this.#output.box);
  #repairKinds = new Set();
  #repairs = element("ul", { className: "repairs" });
  #cachedFact = fact();
  #countFact = fact();
  #firstTokenFact = fact();
  #speedFact = fact();

  constructor(prompt, ordinal) {
    const tokens = promptTokens(prompt);
    const suffix = ordinal > 1 ? ` ${ordinal}` : "";
    this.#prompt = new TokenStrip("Prompt tokens", tokens, { focus: tokens.length });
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

  setCached(count) {
    this.#prompt.shade(count);
    this.#cachedFact.textContent = `${number(count)} cached`;
  }

  addToken(token) {
    if (token.channel === "text" && !token.control) {
      this.#heldBack.push(this.#output.length);
    }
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

  /** The tokens up to the end of this delta of the answer were text. */
  confirmText(delta) {
    const pieces = this.#heldBack.map((position) => this.#outputTokens[position].piece);
    const start = pieces.join("").indexOf(delta);
    let unshown = start === -1 ? Infinity : start + delta.length;
    let count = 0;
    while (count < pieces.length && unshown > 0) {
      unshown -= pieces[count++].length;
    }
    this.#heldBack.splice(0, count);
  }

  /** What was held back has turned out to open a call or the reasoning, as a spelled <tool_call> does. */
  reassignHeldBack(channel) {
    for (const position of this.#heldBack.splice(0)) {
      this.#output.setChannel(position, channel);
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
