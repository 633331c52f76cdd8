import pytest

from parsers.conversation import Conversation, Tool, User
from tests.support.constraints import STRING, record
from tests.support.families import CASE

pytestmark = pytest.mark.slow
PARAMETERS = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What to find.\nIn words.", "maxLength": 80},
        "limit": {"type": "integer", "minimum": 1, "default": 5},
        "order": {"enum": ["near", "new"]},
        "around": {"type": "array", "items": {"anyOf": [STRING, {"$ref": "#/$defs/Point"}]}},
    },
    "required": ["query"],
    "additionalProperties": False,
    "$defs": {"Point": record(x={"type": ["number", "null"]})},
}
DECLARED = """# Tools

## functions
namespace functions {
interface Point {
  x: number | null
}
// Finds a place.
type find = (_: {
  // What to find.
  // In words.
  // maxLength: 80
  query: string,
  around?: Array<string | Point>,
  // minimum: 1
  // Default: 5
  limit?: number,
  order?: "near" | "new",
  [k: string]: never
}) => any;
}
"""


def prompt(parameters):
    model = CASE["kimi-k2.5"].model
    conversation = Conversation([User(["Hi"])], [Tool("find", "Finds a place.", parameters)])
    return model.vocabulary.decode(model.render(conversation))


def test_kimi_sees_its_tools_as_typescript():
    assert f"tool_declare<|im_middle|>{DECLARED}<|im_end|>" in prompt(PARAMETERS)


def test_a_schema_that_typescript_cannot_state_stays_json():
    assert '"allOf"' in prompt(record(query={"allOf": [STRING]}))
