// Turns a prompt from the server into a list of tokens: `{ id, piece, control, channel }`.
//
// The server names the channel of each token that it parses, but it doesn't parse prompts. Harmony is the one format
// whose prompts have channels, and its headers spell them out, so they are read here.

export function promptTokens(prompt) {
  const tokens = listed(prompt);
  markHarmonyChannels(tokens);
  return tokens;
}

/** For a reply that the server has not parsed, in `parts` of a prompt's shape. Its first header began in `prompt`. */
export function replyTokens(prompt, parts) {
  const tokens = parts.flatMap(listed);
  const lastOpener = prompt.findLastIndex((token) => token.control && token.piece === "<|start|>");
  if (lastOpener !== -1) {
    markHarmonyChannels(prompt.slice(lastOpener).concat(tokens));
  }
  return tokens;
}

function listed({ ids, pieces, controls }) {
  const tokens = ids.map((id, position) => ({ id, piece: pieces[position], control: false }));
  for (const position of controls) {
    tokens[position].control = true;
  }
  return tokens;
}

function markHarmonyChannels(tokens) {
  let channel;
  let header = "";
  for (const token of tokens) {
    if (token.control && token.piece === "<|start|>") {
      channel = "framing";
      header = "";
    } else if (token.control && token.piece === "<|message|>") {
      channel = channelAfter(header);
    } else if (channel === "framing") {
      header += token.piece;
    }
    token.channel = channel;
  }
}

/** Only what the model wrote has a channel. */
function channelAfter(header) {
  if (!/^assistant(?![\w.-])/.test(header)) {
    return undefined;
  }
  if (header.includes(" to=")) {
    return "call";
  }
  return header.includes("<|channel|>analysis") ? "reasoning" : "text";
}
