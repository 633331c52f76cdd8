// Turns a prompt from the server into a list of tokens: `{ id, piece, control, channel }`.
//
// The server names the channel of each token that it parses, but it doesn't parse prompts. Harmony is the one format
// whose prompts have channels, and its headers spell them out, so they are read here.

export function promptTokens({ ids, pieces, controls }) {
  const tokens = ids.map((id, position) => ({ id, piece: pieces[position], control: false }));
  for (const position of controls) {
    tokens[position].control = true;
  }
  markHarmonyChannels(tokens);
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
