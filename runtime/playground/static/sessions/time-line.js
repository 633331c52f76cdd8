// Draws steps as coloured bars: one at a time, and a whole session's along a time line.

import { address, element } from "../dom.js";
import { clock, duration } from "../numbers.js";
import { largest, STAGES, total } from "./timing.js";

/** The step's pause and its stages. `fullLength` is the time that the whole width stands for. */
export function stepBar(step, fullLength) {
  const bar = element("span", { className: "bar" });
  bar.style.width = percent(shownLength(step), fullLength);
  for (const [stage, length] of Object.entries(step.stages).filter(([, length]) => length > 0)) {
    const isPause = stage === "pause" || stage === "tools";
    const part = element("span", { className: `stage ${stage}`, title: `${STAGES[stage]} ${duration(length)}` });
    part.classList.toggle("shortened", isPause && step.shownPause < step.pause);
    part.style.width = percent(isPause ? step.shownPause : length, shownLength(step));
    bar.append(part);
  }
  return bar;
}

export function shownLength(step) {
  return step.shownPause + step.length;
}

/** The key to the colours, with the time that these steps spent in each stage. */
export function stageTotals(steps) {
  const entries = Object.entries(STAGES).map(([stage, label]) => {
    const length = total(steps, (step) => step.stages[stage]);
    const swatch = element("span", { className: `stage ${stage}` });
    const entry = element("li", {}, swatch, `${label} `, element("strong", {}, duration(length)));
    return (length > 0 || stage !== "tools") && entry;
  });
  return element("ul", { className: "stage-totals" }, ...entries);
}

/** It is for the eye and the pointer. The list of steps has the same for the keyboard and for screen readers. */
export class TimeLine {
  #steps;
  #fullLength;
  #track = element("div", { className: "track" });
  #cursor = element("span", { className: "cursor", hidden: true });

  constructor(session, steps) {
    this.#steps = steps;
    this.#fullLength = largest(steps, (step) => step.offset + step.length);
    this.#track.style.setProperty("--lanes", largest(steps, (step) => step.lane) + 1);
    for (const step of steps) {
      this.#add(step);
    }
    this.#track.append(this.#cursor);
    this.#track.onclick = (event) => {
      location.hash = address("sessions", session.id, this.#stepAt(event).id);
    };
    const isShortened = steps.some((step) => step.shownPause < step.pause);
    const labels = [clock(session.started_at), isShortened && "hatched pauses are shortened", clock(session.ended_at)];
    const axis = element("div", { className: "axis" }, ...labels.map((label) => label && element("span", {}, label)));
    this.element = element("div", { className: "time-line", ariaHidden: "true" }, this.#track, axis);
  }

  /** `step` may be undefined. */
  point(step) {
    this.#cursor.hidden = !step;
    if (step) {
      this.#cursor.style.left = percent(step.offset, this.#fullLength);
      this.#cursor.style.width = percent(step.length, this.#fullLength);
    }
  }

  #add(step) {
    const bar = stepBar(step, this.#fullLength);
    bar.style.left = percent(step.offset - step.shownPause, this.#fullLength);
    bar.style.setProperty("--lane", step.lane);
    this.#track.append(bar);
    if (step.miss) {
      const mark = element("span", { className: "miss-mark", title: `Step ${step.number} missed the cache` });
      mark.dataset.number = step.number;
      mark.style.left = percent(step.offset + step.length / 2, this.#fullLength);
      this.#track.append(mark);
    }
  }

  /** A step may be narrower than a pixel, so a click goes to the nearest. */
  #stepAt(event) {
    if (event.target.dataset.number) {
      return this.#steps[event.target.dataset.number - 1];
    }
    const { left, width } = this.#track.getBoundingClientRect();
    const time = ((event.clientX - left) / width) * this.#fullLength;
    const clickedLane = event.target.closest(".bar")?.style.getPropertyValue("--lane");
    const inLane = this.#steps.filter((step) => !clickedLane || step.lane === Number(clickedLane));
    const distance = (step) => Math.max(0, step.offset - step.shownPause - time, time - step.offset - step.length);
    return inLane.reduce((nearest, step) => (distance(step) < distance(nearest) ? step : nearest));
  }
}

function percent(part, whole) {
  return `${whole > 0 ? (100 * part) / whole : 0}%`;
}
