// One session: its totals, its time line, the list of its steps, and the step that is open.

import { erase } from "../api.js";
import { address, element, errorBox, quietButton, quietLink } from "../dom.js";
import { clock, counted, dayAndClock, duration, number } from "../numbers.js";
import { Pane } from "../pane.js";
import { fact } from "../tokens/panel.js";
import { stepParts } from "./step.js";
import { shownLength, stageTotals, stepBar, TimeLine } from "./time-line.js";
import { largest, timedSteps, total } from "./timing.js";

const SLOWEST_COUNT = 20;
const FILTERS = {
  "All steps": (steps) => steps,
  "Cache misses": (steps) => steps.filter((step) => step.miss),
  Slowest: (steps) => steps.toSorted((one, other) => other.length - one.length).slice(0, SLOWEST_COUNT),
  Repaired: (steps) => steps.filter(isRepaired),
  "Cut off or failed": (steps) => steps.filter(isUnfinished),
};

// One pane serves all sessions, since a pane listens to the server for as long as the page lives.
const stepPane = new Pane(element("div", { className: "step-pane" }));

export function sessionPath(sessionId) {
  return `v1/sessions/${encodeURIComponent(sessionId)}`;
}

export class SessionPage {
  #session;
  #steps;
  #timeLine;
  #rows = new Map();
  #listed;
  #openStep;
  #list = element("ol", { className: "step-rows", ariaLabel: "Steps" });
  #neighbours = element("div", { className: "actions neighbours" });
  #problem = element("div");

  /** `session` has its steps in `data`. */
  constructor(session, onRefresh) {
    this.#session = session;
    this.#steps = timedSteps(session.data);
    this.#timeLine = new TimeLine(session, this.#steps);
    const longest = largest(this.#steps, shownLength);
    for (const step of this.#steps) {
      this.#rows.set(step, stepRow(session, step, longest));
    }
    this.#listSteps(this.#steps);
    const overview = [this.#heading(onRefresh), this.#problem, this.#timeLine.element, stageTotals(this.#steps)];
    this.element = element(
      "div",
      { className: "session" },
      element("div", { className: "session-overview" }, ...overview),
      element("div", { className: "session-steps" }, this.#filter(), this.#list),
      element("section", { className: "session-step", ariaLabel: "Step" }, this.#neighbours, stepPane.element),
    );
  }

  /** Without an id, it closes the step that is open. */
  openStep(stepId) {
    const step = this.#steps.find((candidate) => candidate.id === stepId);
    const closed = this.#openStep;
    this.#openStep = step;
    this.#rows.get(closed)?.firstChild.removeAttribute("aria-current");
    this.#rows.get(step)?.firstChild.setAttribute("aria-current", "step");
    this.element.classList.toggle("has-open-step", Boolean(stepId));
    this.#timeLine.point(step);
    this.#showNeighbours();
    if (!closed) {
      stepPane.element.replaceChildren();
    }
    if (step) {
      stepPane.show(() => stepParts(sessionPath(this.#session.id), step, this.#steps));
    } else if (stepId) {
      stepPane.show(() => [errorBox(new Error("This session has no such step. It may have expired."))]);
    } else {
      stepPane.clear();
    }
    // The page may not be in the document yet.
    requestAnimationFrame(() => this.#rows.get(step ?? closed)?.scrollIntoView({ block: "nearest" }));
  }

  #heading(onRefresh) {
    const { session, tenant, model, started_at, ended_at } = this.#session;
    const read = total(this.#steps, (step) => step.prompt_tokens);
    const cached = total(this.#steps, (step) => step.cached_tokens);
    const facts = [
      tenant,
      model,
      dayAndClock(started_at),
      `${counted(this.#steps.length, "step")} in ${duration((ended_at - started_at) * 1000)}`,
      `${number(read)} tokens read, ${percentCached(cached, read)}`,
      `${number(total(this.#steps, (step) => step.output_tokens))} written`,
    ];
    const buttons = [quietButton("Refresh", onRefresh), quietButton("Delete", () => this.#delete())];
    return element(
      "header",
      {},
      element("div", { className: "session-title" }, element("h2", {}, session), ...buttons),
      element("p", { className: "facts" }, ...facts.map((text) => text && fact(text))),
    );
  }

  async #delete() {
    if (!confirm("Erase all that has been recorded of this session?")) {
      return;
    }
    try {
      await erase(sessionPath(this.#session.id));
      location.hash = "sessions";
    } catch (error) {
      this.#problem.replaceChildren(errorBox(error));
    }
  }

  #filter() {
    const options = Object.entries(FILTERS).map(([name, choose]) => {
      const count = choose(this.#steps).length;
      return element("option", { value: name, disabled: count === 0 }, `${name} (${number(count)})`);
    });
    const select = element("select", { ariaLabel: "Which steps" }, ...options);
    select.onchange = () => {
      this.#listSteps(FILTERS[select.value](this.#steps));
      this.#showNeighbours();
    };
    return select;
  }

  #listSteps(steps) {
    this.#listed = steps;
    this.#list.replaceChildren();
    for (const step of steps) {
      this.#list.append(this.#rows.get(step));
    }
  }

  /** Previous and Next go through the steps that are listed, so they can lead from miss to miss. */
  #showNeighbours() {
    const steps = this.#listed.includes(this.#openStep) ? this.#listed : this.#steps;
    const index = steps.indexOf(this.#openStep);
    if (!this.#neighbours.hasChildNodes()) {
      const close = quietLink("Close", "sessions", this.#session.id);
      this.#neighbours.append(quietLink("Previous", "sessions"), quietLink("Next", "sessions"), close);
    }
    // The links stay the same elements, so that one which has the focus keeps it.
    const [previous, next] = this.#neighbours.children;
    for (const [link, step] of [[previous, steps[index - 1]], [next, steps[index + 1]]]) {
      if (step) {
        link.href = address("sessions", this.#session.id, step.id);
      } else {
        link.removeAttribute("href");
      }
    }
  }
}

function stepRow(session, step, longest) {
  const tag = (kind, text) => element("span", { className: `tag ${kind}` }, text);
  const link = element(
    "a",
    { href: address("sessions", session.id, step.id) },
    element("span", { className: "step-number" }, String(step.number)),
    element("span", { className: "bar-room" }, stepBar(step, longest)),
    element("span", { className: "step-length" }, duration(step.length)),
    element(
      "span",
      { className: "facts" },
      fact(clock(step.started_at)),
      fact(`${number(step.prompt_tokens)} in, ${percentCached(step.cached_tokens, step.prompt_tokens)}`),
      fact(`${number(step.output_tokens)} out`),
      step.shownPause < step.pause && fact(`after ${duration(step.pause)}`),
      step.miss && tag("miss", `miss: ${step.miss.cause.replaceAll("_", " ")}`),
      isRepaired(step) && tag("fault", "repaired"),
      isUnfinished(step) && tag("fault", step.outcome),
    ),
  );
  return element("li", {}, link);
}

function percentCached(cached, read) {
  return `${Math.floor((100 * cached) / Math.max(read, 1))}% cached`;
}

function isRepaired(step) {
  return Object.keys(step.repairs).length > 0;
}

function isUnfinished(step) {
  return !["stop", "tool_calls"].includes(step.outcome);
}
