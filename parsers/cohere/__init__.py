"""Cohere's Command models."""

from parsers.format import Format, ModelFiles


class Command3(Format):
    name = "command3"

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        return {"<|START_RESPONSE|>", "<|START_ACTION|>"} <= files.vocabulary.controls.keys()


class Command4(Format):
    name = "command4"

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        return {"<|START_TEXT|>", "<|START_ACTION|>"} <= files.vocabulary.controls.keys()
