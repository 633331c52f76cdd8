// The chat: its list of turns, and the controls that add to it.
//
// Each request holds the whole history, so a copied one stands on its own, and a retry just builds it again.

import { server } from "../connection.js";
import { copyButtons } from "../copy.js";
import { byId, element, errorBox, onEnter, quietButton, quietLink } from "../dom.js";
import { keepDraft } from "../drafts.js";
import { inspect } from "../inspect.js";
import { answerForm } from "./answers.js";
import { EXAMPLES } from "./examples.js";
import { Follower } from "./follower.js";
import { requestFields } from "./request-fields.js";
import { closeSettingsIfStacked, restoreOwnSettings, useExampleSettings } from "./settings.js";
import { Turn } from "./turn.js";

const message = byId("message");
const scroller = byId("scroller");
const follower = new Follower(scroller, endOfConversation);

let turns = [];
let suggestedResults = new Map();
/** For each turn that has ended, what it shows only while it is the last: Retry, Edit and the form for results. */
const lastTurnControls = new WeakMap();

export function showExamples(hostedTools) {
  const possible = EXAMPLES.filter((example) => !example.hostedTool || hostedTools.includes(example.hostedTool));
  byId("examples").replaceChildren(...possible.map(exampleButton));
}

function exampleButton(example) {
  const onclick = () => {
    useExampleSettings(example.settings);
    suggestedResults = new Map(Object.entries(example.results ?? {}));
    send([{ role: "user", content: example.message }]);
  };
  return element("button", { onclick }, element("strong", {}, example.title), element("span", {}, example.summary));
}

/** Starts a turn after the turns `earlier`, and drops any others. Returns false if the settings are at fault. */
function send(input, earlier = turns) {
  let fields;
  try {
    fields = requestFields({ answersCalls: input[0].role !== "user" });
  } catch (error) {
    byId("composer-error").replaceChildren(errorBox(error));
    return false;
  }
  const earlierItems = earlier.flatMap((turn) => turn.history);
  const turn = new Turn(input, { model: "default", ...fields, input: [...earlierItems, ...input] });
  setTurns([...earlier, turn]);
  closeSettingsIfStacked();
  run(turn);
  return true;
}

async function run(turn) {
  byId("turns").append(turn.element);
  follower.resume();
  await turn.run(() => follower.follow());
  if (turn === turns.at(-1)) {
    addControls(turn);
    focusAnswers(turn);
    showState();
    follower.follow();
  }
}

function setTurns(newTurns) {
  for (const turn of turns.filter((old) => !newTurns.includes(old))) {
    turn.stop();
    turn.element.remove();
  }
  turns = newTurns;
  for (const turn of turns) {
    for (const control of lastTurnControls.get(turn) ?? []) {
      control.hidden = turn !== turns.at(-1);
    }
  }
  byId("composer-error").replaceChildren();
  byId("welcome").hidden = turns.length > 0;
  showState();
  message.focus();
}

/** Takes the last turn back. Its message returns to the composer, and its answers are still in their form. */
function editLastTurn() {
  const turn = turns.at(-1);
  setTurns(turns.slice(0, -1));
  if (turn.answersCalls) {
    turns.at(-1).footer.querySelector(".answers").elements[0].focus();
  } else {
    message.value = [turn.input[0].content, message.value].filter(Boolean).join("\n\n");
  }
}

function startNewChat() {
  setTurns([]);
  restoreOwnSettings();
  suggestedResults = new Map();
}

/** On a narrow screen a turn's tokens stand below its items, and it is the items that a reader follows. */
function endOfConversation() {
  const turn = turns.at(-1);
  if (!turn?.isStacked) {
    return scroller.scrollHeight;
  }
  return scroller.scrollTop + turn.footer.getBoundingClientRect().bottom - scroller.getBoundingClientRect().top;
}

function isRunning() {
  return turns.at(-1)?.state === "running";
}

function showState() {
  const hadFocus = document.activeElement === byId("stop");
  byId("send").disabled = isRunning();
  byId("stop").hidden = !isRunning();
  byId("chat-state").textContent = turns.length > 0 ? `Response ${turns.at(-1).state}` : "";
  if (hadFocus) {
    message.focus();
  }
}

function addControls(turn) {
  const earlier = turns.slice(0, -1);
  const retry = quietButton("Retry", () => send(turn.input, earlier));
  const edit = quietButton("Edit", editLastTurn);
  edit.title = "Take this turn back, and change what you sent";
  const actions = element("div", { className: "actions" }, retry, edit, ...copyButtons(turn.request));
  actions.append(inspectButton(turn, earlier.findLast((other) => other.state !== "failed")));
  if (turn.responseId) {
    actions.append(quietLink("Open stored", "stored", turn.responseId));
  }
  const calls = turn.callsToAnswer;
  const forms = calls.length > 0 ? [answerForm(calls, suggestedResults, (answers) => send(answers))] : [];
  turn.footer.append(...forms, actions);
  lastTurnControls.set(turn, [retry, edit, ...forms]);
}

function focusAnswers(turn) {
  if (document.activeElement === message && !message.value) {
    turn.footer.querySelector(".answers")?.elements[0].focus({ preventScroll: true });
  }
}

function inspectButton(turn, previous) {
  if (previous) {
    const button = quietButton("Compare", () => inspect(previous.request, turn.request));
    button.title = "See where this prompt parts from the one before";
    return button;
  }
  return quietButton("Inspect", () => inspect(turn.request));
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (!isRunning() && send([{ role: "user", content: message.value }])) {
    message.value = "";
  }
};
byId("stop").onclick = () => turns.at(-1).stop();
byId("new-chat").onclick = startNewChat;
// A click on the answer moves the focus out of the view, so this listens to the whole page.
addEventListener("keydown", (event) => {
  const isForTheChat = !byId("chat").hidden && !document.querySelector("dialog[open]");
  if (event.key === "Escape" && !event.isComposing && isForTheChat && isRunning()) {
    turns.at(-1).stop();
  }
});
server.addEventListener("back", () => turns.forEach((turn) => turn.onServerBack()));
onEnter(message, () => byId("composer").requestSubmit());
message.value = keepDraft("message", () => message.value) ?? "";
showExamples([]);
