// What the name of each repair means.

import { element } from "../dom.js";

const MEANINGS = {
  argument_tag: "An argument's tag was missing or misspelt, and only one reading fitted the tool.",
  empty_section: "A section of calls was empty.",
  empty_turn: "The model stopped with no answer and no call, and was made to go on.",
  extra_brace: "A call had a closing brace too many.",
  extra_call: "A second call was dropped, since the request allows only one.",
  header: "A message's header was irregular, and was read as it was meant.",
  malformed_action: "A list of calls was not in the model's own form.",
  malformed_argument: "An argument couldn't be read, so the call's JSON was left open.",
  malformed_citation: "A citation was not in the model's own form.",
  missing_opener: "A call came without its opening tag.",
  missing_quote: "A string came without its opening quote.",
  misspelt_section: "The tag around the calls was misspelt.",
  no_header: "Text came with no header.",
  no_message_token: "A header had no <|message|>, so what followed its fields is the body.",
  noise: "Text between two messages was dropped.",
  not_a_call: "What began like a call was not one, and is text.",
  odd_call_id: "A call's id was irregular, so its tool had to be worked out.",
  stray_token: "A control token stood where none belongs, and was dropped.",
  two_recipients: "A header named two tools, and the first that the request has was taken.",
  unclosed_reasoning: "The reasoning was never closed.",
  unclosed_section: "A section was never closed.",
  undeclared_tool: "The model called a tool that the request doesn't have.",
  unfinished_call: "The model left a call unfinished.",
  wrapped_arguments: "The arguments were all inside one that the tool doesn't have.",
};

export function repairNote(kind) {
  return element("li", {}, element("strong", {}, "Repaired "), element("code", {}, kind), " ", MEANINGS[kind]);
}
