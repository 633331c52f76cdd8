// The settings form, and the fields of a Responses request that it stands for.

import { byId } from "../dom.js";

const STORAGE_NAME = "descant.settings";
const MODES = ["auto", "required", "none"];

const panel = byId("settings-panel");
const form = byId("settings");
const fields = form.elements;
const wideScreen = matchMedia("(width > 60rem)");

/** Throws an error that names the field, if one is not JSON. */
export function requestFields({ answersCalls }) {
  const request = {};
  const tools = [...ownTools(), ...hostedTools()];
  if (fields.instructions.value) {
    request.instructions = fields.instructions.value;
  }
  if (fields.effort.value) {
    request.reasoning = { effort: fields.effort.value };
  }
  if (tools.length > 0) {
    request.tools = tools;
  }
  // A call that was forced again after each result would never end in an answer.
  if (fields.toolChoice.value === "none" || (isCallForced() && !answersCalls)) {
    request.tool_choice = toolChoice();
  }
  if (fields.schema.value.trim()) {
    const schema = parsed(fields.schema, "Answer schema");
    request.text = { format: { type: "json_schema", name: "answer", schema, strict: true } };
  }
  if (fields.temperature.value) {
    request.temperature = fields.temperature.valueAsNumber;
  }
  if (fields.maxTokens.value) {
    request.max_output_tokens = fields.maxTokens.valueAsNumber;
  }
  return request;
}

/** `values` are by the fields' names. Every other field is emptied. */
export function loadSettings(values) {
  form.reset();
  fields.tools.value = values.tools ?? "";
  listToolChoices();
  for (const [name, value] of Object.entries(values)) {
    const field = fields[name];
    if (field?.type === "checkbox") {
      field.checked = Boolean(value);
    } else if (field) {
      field.value = value;
    }
  }
  onChange();
}

export function offerHostedTools(types) {
  for (const label of form.querySelectorAll("[data-hosted]")) {
    label.hidden = !types.includes(label.dataset.hosted);
  }
  byId("hosted-tools").hidden = false;
  byId("no-hosted-tools").hidden = types.length > 0;
}

function ownTools() {
  return fields.tools.value.trim() ? [parsed(fields.tools, "Tools")].flat() : [];
}

function hostedTools() {
  const isOffered = (field) => !field.closest("label").hidden;
  const tools = [];
  if (isOffered(fields.python) && fields.python.checked) {
    tools.push({ type: "code_interpreter", container: { type: "auto" } });
  }
  if (isOffered(fields.search) && fields.search.checked) {
    tools.push({ type: "web_search" });
  }
  if (isOffered(fields.mcpUrl) && fields.mcpUrl.value.trim()) {
    tools.push({ type: "mcp", server_label: "mcp", server_url: fields.mcpUrl.value.trim() });
  }
  return tools;
}

function parsed(field, label) {
  try {
    return JSON.parse(field.value);
  } catch (error) {
    throw new Error(`${label}: this is not JSON. ${error.message}`);
  }
}

function isCallForced() {
  return !["auto", "none"].includes(fields.toolChoice.value);
}

/** An option's value is a mode, or the JSON that names one tool. */
function toolChoice() {
  const value = fields.toolChoice.value;
  return MODES.includes(value) ? value : JSON.parse(value);
}

function listToolChoices() {
  let tools;
  try {
    tools = ownTools();
  } catch {
    return; // They are being typed. A request will report it if they stay that way.
  }
  const named = tools.filter((tool) => tool?.name && ["function", "custom"].includes(tool.type));
  const options = [
    ...MODES.map((mode) => new Option(mode)),
    ...named.map(({ type, name }) => new Option(name, JSON.stringify({ type, name }))),
  ];
  const chosen = options.find((option) => option.value === fields.toolChoice.value) ?? options[0];
  fields.toolChoice.replaceChildren(...options);
  fields.toolChoice.value = chosen.value;
}

function onChange() {
  listToolChoices();
  byId("tool-choice-hint").hidden = !isCallForced();
  sessionStorage.setItem(STORAGE_NAME, JSON.stringify(Object.fromEntries(new FormData(form))));
}

function openOnWideScreen() {
  panel.open = wideScreen.matches;
}

form.oninput = onChange;
form.onsubmit = (event) => event.preventDefault();
wideScreen.onchange = openOnWideScreen;
openOnWideScreen();
listToolChoices();
loadSettings(JSON.parse(sessionStorage.getItem(STORAGE_NAME) ?? "{}"));
