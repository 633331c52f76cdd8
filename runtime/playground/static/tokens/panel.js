// The parts around a strip of tokens: its heading, and the key to its colours.

import { element } from "../dom.js";

export function stripHeading(title, ...facts) {
  return element("div", { className: "strip-heading" }, element("h3", {}, title), ...facts);
}

export function fact(text = "") {
  return element("span", { className: "fact" }, text);
}

/** `shadeMeans` is left out where nothing is shaded. */
export function legend(shadeMeans) {
  const entry = (kind, label) => element("span", { className: `key ${kind}` }, label);
  return element(
    "p",
    { className: "legend" },
    shadeMeans && entry("shaded", shadeMeans),
    entry("control", "control"),
    entry("reasoning", "reasoning"),
    entry("text", "text"),
    entry("call", "call"),
  );
}

/** A finding, above the tokens that it is about. `kind` is "good" or "warning". */
export function verdict(kind, headline, ...details) {
  const properties = { className: `verdict ${kind}`, role: "status" };
  return element("p", properties, element("strong", {}, headline), " ", ...details);
}
