// A Responses request as a curl command or a Python program. The key comes from $KEY, so it is never in the text.

const INDENT = "    ";

export function asCurl(body, baseUrl, needsKey) {
  const lines = [`curl ${shellQuoted(`${baseUrl}/responses`)}`, "-H 'Content-Type: application/json'"];
  if (needsKey) {
    lines.push('-H "Authorization: Bearer $KEY"');
  }
  lines.push(`-d ${shellQuoted(JSON.stringify(body, null, 2))}`);
  return `${lines.join(" \\\n  ")}\n`;
}

export function asPython(body, baseUrl, needsKey) {
  const key = needsKey ? 'os.environ["KEY"]' : '"none"';
  const fields = Object.entries(body).map(([name, value]) => `${INDENT}${name}=${pythonLiteral(value, INDENT)},`);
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
  if (typeof value !== "object") {
    return JSON.stringify(value); // Python reads JSON's strings and numbers as they are.
  }
  const deeper = indent + INDENT;
  if (Array.isArray(value)) {
    const members = value.map((member) => pythonLiteral(member, deeper));
    return bracketed("[", members, "]", indent);
  }
  const pairs = Object.keys(value).map((key) => `${JSON.stringify(key)}: ${pythonLiteral(value[key], deeper)}`);
  return bracketed("{", pairs, "}", indent);
}

function bracketed(opening, members, closing, indent) {
  const oneLine = members.join(", ");
  if (oneLine.length <= 60 && !oneLine.includes("\n")) {
    return opening + oneLine + closing;
  }
  const lines = members.map((member) => `${indent}${INDENT}${member},\n`);
  return `${opening}\n${lines.join("")}${indent}${closing}`;
}
