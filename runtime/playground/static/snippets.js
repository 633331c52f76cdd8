// A Responses request as a curl command or a Python program. The key comes from $KEY, so it is never in the text.

import { compactJson, entriesOf, indentedJson, isObject } from "./json.js";

const INDENT = "    ";

export function asCurl(body, baseUrl, needsKey) {
  const lines = [`curl ${shellQuoted(`${baseUrl}/responses`)}`, "-H 'Content-Type: application/json'"];
  if (needsKey) {
    lines.push('-H "Authorization: Bearer $KEY"');
  }
  // The body goes to curl's input, since Linux refuses an argument of over 128 KB.
  lines.push("--data-binary @- <<'JSON'");
  return `${lines.join(" \\\n  ")}\n${indentedJson(body)}\nJSON\n`;
}

export function asPython(body, baseUrl, needsKey) {
  const key = needsKey ? 'os.environ["KEY"]' : '"none"';
  const fields = entriesOf(body).map(([name, value]) => `${INDENT}${name}=${pythonLiteral(value, INDENT)},`);
  return [
    ...(needsKey ? ["import os", ""] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${JSON.stringify(baseUrl)}, api_key=${key})`,
    "response = client.responses.create(",
    ...fields,
    ")",
    "for item in response.output:",
    `${INDENT}print(item.to_json())`,
    "",
  ].join("\n");
}

function shellQuoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function pythonLiteral(value, indent) {
  if (value === null) {
    return "None";
  }
  if (typeof value === "boolean") {
    return value ? "True" : "False";
  }
  const deeper = indent + INDENT;
  if (Array.isArray(value)) {
    const members = value.map((member) => pythonLiteral(member, deeper));
    return bracketed("[", members, "]", indent);
  }
  if (isObject(value)) {
    const pairs = entriesOf(value).map(([key, member]) => `${JSON.stringify(key)}: ${pythonLiteral(member, deeper)}`);
    return bracketed("{", pairs, "}", indent);
  }
  return compactJson(value); // Python reads JSON's strings and numbers as they are.
}

function bracketed(opening, members, closing, indent) {
  const oneLine = members.join(", ");
  if (oneLine.length <= 60 && !oneLine.includes("\n")) {
    return opening + oneLine + closing;
  }
  const lines = members.map((member) => `${indent}${INDENT}${member},\n`);
  return `${opening}\n${lines.join("")}${indent}${closing}`;
}
