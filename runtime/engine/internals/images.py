"""Has the engine read an image as the model's own processor writes it, and all else by the ids that it was given.

A prompt comes with one placeholder for each image. SGLang decodes it, and the processor encodes that text again, with
the image's tokens in each placeholder's place. Then SGLang does one of two things, and each loses something:

- It goes back to the given ids and only repeats the placeholder. The tokens that the processor puts round an image are
  lost, and two of Gemma 4's images run into one.
- It keeps the processor's ids. A reply that the model wrote in unusual tokens is spelled anew, and misses the cache.

Here the processor's ids are kept, and each stretch of text that it has left alone gets its given ids back.
"""

import dataclasses
import itertools
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from runtime.engine.internals.hooks import wrap

_PROCESSOR = "multimodal.processors.base_processor.BaseMultimodalProcessor"


def keep_images_whole() -> None:
    """For the tokenizer manager."""
    wrap(f"{_PROCESSOR}.process_and_combine_mm_data", _without_repeating_placeholders)
    wrap(f"{_PROCESSOR}._process_and_collect_mm_items", _with_given_text)


def leave_padding_out_of_images() -> None:
    """For each scheduler. SGLang adds the patches that pad an image of Gemma 4's to its first token."""
    wrap("models.gemma4_vision.Gemma4VisionPooler.forward", _pool_without_padding)


def _pool_without_padding(pool: Callable[..., Any], pooler: Any, *arguments: Any, **options: Any) -> Any:
    pooler.mask_pad_before_pool = True
    return pool(pooler, *arguments, **options)


def with_given_text(processed: Sequence[int], given: Sequence[int], tokenizer: Any) -> list[int]:
    """`processed`, with the ids of `given` wherever both have the same text between two added tokens.

    Some tokenizers, such as Qwen's, normalise what they encode. A model may still write an accent as a token of its
    own, so texts are compared in a normal form.
    """
    added = set(tokenizer.get_added_vocab().values())

    def stretches(tokens: Sequence[int]) -> Iterator[tuple[str | None, list[int]]]:
        for is_added, group in itertools.groupby(tokens, added.__contains__):
            stretch = list(group)
            yield None if is_added else unicodedata.normalize("NFKC", tokenizer.decode(stretch)), stretch

    awaited = deque((text, stretch) for text, stretch in stretches(given) if text is not None)
    tokens = []
    for text, stretch in stretches(processed):
        # Beside an image, a processor may lengthen a stretch or write a new one.
        if text is not None and awaited and awaited[0][0] in text:
            given_text, given_stretch = awaited.popleft()
            tokens += given_stretch if given_text == text else stretch
        else:
            tokens += stretch
    return tokens


def _without_repeating_placeholders(
    combine: Callable[..., Any], processor: Any, /, loaded: Any, *more: Any, **options: Any
) -> Any:
    """SGLang repeats placeholders only if it has the given ids here. It passes unknown options on to `collect`."""
    if loaded.input_ids and loaded.images and not processor.preserve_processor_input_ids:
        options["given_ids"] = loaded.input_ids
        loaded = dataclasses.replace(loaded, input_ids=None)
    return combine(processor, loaded, *more, **options)


def _with_given_text(
    collect: Callable[..., Any], processor: Any, /, *arguments: Any, given_ids: list[int] | None = None, **options: Any
) -> Any:
    items, tokens, output = collect(processor, *arguments, **options)
    if given_ids:
        _, tokenizer = processor._resolve_processor(options.get("processor"))  # Each of its threads has its own.
        tokens = tokens.new_tensor(with_given_text(tokens.tolist(), given_ids, tokenizer))
    return items, tokens, output
