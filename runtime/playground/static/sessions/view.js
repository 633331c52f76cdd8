// The Sessions view: the list at #sessions, one session at #sessions/ID, and one of its steps at #sessions/ID/STEP.

import { getAllPages } from "../api.js";
import { byId, element, quietLink } from "../dom.js";
import { keyChanges } from "../key.js";
import { Pane } from "../pane.js";
import { showSessionList } from "./list.js";
import { sessionPath, SessionPage } from "./session.js";

const pane = new Pane(element("div"));

/** The ids that the address names. */
let asked = {};
/** The page of the session that was loaded last. */
let page = null;

export function openSessions(sessionId, stepId) {
  const isAnotherSession = sessionId !== asked.sessionId;
  asked = { sessionId, stepId };
  byId("all-sessions").hidden = Boolean(sessionId);
  byId("one-session").hidden = !sessionId;
  if (!sessionId) {
    showSessionList();
  } else if (isAnotherSession || !page) {
    pane.element.replaceChildren();
    loadSession();
  } else {
    page.openStep(stepId);
  }
}

function loadSession() {
  const { sessionId } = asked;
  page = null;
  pane.show(async () => {
    const session = await getAllPages(`${sessionPath(sessionId)}?limit=1000`);
    if (sessionId !== asked.sessionId) {
      return [];
    }
    page = new SessionPage(session, loadSession);
    page.openStep(asked.stepId);
    return [page.element];
  });
}

byId("one-session").append(quietLink("← All sessions", "sessions"), pane.element);
// Another key sees other sessions.
keyChanges.addEventListener("change", () => {
  const { sessionId, stepId } = asked;
  page = null;
  if (!byId("sessions").hidden) {
    openSessions(sessionId, stepId);
  }
});
