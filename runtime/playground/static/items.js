// Shows one item of a Responses input or output as a block: reasoning, a message, a call or a result.

import { element } from "./dom.js";
import { compactJson, indentedJson } from "./json.js";

const ROLE_TITLES = { user: "User", assistant: "Assistant", system: "System", developer: "Developer" };

export class ItemBlock {
  #body = element("div", { className: "item-body" });

  constructor(item) {
    this.element = element("div");
    this.show(item);
  }

  /** The item's text so far, with all deltas. */
  get text() {
    return this.#body.textContent;
  }

  show(item) {
    const { kind, title, name, body, result } = describe(item);
    const isUnusual = ["incomplete", "failed"].includes(item.status);
    this.item = item;
    this.#body.textContent = body ?? "";
    this.element.className = `item ${kind}`;
    this.element.ariaBusy = String(item.status === "in_progress");
    this.element.replaceChildren(
      element(
        "div",
        { className: "item-head" },
        element("span", { className: "item-title" }, title),
        name && element("code", {}, name),
        isUnusual && element("span", { className: "badge" }, item.status),
      ),
      this.#body,
    );
    if (result) {
      this.element.append(element("div", { className: "item-result", tabIndex: 0 }, result));
    }
  }

  append(delta) {
    this.#body.append(delta);
  }
}

function describe(item) {
  switch (item.type ?? "message") {
    case "message":
      return { kind: item.role === "assistant" ? "text" : "user", title: titleOf(item), body: textOf(item.content) };
    case "reasoning":
      return { kind: "reasoning", title: "Reasoning", body: textOf(item.content) || textOf(item.summary) };
    case "function_call":
    case "custom_tool_call":
      return call("Call", nameOf(item), item.arguments ?? item.input);
    case "function_call_output":
    case "custom_tool_call_output":
      return { kind: "result", title: "Result", body: textOf(item.output) };
    case "code_interpreter_call":
      return call("Python", "", item.code || item.arguments, item.outputs?.map((output) => output.logs).join(""));
    case "web_search_call":
      return call("Web", item.action?.type, item.arguments, item.results?.map((found) => found.snippet).join("\n"));
    case "mcp_list_tools":
      return call("MCP tools", item.server_label, item.tools?.map((tool) => tool.name).join(", "), textOf(item.error));
    case "mcp_call":
      return call("MCP call", nameOf(item), item.arguments, textOf(item.error ?? item.output));
    case "mcp_approval_request":
      return call("Approval needed", nameOf(item), item.arguments);
    case "mcp_approval_response":
      return { kind: "result", title: "Approval", body: item.approve ? "Approved" : "Denied" };
    case "compaction":
      return { kind: "reasoning", title: "Compaction", body: "A sealed summary of the history before it." };
    default:
      return describeOther(item);
  }
}

function describeOther({ type, id, call_id, status, ...fields }) {
  const body = indentedJson(fields);
  return type.endsWith("_output") ? { kind: "result", title: "Result", body } : call("Call", type, body);
}

function call(title, name, body, result) {
  return { kind: "call", title, name, body, result };
}

function titleOf(message) {
  return ROLE_TITLES[message.role] ?? message.role;
}

function nameOf(item) {
  const namespace = item.namespace ?? item.server_label;
  return namespace ? `${namespace}.${item.name}` : item.name;
}

/** Content is a string or a list of parts. A part with no text, such as an image, is named by its type. */
function textOf(content) {
  if (Array.isArray(content)) {
    return content.map((part) => part.text ?? part.refusal ?? `[${part.type}]`).join("\n");
  }
  if (content && typeof content === "object") {
    return compactJson(content);
  }
  return content ?? "";
}
