import pytest

from parsers.format import FormatSettings
from parsers.registry import load_format
from parsers.tokens.markup import encode_markup
from tests.support import cohere
from tests.support.parsing import model_files, parse, respell

NAMES = {"think": "THINKING", "act": "ACTION", "result": "TOOL_RESULT"}


class Model:
    """Tests write control tokens short: `«think»…«/think»`, `«text»`, `«act»`, `«result»` and `«end»`."""

    def __init__(self, name):
        self.name, self.folder = name, cohere.model_folder(name)
        self.format = load_format(model_files(self.folder), FormatSettings())
        self.vocabulary = self.format.vocabulary
        self.spellings = {"«end»": "<|END_OF_TURN_TOKEN|>", "«eos»": "<EOS_TOKEN>", "«pad»": "<PAD>"}
        self.spellings["«text»"], self.spellings["«/text»"] = cohere.ANSWER[name]
        for short, long in NAMES.items():
            self.spellings |= {f"«{short}»": f"<|START_{long}|>", f"«/{short}»": f"<|END_{long}|>"}

    def spell(self, markup):
        for short, spelling in self.spellings.items():
            markup = markup.replace(short, spelling)
        return markup

    def encode(self, markup):
        return list(encode_markup(self.spell(markup), self.vocabulary))

    def output(self, markup):
        """What the model generates for a whole turn: Command 4's prompt has already opened the reasoning."""
        if self.name == "command4":
            markup = markup.removeprefix("«think»") if markup.startswith("«think»") else "«/think»" + markup
        return self.encode(markup)

    def bytewise(self, tokens):
        return respell(self.vocabulary, tokens)

    def parse(self, conversation, markup, cut_off=False):
        """Reads the turn as it is tokenized and a byte at a time, which must agree."""
        tokens = self.output(markup)
        parsed = parse(self.format.parser(conversation), tokens, cut_off)
        assert parse(self.format.parser(conversation), self.bytewise(tokens), cut_off) == parsed
        return parsed

    def finished_parser(self, conversation, tokens, cut_off=False):
        parser = self.format.parser(conversation)
        parse(parser, tokens, cut_off)
        return parser

    def prompt(self, conversation):
        return self.vocabulary.decode(self.format.render(conversation))


@pytest.fixture(scope="package", params=["command3", "command4"])
def model(request):
    return Model(request.param)
