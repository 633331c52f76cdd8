// The list of recorded sessions, the latest first.

import { get } from "../api.js";
import { address, byId, element, errorBox } from "../dom.js";
import { counted, dayAndClock, duration } from "../numbers.js";
import { Pane } from "../pane.js";
import { verdict } from "../tokens/panel.js";

const form = byId("sessions-form");
const pane = new Pane(byId("session-list"));

export function showSessionList() {
  const name = form.elements.session.value.trim();
  const query = new URLSearchParams(name ? { session: name } : {});
  pane.show(async () => {
    const page = await get(`v1/sessions?${query}`);
    const list = element("ol", { className: "session-rows" }, ...page.data.map(row));
    return [
      !page.recording && recordingOffNotice(),
      page.data.length > 0 ? list : emptyNotice(name, page.recording),
      page.has_more && moreButton(list, query, page.data.at(-1).id),
    ];
  });
}

function recordingOffNotice() {
  return verdict(
    "warning",
    "Recording is off.",
    "Start the server with ",
    element("code", {}, "--record-sessions"),
    " to see each new step here. It is off by default because it keeps every prompt and answer in the store.",
  );
}

function emptyNotice(name, isRecording) {
  if (name) {
    return element("p", { className: "lead" }, "No session that this key can see has exactly that name.");
  }
  const text = "Nothing has been recorded under this key yet. A step appears about a second after it ends.";
  return isRecording && element("p", { className: "lead" }, text);
}

function moreButton(list, query, lastId) {
  const button = element("button", { type: "button" }, "Show earlier sessions");
  const problem = element("div");
  query.set("after", lastId);
  button.onclick = async () => {
    button.disabled = true;
    problem.replaceChildren();
    try {
      const page = await get(`v1/sessions?${query}`);
      list.append(...page.data.map(row));
      query.set("after", page.data.at(-1)?.id);
      button.hidden = !page.has_more;
    } catch (error) {
      problem.append(errorBox(error));
    }
    button.disabled = false;
  };
  return element("div", { className: "more" }, button, problem);
}

function row(session) {
  const cell = (className, text) => element("span", { className }, text);
  const link = element(
    "a",
    { href: address("sessions", session.id) },
    element("code", { className: "name" }, session.session),
    cell("fact owner", [session.tenant, session.model].filter(Boolean).join(" · ")),
    cell("fact when", dayAndClock(session.ended_at)),
    cell("fact length", duration((session.ended_at - session.started_at) * 1000)),
    cell("fact steps", counted(session.steps, "step")),
    cell("misses", session.misses > 0 && cell("tag miss", counted(session.misses, "miss", "misses"))),
  );
  return element("li", {}, link);
}

form.onsubmit = (event) => {
  event.preventDefault();
  showSessionList();
};
byId("refresh-sessions").onclick = showSessionList;
