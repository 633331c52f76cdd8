export function number(value) {
  return Math.round(value).toLocaleString("en");
}

export function tokenCount(count) {
  return count === 1 ? "1 token" : `${number(count)} tokens`;
}

export function duration(milliseconds) {
  return milliseconds < 1000 ? `${number(milliseconds)} ms` : `${(milliseconds / 1000).toFixed(2)} s`;
}
