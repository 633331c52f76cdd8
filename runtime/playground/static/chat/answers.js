// The form in which the user answers a turn's calls, and the input items that it makes.

import { element, errorBox, onEnter } from "../dom.js";
import { parseExactly } from "../json.js";

// For each type of call that the client runs, the item that carries a typed result.
const RESULTS = {
  function_call: (text) => ({ type: "function_call_output", output: text }),
  custom_tool_call: (text) => ({ type: "custom_tool_call_output", output: text }),
  local_shell_call: (text) => ({ type: "local_shell_call_output", output: text }),
  apply_patch_call: (text) => ({ type: "apply_patch_call_output", status: "completed", output: text }),
  shell_call: (text) => ({
    type: "shell_call_output",
    output: [{ stdout: text, stderr: "", outcome: { type: "exit", exit_code: 0 } }],
  }),
  tool_search_call: (text) => ({ type: "tool_search_output", execution: "client", tools: parseExactly(text) }),
};

export function needsAnswer(item) {
  return item.type in RESULTS || item.type === "mcp_approval_request";
}

/** `suggestions` has a result to start from, by the tool's name. `onAnswers` gets an input item for each call. */
export function answerForm(calls, suggestions, onAnswers) {
  const fields = calls.map((call) => (call.type in RESULTS ? resultField(call, suggestions) : approvalField(call)));
  const problem = element("div");
  const label = calls.length > 1 ? "Send answers" : "Send answer";
  const button = element("button", { className: "primary" }, label);
  const form = element("form", { className: "answers" }, ...fields.map((field) => field.label), problem, button);
  form.onsubmit = (event) => {
    event.preventDefault();
    try {
      onAnswers(fields.map((field) => field.toItem()));
    } catch (error) {
      problem.replaceChildren(errorBox(error));
    }
  };
  sendOnLastEnter(form, fields.map((field) => field.label.control));
  return form;
}

/** Enter goes on to a field that has not been dealt with, and sends only when there is none. */
function sendOnLastEnter(form, controls) {
  const confirmed = new Set();
  const isDealtWith = (control) => confirmed.has(control) || (control.type === "textarea" && control.value !== "");
  for (const control of controls) {
    onEnter(control, () => {
      confirmed.add(control);
      const next = controls.find((other) => !isDealtWith(other));
      if (next) {
        next.focus();
      } else {
        form.requestSubmit();
      }
    });
  }
}

function resultField(call, suggestions) {
  const value = suggestions.get(call.name) ?? "";
  const text = element("textarea", { className: "code", rows: 2, spellcheck: false, value });
  return {
    label: element("label", {}, `Result of ${call.name ?? call.type}`, text),
    toItem: () => ({ ...RESULTS[call.type](text.value), call_id: call.call_id }),
  };
}

function approvalField(call) {
  const choice = element("select", {}, new Option("Approve"), new Option("Deny"));
  return {
    label: element("label", {}, `Run ${call.name}?`, choice),
    toItem: () => ({
      type: "mcp_approval_response",
      approval_request_id: call.id,
      approve: choice.value === "Approve",
    }),
  };
}
