// The settings form: what it holds, and how an example borrows it for one chat.

import { byId } from "../dom.js";
import { keepDraft } from "../drafts.js";
import { hostedTools, isCallForced, ownTools } from "./request-fields.js";
import { listToolChoices, setWantedChoice, wantedChoice } from "./tool-choice.js";

const BLANK = {
  instructions: "",
  effort: "",
  toolChoice: "auto",
  temperature: "",
  maxTokens: "",
  tools: "",
  python: false,
  search: false,
  mcpUrl: "",
  schema: "",
};

const panel = byId("settings-panel");
const form = byId("settings");
const fields = form.elements;
// styles/layout.css has the same condition.
const roomBesideChat = matchMedia("(width > 60rem), (width > 40rem) and (height < 32rem)");

/** While an example has the form: `{ own, lent }`, the values before and after it filled that. */
let loan = null;

/** Instructions and effort stay as they are. */
export function useExampleSettings(settings) {
  const own = ownValues();
  setValues({ ...BLANK, instructions: own.instructions, effort: own.effort, ...settings });
  loan = { own, lent: values() };
  showSummary();
}

export function restoreOwnSettings() {
  if (loan) {
    setValues(ownValues());
    endLoan();
  }
}

export function offerHostedTools(types) {
  for (const label of form.querySelectorAll("[data-hosted]")) {
    label.hidden = !types.includes(label.dataset.hosted);
  }
  byId("hosted-tools").hidden = false;
  byId("no-hosted-tools").hidden = types.length > 0;
  showSummary();
}

/** On a small screen they would take the answer's room. */
export function closeSettingsIfStacked() {
  panel.open = roomBesideChat.matches;
}

function endLoan() {
  loan = null;
  showSummary();
}

/** A change made during an example stays, unless it would replace something that the example had set aside. */
function ownValues() {
  const own = values();
  for (const name of loan ? Object.keys(own) : []) {
    const isSetAside = loan.own[name] !== loan.lent[name] && loan.own[name] !== BLANK[name];
    if (isSetAside || own[name] === loan.lent[name]) {
      own[name] = loan.own[name];
    }
  }
  return own;
}

function values() {
  const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);
  const shown = Object.fromEntries(Object.keys(BLANK).map((name) => [name, valueOf(fields[name])]));
  return { ...shown, toolChoice: wantedChoice() };
}

function setValues(newValues) {
  for (const name of Object.keys(BLANK)) {
    fields[name][fields[name].type === "checkbox" ? "checked" : "value"] = newValues[name];
  }
  setWantedChoice(newValues.toolChoice);
  onChange();
}

function onChange() {
  let tools = null;
  try {
    tools = ownTools();
  } catch {
    // They are being typed. A request will report it if they stay that way.
  }
  listToolChoices(tools);
  byId("tool-choice-hint").hidden = !isCallForced();
  showSummary();
}

/** The form may be closed or scrolled, so the composer names what shapes the answer. */
function showSummary() {
  const inUse = [
    fields.instructions.value && "instructions",
    (fields.tools.value.trim() || hostedTools().length > 0) && "tools",
    isCallForced() && "a forced call",
    fields.schema.value.trim() && "a schema",
    fields.maxTokens.value && "a token limit",
  ].filter(Boolean);
  byId("settings-in-use").textContent = inUse.length > 0 ? `With ${new Intl.ListFormat("en").format(inUse)}` : "";
  byId("example-notice").hidden = !loan;
}

form.oninput = onChange;
form.onsubmit = (event) => event.preventDefault();
byId("keep-example").onclick = endLoan;
roomBesideChat.onchange = closeSettingsIfStacked;
closeSettingsIfStacked();
setValues({ ...BLANK, ...keepDraft("settings", ownValues) });
