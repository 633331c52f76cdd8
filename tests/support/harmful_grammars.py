"""Small schemas and grammars that cost a grammar library far more than their size. Most were found by fuzzing."""


def slow_lark(mark=""):
    rules = "".join(f"T{index}: " + '"a"?' * 20 + f" T{index + 1}\n" for index in range(990))
    return f'start: T0\n{rules}T990: "b{mark}"'


def answer_in(schema):
    return {"text": {"format": {"type": "json_schema", "name": "x", "schema": schema}}}


def custom_tool(syntax, definition):
    grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"tools": [{"type": "custom", "name": "t", "format": grammar}]}


SLOW_SCHEMA = {"allOf": [{"anyOf": [{"pattern": f"a{index}"}, {"pattern": f"b{index}"}]} for index in range(40)]}
HARMFUL = {
    "An enum at the end of 64 bits": answer_in({"enum": [-(2**63)]}),
    "A class that is never closed": answer_in({"type": "string", "pattern": "[" + r"\p{L}" * 1900}),
    "Repeats of repeats": custom_tool("regex", "x|y(((a{1000}){1000}){1000}){1000}"),
    "990 terminals of optional letters": custom_tool("lark", slow_lark()),
    "22,000 runs of any text": custom_tool("lark", "start: " + "/.*/" * 22_000),
    "A rule that is 15,000 times itself": custom_tool("lark", 'start: "a"' + "|start" * 15_000),
    "Forty unions that multiply": answer_in(SLOW_SCHEMA),
}
"""The fields of Responses requests."""
