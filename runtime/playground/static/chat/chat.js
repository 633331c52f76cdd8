// The chat: its list of turns, and the controls that add to it.
//
// Each request holds the whole history, so a copied one stands on its own, and a retry just builds it again.

import { copyButtons } from "../copy.js";
import { byId, element, errorBox, quietButton, submitOnEnter } from "../dom.js";
import { inspect } from "../inspect.js";
import { answerForm } from "./answers.js";
import { EXAMPLES } from "./examples.js";
import { Follower } from "./follower.js";
import { loadSettings, requestFields } from "./settings.js";
import { Turn } from "./turn.js";

const message = byId("message");
const scroller = byId("scroller");
const follower = new Follower(scroller, endOfConversation);

let turns = [];
let suggestedResults = new Map();
/** The retry button and the form for results, which only the last turn has. */
let lastTurnControls = [];

export function showExamples(hostedTools) {
  const possible = EXAMPLES.filter((example) => !example.hostedTool || hostedTools.includes(example.hostedTool));
  byId("examples").replaceChildren(...possible.map(exampleButton));
}

function exampleButton(example) {
  const onclick = () => {
    loadSettings(example.settings);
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
  run(turn);
  return true;
}

async function run(turn) {
  byId("turns").append(turn.element);
  follower.resume();
  await turn.run(() => follower.follow());
  if (turn === turns.at(-1)) {
    addControls(turn);
    showState();
    follower.follow();
  }
}

function setTurns(newTurns) {
  for (const turn of turns.filter((old) => !newTurns.includes(old))) {
    turn.stop();
    turn.element.remove();
  }
  for (const control of lastTurnControls) {
    control.remove();
  }
  turns = newTurns;
  byId("composer-error").replaceChildren();
  byId("welcome").hidden = turns.length > 0;
  showState();
  message.focus();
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
  byId("send").hidden = isRunning();
  byId("stop").hidden = !isRunning();
  byId("chat-state").textContent = turns.length > 0 ? `Response ${turns.at(-1).state}` : "";
  if (hadFocus) {
    message.focus();
  }
}

function addControls(turn) {
  const earlier = turns.slice(0, -1);
  const retry = quietButton("Retry", () => send(turn.input, earlier));
  const actions = element("div", { className: "actions" }, retry, ...copyButtons(turn.request));
  actions.append(inspectButton(turn, earlier.findLast((other) => other.state !== "failed")));
  if (turn.responseId) {
    actions.append(element("a", { className: "quiet", href: `#stored/${turn.responseId}` }, "Open stored"));
  }
  turn.footer.append(actions);
  lastTurnControls = [retry];

  if (turn.callsToAnswer.length > 0) {
    const form = answerForm(turn.callsToAnswer, suggestedResults, (answers) => send(answers));
    turn.footer.prepend(form);
    lastTurnControls.push(form);
    if (document.activeElement === message && !message.value) {
      form.elements[0].focus({ preventScroll: true });
    }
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
byId("new-chat").onclick = () => setTurns([]);
byId("chat").addEventListener("keydown", (event) => {
  if (event.key === "Escape" && isRunning()) {
    turns.at(-1).stop();
  }
});
submitOnEnter(message);
showExamples([]);
