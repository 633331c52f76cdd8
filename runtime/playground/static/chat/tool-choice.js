// The Tool choice field. Its options follow the Tools field, and a chosen tool stays chosen while it is edited.

import { byId } from "../dom.js";

const MODES = ["auto", "required", "none"];

const select = byId("settings").elements.toolChoice;

/** A mode, or the JSON that names one tool. It outlasts that tool's absence, as between a cut and a paste. */
let wanted = "auto";
/** The JSON that names each tool. */
let references = [];

export function wantedChoice() {
  return wanted;
}

export function setWantedChoice(choice) {
  wanted = choice;
  references = [];
}

/** As a request has it. */
export function toolChoice() {
  return MODES.includes(select.value) ? select.value : JSON.parse(select.value);
}

/** `tools` is null while they are not valid JSON. */
export function listToolChoices(tools) {
  if (tools) {
    const choosable = tools.filter((tool) => ["function", "custom"].includes(tool?.type ?? "function"));
    const newReferences = choosable.map((tool) => JSON.stringify({ type: tool?.type ?? "function", name: tool?.name }));
    wanted = afterRenaming(wanted, references, newReferences);
    references = newReferences;
  }
  const named = references.filter((reference) => JSON.parse(reference).name);
  const toolOptions = named.map((reference) => new Option(JSON.parse(reference).name, reference));
  select.replaceChildren(...MODES.map((mode) => new Option(mode)), ...toolOptions);
  select.value = [...MODES, ...named].includes(wanted) ? wanted : "auto";
}

/** A tool has been renamed if it is the only one that differs. */
function afterRenaming(choice, before, after) {
  const changed = [...before.keys()].filter((index) => before[index] !== after[index]);
  const isRenamed = before.length === after.length && changed.length === 1 && before[changed[0]] === choice;
  return isRenamed ? after[changed[0]] : choice;
}

select.addEventListener("input", () => {
  wanted = select.value;
});
