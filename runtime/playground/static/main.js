// Starts the page, and shows the view that the address names: #chat, #inspect, #stored or #stored/ID.

import { showExamples } from "./chat/chat.js";
import { offerHostedTools } from "./chat/settings.js";
import { connect } from "./connection.js";
import { byId } from "./dom.js";
import { openStored } from "./stored.js";

const VIEWS = ["chat", "inspect", "stored"];

function showView() {
  const [asked] = location.hash.slice(1).split("/");
  const shown = VIEWS.includes(asked) ? asked : "chat";
  for (const view of VIEWS) {
    byId(view).hidden = view !== shown;
    document.querySelector(`nav a[href="#${view}"]`).ariaCurrent = view === shown ? "page" : null;
  }
  byId(shown).querySelector("#message, .sheet textarea, .sheet input").focus({ preventScroll: true });
  openNamedResponse();
}

function openNamedResponse() {
  const [view, responseId] = location.hash.slice(1).split("/");
  if (view === "stored" && responseId) {
    openStored(responseId);
  }
}

addEventListener("hashchange", showView);
showView();
connect((model) => {
  offerHostedTools(model.hosted_tools);
  showExamples(model.hosted_tools);
  openNamedResponse(); // It may have been waiting for the key.
});
