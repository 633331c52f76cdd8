"""The formats' options, as requests give them.

Any option can be given in `chat_template_kwargs`. Some also have a request field of their own, which the APIs declare
by inheriting from `OptionFields`, without knowing what they mean.
"""

from parsers.conversation import Json
from parsers.llama.options import LlamaOptions


class OptionFields(LlamaOptions):
    def given_options(self) -> Json:
        return self.model_dump(include=set(OptionFields.model_fields), exclude_none=True)
