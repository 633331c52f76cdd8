def ignore_tekken_files() -> None:
    """Mistral's checkpoints have a `tekken.json` beside their `tokenizer.json`, and transformers prefers it.

    llguidance can't read the tokenizer that comes of it. That one also encodes `[INST]` as plain text, which would
    garble any prompt that is encoded again for its images. So SGLang reads `tokenizer.json`, as Descant does.
    """
    from transformers.models.auto import tokenization_auto

    vars(tokenization_auto)["_use_mistral_format"] = lambda *_, **__: False
