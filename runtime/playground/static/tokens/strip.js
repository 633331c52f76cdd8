// A box of tokens. Its text is exactly theirs: the marks for line ends and repairs are drawn by the style sheet.
//
// A prompt can have over 100,000 tokens, and an element for each would freeze the page. So they are cut into stretches,
// and a stretch is plain text until it comes near the view. All of it can be scrolled to, searched and copied.

import { element, quietButton } from "../dom.js";
import { number } from "../numbers.js";

// A stretch ends at the first line end after so many tokens, or else at twice as many.
const STRETCH_TOKENS = 400;
// These formats write no line break between messages, so the box starts a line for each.
const MESSAGE_OPENERS = new Set(["<|start|>", "<|start_header_id|>", "<|START_OF_TURN_TOKEN|>"]);

export class TokenStrip {
  #tokens;
  #shadedCount;
  #change;
  /** `{ start, end, element }`, in order. */
  #stretches = [];
  /** The stretches that are still plain text, by their elements. */
  #undrawn = new Map();
  #spans = new Map();
  #run = element("div", { className: "run" });
  #jumps = element("div", { className: "strip-jumps" });
  #nearView;

  /**
   * It opens at the position `focus`, with its first `shadedCount` tokens shaded.
   * `change` is a `{ start, end }` to highlight. If that is empty, a mark stands where it would begin.
   */
  constructor(label, tokens, { focus = 0, shadedCount = 0, change = null } = {}) {
    this.#tokens = tokens;
    this.#shadedCount = shadedCount;
    this.#change = change;
    this.box = element("div", { className: "strip", role: "group", ariaLabel: label, tabIndex: 0 }, this.#run);
    this.element = element("div", { className: "strip-frame" }, this.box, this.#jumps);
    const onNear = (entries) => entries.forEach((entry) => entry.isIntersecting && this.#draw(entry.target));
    this.#nearView = new IntersectionObserver(onNear, { root: this.box, rootMargin: "100% 0px" });

    for (let position = 0; position < tokens.length; position++) {
      this.#stretchFor(position).end += 1;
    }
    this.#stretches.forEach((stretch) => this.#fillWithText(stretch));
    this.#drawAround(focus);
    this.#addJumps();
    this.#onceShown(() => this.#centre(focus));
  }

  get length() {
    return this.#tokens.length;
  }

  append(token) {
    const position = this.#tokens.push(token) - 1;
    const stretch = this.#stretchFor(position);
    stretch.end += 1;
    stretch.element.append(...this.#nodesOf(position));
    this.#addJumps();
  }

  /** Puts a label after the last token. */
  annotate(label) {
    const note = element("span", { className: "repair-mark" });
    note.dataset.label = label;
    (this.#run.lastChild ?? this.#run).append(note);
  }

  /** Shades the first `count` tokens. */
  shade(count) {
    this.#shadedCount = count;
    for (const [position, span] of this.#spans) {
      span.classList.toggle("shaded", position < count);
    }
  }

  setChannel(position, channel) {
    this.#tokens[position].channel = channel;
    this.#spans.get(position)?.replaceWith(this.#nodesOf(position).at(-1));
  }

  /** The last stretch, or a new one if that should end before this position. */
  #stretchFor(position) {
    const last = this.#stretches.at(-1);
    const length = last ? position - last.start : Infinity;
    if (length < STRETCH_TOKENS || (length < 2 * STRETCH_TOKENS && !this.#startsLine(position))) {
      return last;
    }
    const stretch = { start: position, end: position, element: element("div", { className: "stretch" }) };
    this.#stretches.push(stretch);
    this.#run.append(stretch.element);
    return stretch;
  }

  #startsLine(position) {
    return opensMessage(this.#tokens[position]) || this.#tokens[position - 1].piece.endsWith("\n");
  }

  #fillWithText(stretch) {
    const pieces = this.#tokens.slice(stretch.start, stretch.end).map((token) => token.piece);
    stretch.element.textContent = pieces.join("");
    stretch.element.classList.add("plain");
    this.#undrawn.set(stretch.element, stretch);
    this.#nearView.observe(stretch.element);
  }

  #draw(stretchElement) {
    const stretch = this.#undrawn.get(stretchElement);
    if (!stretch) {
      return;
    }
    this.#undrawn.delete(stretchElement);
    this.#nearView.unobserve(stretchElement);
    const nodes = [];
    for (let position = stretch.start; position < stretch.end; position++) {
      nodes.push(...this.#nodesOf(position, stretch));
    }
    stretchElement.replaceChildren(...nodes);
    stretchElement.classList.remove("plain");
  }

  #drawAround(position) {
    const index = this.#stretches.findLastIndex((stretch) => stretch.start <= position);
    for (const stretch of this.#stretches.slice(Math.max(0, index - 1), index + 2)) {
      this.#draw(stretch.element);
    }
  }

  #nodesOf(position, stretch = this.#stretches.at(-1)) {
    const token = this.#tokens[position];
    const span = tokenSpan(token, position);
    span.classList.toggle("shaded", position < this.#shadedCount);
    if (this.#change) {
      const { start, end } = this.#change;
      span.classList.toggle("highlighted", start <= position && position < end);
      span.classList.toggle("after-gap", start === position && position === end);
    }
    this.#spans.set(position, span);
    return position > stretch.start && opensMessage(token) ? [element("br"), span] : [span];
  }

  /** Scrolls the box, and not the page. */
  #centre(position) {
    this.#drawAround(position);
    const span = this.#spans.get(Math.min(position, this.length - 1));
    if (span) {
      const fromTop = span.getBoundingClientRect().top - this.box.getBoundingClientRect().top;
      this.box.scrollTop += fromTop - this.box.clientHeight / 2;
    }
  }

  /** A box can't be scrolled while it is hidden, or not yet on the page. */
  #onceShown(act) {
    const observer = new ResizeObserver(() => {
      if (this.box.clientHeight > 0) {
        observer.disconnect();
        act();
      }
    });
    observer.observe(this.box);
  }

  #addJumps() {
    if (this.#stretches.length < 2 || this.#jumps.hasChildNodes()) {
      return;
    }
    const toStart = quietButton("Start", () => this.#centre(0));
    const toEnd = quietButton("End", () => this.#centre(this.length));
    const toChange = this.#change && quietButton("Change", () => this.#centre(this.#change.start));
    this.#jumps.append(...[toStart, toChange, toEnd].filter(Boolean));
    // The browser's own Home and End aim at a height that changes as stretches are drawn.
    this.box.onkeydown = (event) => {
      const button = { Home: toStart, End: toEnd }[event.key];
      if (button) {
        event.preventDefault();
        button.click();
      }
    };
  }
}

function opensMessage(token) {
  return token.control && MESSAGE_OPENERS.has(token.piece);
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
