"""One request for each way in which a reply can be constrained."""

from parsers.conversation import OutputFormat, TextFormat, Tool, ToolChoice, ToolGrammar
from tests.support.constraints import STRING, closed_object
from tests.support.every_format import ask

BUDGET = 4
NODE = {"$ref": "#/$defs/Node"}
WEATHER = Tool(
    "weather", "", closed_object(city=STRING, days={"type": "integer", "minimum": 1, "maximum": 14}), strict=True
)
LINKED = {"$defs": {"Node": closed_object(tag={"enum": ["é", 'a"b', None]}, next={"anyOf": [NODE, {"type": "null"}]})}}
STORE = Tool("put", "", closed_object(head=NODE) | LINKED, strict=True, namespace="store")
LOOSE = Tool("weather/history:v1.2", parameters=closed_object(note={**STRING, "maxLength": 30}))
FREE = Tool("shell", raw=True)
REGEX = Tool("quote", raw=True, grammar=ToolGrammar("regex", r'[a-c]{1,3}["\\\n]{2}.{0,6}\)'))
LARK = Tool("sum", raw=True, grammar=ToolGrammar("lark", 'start: INT ("+" INT)* "\\n"\n%import common.INT'))
ANSWER = OutputFormat(
    closed_object(verdict=STRING, scores={"type": "array", "items": {"type": "number"}, "maxItems": 2})
)
TOOLS = (WEATHER, STORE, LOOSE, FREE)

REQUESTS = {
    "required": ask(*TOOLS, tool_choice=ToolChoice("required")),
    "named": ask(*TOOLS, tool_choice=ToolChoice("required", [STORE], parallel=False)),
    "allowed subset": ask(*TOOLS, tool_choice=ToolChoice("auto", [WEATHER, FREE])),
    "none": ask(*TOOLS, tool_choice=ToolChoice("none")),
    "one call": ask(LOOSE, FREE, tool_choice=ToolChoice(parallel=False)),
    "strict under auto": ask(*TOOLS),
    "json_object": ask(output_format=OutputFormat()),
    "json_schema": ask(output_format=ANSWER),
    "schema beside tools": ask(WEATHER, output_format=ANSWER),
    "custom grammars": ask(REGEX, LARK, WEATHER, tool_choice=ToolChoice("required")),
    "regex": ask(WEATHER, text_format=TextFormat(ToolGrammar("regex", "(yes|nö)[0-9]{1,3}"), "regex")),
    "budget": ask(reasoning_budget=BUDGET),
    "budget and call": ask(WEATHER, tool_choice=ToolChoice("required"), reasoning_budget=BUDGET),
    "no reasoning": ask(WEATHER, output_format=ANSWER, effort="none"),
}
