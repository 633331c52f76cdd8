// Finds the first change between two lists of tokens, and puts it into words.

import { element } from "../dom.js";
import { tokenCount } from "../numbers.js";

// A change is over where the two lists have so many tokens in common again.
const AGREEING_TOKENS = 8;
const MOST_TOKENS_IN_A_CHARACTER = 4;
const QUOTED_CHARACTERS = 160;
const MOST_LISTED_IDS = 6;
// What shows as nothing, or as a plain space.
const INVISIBLE = /(?! )[\p{Z}\p{C}\p{Default_Ignorable_Code_Point}]/gu;

export function sharedLength(first, second) {
  const parting = first.findIndex((token, position) => token.id !== second[position]?.id);
  return parting === -1 ? first.length : parting;
}

/** The `{ start, end }` of the change in each list, or null if one list starts with all of the other. */
export function firstChange(first, second) {
  const start = sharedLength(first, second);
  if (start === Math.min(first.length, second.length)) {
    return null;
  }
  const [firstEnd, secondEnd] = nextAgreement(first, second, start) ?? sharedEnding(first, second, start);
  // A character belongs to its last token. Two characters can share that token, and differ in one before it.
  let overhang = 0;
  for (let count = 1; count < MOST_TOKENS_IN_A_CHARACTER; count++) {
    if (first[firstEnd + count - 1]?.piece !== second[secondEnd + count - 1]?.piece) {
      overhang = count;
    }
  }
  return [firstEnd, secondEnd].map((end) => ({ start, end: end + overhang }));
}

/** It walks both lists at once, so its cost is that of the change and not of the lists. */
function nextAgreement(first, second, start) {
  const runAt = (tokens, position) => {
    const run = tokens.slice(position, position + AGREEING_TOKENS);
    return run.length === AGREEING_TOKENS ? run.map((token) => token.id).join() : null;
  };
  const seenInFirst = new Map();
  const seenInSecond = new Map();
  for (let position = start; position < Math.max(first.length, second.length); position++) {
    const firstRun = runAt(first, position);
    const secondRun = runAt(second, position);
    if (firstRun && !seenInFirst.has(firstRun)) {
      seenInFirst.set(firstRun, position);
    }
    if (secondRun && !seenInSecond.has(secondRun)) {
      seenInSecond.set(secondRun, position);
    }
    if (seenInSecond.has(firstRun)) {
      return [position, seenInSecond.get(firstRun)];
    }
    if (seenInFirst.has(secondRun)) {
      return [seenInFirst.get(secondRun), position];
    }
  }
  return null;
}

function sharedEnding(first, second, start) {
  const shared = sharedLength(first.slice(start).reverse(), second.slice(start).reverse());
  return [first.length - shared, second.length - shared];
}

/** The parts of a sentence. Each side is `{ name, tokens }`, and `changes` are from `firstChange`. */
export function changeInWords(first, second, changes) {
  const [before, after] = [first, second].map((side, index) => {
    const tokens = side.tokens.slice(changes[index].start, changes[index].end);
    return { tokens, text: tokens.map((token) => token.piece).join("") };
  });
  if (before.tokens.length === 0) {
    return [`There ${second.name} adds `, ...quoted(after), "."];
  }
  if (after.tokens.length === 0) {
    return [`There ${second.name} leaves out `, ...quoted(before), "."];
  }
  if (before.text === after.text) {
    const ids = `${first.name} has ${idsOf(before)}, and ${second.name} has ${idsOf(after)}`;
    return ["There both spell ", ...quoted(before), `, in other tokens: ${ids}.`];
  }
  const sentence = [`There ${first.name} has `, ...quoted(before), ` and ${second.name} has `, ...quoted(after), "."];
  return [...sentence, codePoints(before.text, after.text)];
}

function quoted({ tokens, text }) {
  const characters = [...text];
  const shown = JSON.stringify(characters.slice(0, QUOTED_CHARACTERS).join(""));
  const escaped = shown.replace(INVISIBLE, (character) => `\\u{${hex(character)}}`);
  const quote = element("code", {}, escaped);
  return characters.length > QUOTED_CHARACTERS ? [quote, ` and more (${tokenCount(tokens.length)})`] : [quote];
}

function idsOf({ tokens }) {
  const ids = tokens.slice(0, MOST_LISTED_IDS).map((token) => token.id);
  return `[${ids.join(", ")}${tokens.length > MOST_LISTED_IDS ? ", …" : ""}]`;
}

/** Outside ASCII, two characters may look alike. */
function codePoints(firstText, secondText) {
  const [first, second] = [[...firstText], [...secondText]];
  const index = first.findIndex((character, position) => character !== second[position]);
  const pair = [first[index], second[index]];
  if (pair.includes(undefined) || pair.every((character) => character < "\x80")) {
    return "";
  }
  return ` The first characters that differ are U+${hex(pair[0])} and U+${hex(pair[1])}.`;
}

function hex(character) {
  return character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
}
