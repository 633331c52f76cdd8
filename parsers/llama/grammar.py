"""The grammar of a Llama generation. Calls are in the prompt's syntax, or in a built-in tool's own.

Llama's calls are ordinary text, and the parser reads every syntax. So the grammar also has to keep free text from
spelling a call, or the parser would report one whose arguments nothing has checked.
"""

from parsers.calls.functions import arguments_grammar, enforced_schema
from parsers.calls.json_call import signs_of_json_calls
from parsers.calls.python_body import keywords_grammar
from parsers.conversation import Conversation, Tool
from parsers.grammar.blocks import (
    Block,
    Pattern,
    TextWithout,
    Token,
    either,
    free_text,
    optional,
    repeated,
    sequence,
    some_text,
)
from parsers.grammar.contents import ANY_OBJECT
from parsers.grammar.reply import ReplyGrammar
from parsers.llama.conventions import (
    CODE_TOOL,
    END_FUNCTION_TAG,
    FUNCTION_TAG,
    PYTHON_TAG,
    SEARCH_TOOLS,
    code_parameter,
    is_search,
    json_calls_need_tag,
)
from parsers.llama.options import ToolPromptFormat
from parsers.tokens.vocabulary import Vocabulary

_SEPARATORS: dict[ToolPromptFormat, tuple[str, ...]] = {
    "json": ("; ", ";", "\n"),
    "function_tag": ("\n", ""),
    "python_list": (", ",),
}
_SPACE = Pattern(r"[ \n]{0,8}")
_STARTS_NO_CALL = Pattern(r"[^\s\[{<]")
_STARTS_CODE = Pattern(r"[A-Za-z0-9_#@]")


class LlamaGrammar(ReplyGrammar):
    def __init__(self, conversation: Conversation, vocabulary: Vocabulary, syntax: ToolPromptFormat) -> None:
        super().__init__(conversation)
        self._vocabulary = vocabulary
        self._syntax = syntax
        self._tools = conversation.callable_tools

    def reasoning(self, max_tokens: int | None) -> None:
        return None

    def calls(self) -> Block:
        if self._syntax == "json" and json_calls_need_tag(self.conversation):
            return self._tagged_calls()
        return either(self._tagged_calls(), *self._untagged_calls())

    def text_answer(self, must_speak: bool) -> Block:
        if not self._tools:
            return some_text(self._vocabulary) if must_speak else free_text(self._vocabulary)
        plainly_prose, *others = self._texts()
        return plainly_prose if must_speak else either(plainly_prose, *others)

    def text_then_calls(self, text: Block, calls: Block) -> Block:
        """After text, a JSON or Python call counts only behind the tag."""
        untagged = self._untagged_calls() if self._syntax == "function_tag" else []
        return either(sequence(text, self._tagged_calls()), *(sequence(text, each) for each in untagged))

    def _texts(self) -> list[Block]:
        """Text that the parser won't take for a call. Only at its start could a JSON or Python call be."""
        names = [tool.qualified_name for tool in self._tools]
        plainly_prose = sequence(Pattern(r"\s*"), _STARTS_NO_CALL, TextWithout((FUNCTION_TAG,)))
        other_calls = FUNCTION_TAG, *(f"[{name}(" for name in names)
        return [plainly_prose, *(TextWithout((*other_calls, *signs)) for signs in signs_of_json_calls(names))]

    def _tagged_calls(self) -> Block:
        built_in = filter(None, map(self._built_in_call, self._tools))
        return sequence(Token(self._vocabulary.control(PYTHON_TAG)), either(*self._untagged_calls(), *built_in))

    def _untagged_calls(self) -> list[Block]:
        """One for each tool that may come first. Its opening is then one piece of text, which no answer can match."""
        opening, closing = ("[", "]") if self._syntax == "python_list" else ("", "")
        # Text under a custom tool's grammar is not escaped, so only the end of the output tells where it stops.
        alone = [sequence(opening, self._call(tool), closing) for tool in self._tools if tool.is_verbatim]
        ordinary = [self._call(tool) for tool in self._tools if not tool.is_verbatim]
        more = None
        if ordinary and self.conversation.tool_choice.parallel:
            more = repeated(either(*_SEPARATORS[self._syntax]), either(*ordinary))
        return [*alone, *(sequence(opening, call, more, closing) for call in ordinary)]

    def _call(self, tool: Tool) -> Block:
        name = tool.qualified_name
        if self._syntax == "python_list":
            return self._python_call(f"{name}(", tool)
        arguments = arguments_grammar(tool, self.conversation)
        if self._syntax == "function_tag":
            return sequence(f"{FUNCTION_TAG}{name}>", arguments, END_FUNCTION_TAG)
        # The models write JSON calls on one line or indented, with or without the type.
        start = sequence("{", _SPACE, optional('"type": "function",', _SPACE), f'"name": "{name}",', _SPACE)
        return sequence(start, '"parameters": ', arguments, None if tool.is_verbatim else _SPACE, "}")

    def _python_call(self, opening: str, tool: Tool) -> Block:
        return sequence(opening, keywords_grammar(tool, self.conversation), ")")

    def _built_in_call(self, tool: Tool) -> Block | None:
        if is_search(tool):
            return self._python_call(f"{tool.name}.call(", tool)
        if tool.qualified_name == CODE_TOOL and self._takes_any_code(tool):
            # Bare code must not spell a search. Its first character is matched on its own, so what is ruled out in
            # the rest is each search's name less its first letter.
            return sequence(_STARTS_CODE, TextWithout(tuple(f"{name[1:]}.call(" for name in SEARCH_TOOLS)))
        return None

    def _takes_any_code(self, tool: Tool) -> bool:
        """Whether bare code always makes valid arguments. If not, the tool is called like any function."""
        if tool.raw:
            return not tool.is_verbatim
        schema, name = enforced_schema(tool, self.conversation).resolved(), code_parameter(tool)
        is_any_string = schema.get("properties", {}).get(name) == {"type": "string"}
        return schema == ANY_OBJECT.root or (is_any_string and set(schema["required"]) <= {name})
