// Places a session's steps in time. All lengths are in milliseconds.
//
// A *pause* is time in which none of the session's steps ran, and belongs to the step that ends it. A person may leave
// a session for hours, so on the time line a long pause is shortened.

// The parts of a step in their order, by the name that their colour has in the style sheet.
export const STAGES = {
  pause: "client's pause",
  tools: "hosted tools",
  prepare: "preparing",
  queue: "waiting",
  prefill: "prefill",
  decode: "decoding",
};
const MOST_LANES = 6;
const USUAL_PAUSES_IN_A_LONG_ONE = 4;

/**
 * Gives each step, besides its own fields:
 * - `number`, from 1, and `length`, without its pause;
 * - `stages`, the length of each of `STAGES`;
 * - `pause` and `shownPause`, its whole and its shortened length;
 * - `offset` and `lane`, its place on the time line. Steps that run at once, as sub-agents' do, have different lanes.
 */
export function timedSteps(steps) {
  const timed = withStages(steps);
  const pauses = timed.map((step) => step.pause).filter(Boolean);
  const usualPause = pauses.sort((one, other) => one - other)[Math.floor((pauses.length - 1) / 2)] ?? 0;
  const longestShown = Math.max(largest(timed, (step) => step.length), USUAL_PAUSES_IN_A_LONG_ONE * usualPause);

  const laneEnds = [];
  let leftOut = 0;
  for (const step of timed) {
    step.shownPause = Math.min(step.pause, longestShown);
    leftOut += step.pause - step.shownPause;
    step.offset = (step.started_at - timed[0].started_at) * 1000 - leftOut;
    const freeLane = laneEnds.findIndex((end) => end <= step.offset + 1); // The server rounds each stage.
    step.lane = freeLane === -1 ? Math.min(laneEnds.length, MOST_LANES - 1) : freeLane;
    laneEnds[step.lane] = step.offset + step.length;
  }
  return timed;
}

function withStages(steps) {
  let last = null; // The step that has ended latest so far.
  return steps.map((step, index) => {
    const length = step.prepare_ms + step.queue_ms + step.prefill_ms + step.decode_ms;
    const pause = last ? Math.max(0, step.started_at * 1000 - endOf(last)) : 0;
    const isSameResponse = step.response_id !== null && step.response_id === last?.response_id;
    const stages = {
      pause: isSameResponse ? 0 : pause,
      tools: isSameResponse ? pause : 0,
      prepare: step.prepare_ms,
      queue: step.queue_ms,
      prefill: step.prefill_ms,
      decode: step.decode_ms,
    };
    const timed = { ...step, number: index + 1, length, pause, stages };
    if (!last || endOf(timed) > endOf(last)) {
      last = timed;
    }
    return timed;
  });
}

function endOf(step) {
  return step.started_at * 1000 + step.length;
}

export function largest(steps, measure) {
  return steps.reduce((most, step) => Math.max(most, measure(step)), 0);
}

export function total(steps, measure) {
  return steps.reduce((sum, step) => sum + measure(step), 0);
}
