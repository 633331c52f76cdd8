// A box of tokens. Its text is exactly theirs: the marks for line ends and repairs are drawn by the style sheet.

import { element, quietButton } from "../dom.js";
import { number, tokenCount } from "../numbers.js";

// A prompt can have over 100,000 tokens, and so many elements would freeze the page. They are shown in stretches.
const STRETCH = 2000;
// These formats write no line break between messages, so the box starts a line for each.
const MESSAGE_OPENERS = new Set(["<|start|>", "<|start_header_id|>", "<|START_OF_TURN_TOKEN|>"]);

export class TokenStrip {
  #tokens;
  #start;
  #end;
  #shadedCount = 0;
  #spans = new Map();
  #run = element("span", { className: "run" });
  #earlierButton = quietButton("", () => this.#showEarlier());
  #laterButton = quietButton("", () => this.#showLater());

  /** It starts with the stretch around the position `focus`. */
  constructor(label, tokens, focus = 0) {
    this.#tokens = tokens;
    this.#start = Math.max(0, Math.min(focus - STRETCH / 2, tokens.length - STRETCH));
    this.#end = this.#start;
    const properties = { className: "strip", role: "group", ariaLabel: label, tabIndex: 0 };
    this.element = element("div", properties, this.#earlierButton, this.#run, this.#laterButton);
    this.#showLater();
  }

  append(token) {
    this.#tokens.push(token);
    this.#run.append(this.#draw(this.#end, this.#end + 1));
    this.#end += 1;
  }

  /** Puts a label after the last token. */
  annotate(label) {
    const note = element("span", { className: "repair-mark" });
    note.dataset.label = label;
    this.#run.append(note);
  }

  /** Shades the first `count` tokens. */
  shade(count) {
    this.#shadedCount = count;
    for (const [position, span] of this.#spans) {
      span.classList.toggle("shaded", position < count);
    }
  }

  highlight(position) {
    this.#spans.get(position)?.classList.add("highlighted");
  }

  /** Scrolls the box, and not the page. */
  centre(position) {
    const span = this.#spans.get(Math.min(position, this.#tokens.length - 1));
    if (span) {
      this.element.scrollTop = span.offsetTop - this.element.clientHeight / 2;
    }
  }

  #showEarlier() {
    const start = Math.max(0, this.#start - STRETCH);
    const heightBefore = this.element.scrollHeight;
    const scrollBefore = this.element.scrollTop;
    this.#run.prepend(this.#draw(start, this.#start));
    this.#start = start;
    this.#labelButtons();
    this.element.scrollTop = scrollBefore + this.element.scrollHeight - heightBefore;
  }

  #showLater() {
    const end = Math.min(this.#tokens.length, this.#end + STRETCH);
    this.#run.append(this.#draw(this.#end, end));
    this.#end = end;
    this.#labelButtons();
  }

  #labelButtons() {
    const laterCount = this.#tokens.length - this.#end;
    this.#earlierButton.hidden = this.#start === 0;
    this.#earlierButton.textContent = `Show more of the ${tokenCount(this.#start)} before`;
    this.#laterButton.hidden = laterCount === 0;
    this.#laterButton.textContent = `Show more of the ${tokenCount(laterCount)} after`;
  }

  #draw(start, end) {
    const fragment = document.createDocumentFragment();
    for (let position = start; position < end; position++) {
      const token = this.#tokens[position];
      if (position > 0 && token.control && MESSAGE_OPENERS.has(token.piece)) {
        fragment.append(element("br"));
      }
      const span = tokenSpan(token, position);
      span.classList.toggle("shaded", position < this.#shadedCount);
      this.#spans.set(position, span);
      fragment.append(span);
    }
    return fragment;
  }
}

function tokenSpan(token, position) {
  const channel = token.control ? "control" : token.channel;
  const facts = [`position ${number(position)}`, `id ${token.id}`, channel];
  const span = element("span", { className: `token ${channel ?? ""}`, title: facts.filter(Boolean).join(" · ") });
  for (const part of token.piece.split(/(\n)/).filter(Boolean)) {
    span.append(part === "\n" ? element("span", { className: "line-end" }, part) : part);
  }
  return span;
}
