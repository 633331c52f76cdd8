// Starts the page, and shows the view that the address names, such as #chat, #stored/ID or #sessions/ID/STEP.

import { showExamples } from "./chat/chat.js";
import { offerHostedTools } from "./chat/settings.js";
import { model, server, watchServer } from "./connection.js";
import { byId } from "./dom.js";
import { openSessions } from "./sessions/view.js";
import { openStored } from "./stored.js";

// For each view, what opens it. That is given the rest of the address.
const VIEWS = {
  chat: () => byId("message").focus({ preventScroll: true }),
  sessions: openSessions,
  inspect: () => byId("inspect-form").elements.first.focus({ preventScroll: true }),
  stored: openStored,
};

function showView() {
  const [asked, ...ids] = location.hash.slice(1).split("/").map(decoded);
  const shown = Object.hasOwn(VIEWS, asked) ? asked : "chat";
  for (const view of Object.keys(VIEWS)) {
    byId(view).hidden = view !== shown;
    document.querySelector(`nav a[href="#${view}"]`).ariaCurrent = view === shown ? "page" : null;
  }
  VIEWS[shown](...ids);
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** The first click of two may change the layout, and the second must not press whatever has moved under the pointer. */
function ignoreStrayClicks() {
  let firstControl;
  const onClick = (event) => {
    const control = event.target.closest("button, a");
    if (event.detail <= 1) {
      firstControl = control;
    } else if (control && (control !== firstControl || control.type === "submit")) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener("click", onClick, { capture: true });
}

server.addEventListener("back", () => {
  if (model) {
    offerHostedTools(model.hosted_tools);
    showExamples(model.hosted_tools);
  }
});
addEventListener("hashchange", showView);
ignoreStrayClicks();
showView();
watchServer();
