// JSON that is sent on as it was written.
//
// `JSON.parse` rounds large integers, turns 1.0 into 1, and moves keys such as "2" to the front. Each of those changes
// a prompt or a grammar. Objects from `parseExactly` are ordinary ones, and `entriesOf` knows the order of their keys.

const STRING_BRACKET_OR_WORD = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s"[\]{},:]+/g;
const keyOrders = new WeakMap();

/** A number that JavaScript would write in another way. */
class WrittenNumber {
  constructor(text) {
    this.text = text;
  }
}

export function parseExactly(text) {
  JSON.parse(text); // It says what is wrong, if anything is. So what follows has to check nothing.
  const matches = text.matchAll(STRING_BRACKET_OR_WORD);
  const next = () => matches.next().value[0];

  function read(first) {
    if (first === "[") {
      const list = [];
      for (let word = next(); word !== "]"; word = next()) {
        list.push(read(word));
      }
      return list;
    }
    if (first === "{") {
      const pairs = new Map();
      for (let key = next(); key !== "}"; key = next()) {
        pairs.set(JSON.parse(key), read(next()));
      }
      const object = Object.fromEntries(pairs);
      keyOrders.set(object, [...pairs.keys()]);
      return object;
    }
    const value = JSON.parse(first);
    return typeof value === "number" && String(value) !== first ? new WrittenNumber(first) : value;
  }

  return read(next());
}

export function isObject(value) {
  return value instanceof Object && !Array.isArray(value) && !(value instanceof WrittenNumber);
}

export function entriesOf(object) {
  const keys = keyOrders.get(object) ?? Object.keys(object);
  return keys.map((key) => [key, object[key]]).filter(([, value]) => value !== undefined);
}

export function compactJson(value) {
  return write(value, "", "");
}

export function indentedJson(value) {
  return write(value, "\n", "  ");
}

function write(value, lineStart, indent) {
  const deeper = lineStart + indent;
  const enclose = (opening, members, closing) =>
    members.length === 0 ? opening + closing : opening + deeper + members.join(`,${deeper}`) + lineStart + closing;
  if (Array.isArray(value)) {
    const members = value.map((member) => write(member, deeper, indent));
    return enclose("[", members, "]");
  }
  if (isObject(value)) {
    const colon = indent ? ": " : ":";
    const pairs = entriesOf(value).map(([key, member]) => JSON.stringify(key) + colon + write(member, deeper, indent));
    return enclose("{", pairs, "}");
  }
  return value instanceof WrittenNumber ? value.text : JSON.stringify(value);
}
