// The fields of a Responses request that the settings form stands for.

import { byId } from "../dom.js";
import { isObject, parseExactly } from "../json.js";
import { toolChoice } from "./tool-choice.js";

// The fields around a schema in an OpenAI or Anthropic request, outermost first. None is a keyword of JSON Schema but
// `format`, which there is a string.
const WRAPPERS = ["response_format", "text", "output_config", "output_format", "format", "json_schema"];

const fields = byId("settings").elements;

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
  if (toolChoice() === "none" || (isCallForced() && !answersCalls)) {
    request.tool_choice = toolChoice();
  }
  if (fields.schema.value.trim()) {
    request.text = { format: answerFormat(parsed(fields.schema, "Answer schema")) };
  }
  if (fields.temperature.value) {
    request.temperature = fields.temperature.valueAsNumber;
  }
  if (fields.maxTokens.value) {
    request.max_output_tokens = fields.maxTokens.valueAsNumber;
  }
  return request;
}

export function isCallForced() {
  return !["auto", "none"].includes(toolChoice());
}

export function ownTools() {
  return fields.tools.value.trim() ? [parsed(fields.tools, "Tools")].flat().map(inResponsesShape) : [];
}

/** People paste the tools of any API. */
function inResponsesShape(tool) {
  if (isObject(tool?.[tool?.type])) {
    return { type: tool.type, ...tool[tool.type] }; // Chat Completions
  }
  if (isObject(tool?.input_schema)) {
    const { name, description, input_schema: parameters, strict } = tool; // Messages
    return { type: "function", name, description, parameters, strict };
  }
  return tool;
}

export function hostedTools() {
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

/** A wrapper that was taken for the schema would be one that allows anything. */
function answerFormat(pasted) {
  let inner = pasted;
  for (const wrapper of WRAPPERS) {
    if (isObject(inner?.[wrapper]) && !inner.properties) {
      inner = inner[wrapper];
    }
  }
  if (isObject(inner?.schema)) {
    const { name = "answer", description, schema } = inner;
    return { type: "json_schema", name, description, schema, strict: true };
  }
  if (inner?.type === "json_object") {
    return inner;
  }
  return { type: "json_schema", name: "answer", schema: inner, strict: true };
}

function parsed(field, label) {
  try {
    return parseExactly(field.value);
  } catch (error) {
    throw new Error(`${label}: this is not JSON. ${error.message}`);
  }
}
