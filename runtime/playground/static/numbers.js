const WHOLE_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TIME_OF_DAY = { timeStyle: "medium", hourCycle: "h23" };
const CLOCK = new Intl.DateTimeFormat(undefined, TIME_OF_DAY);
const DAY_AND_CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", ...TIME_OF_DAY });

export function number(value) {
  return WHOLE_NUMBER.format(value);
}

export function counted(count, singular, plural = `${singular}s`) {
  return `${number(count)} ${count === 1 ? singular : plural}`;
}

export function tokenCount(count) {
  return counted(count, "token");
}

export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  if (milliseconds < 1000) {
    return `${number(milliseconds)} ms`;
  }
  if (seconds < 60) {
    return `${(milliseconds / 1000).toFixed(seconds < 10 ? 2 : 1)} s`;
  }
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Like `dayAndClock`, it is in the browser's time zone. */
export function clock(unixSeconds) {
  return CLOCK.format(unixSeconds * 1000);
}

export function dayAndClock(unixSeconds) {
  return DAY_AND_CLOCK.format(unixSeconds * 1000);
}
