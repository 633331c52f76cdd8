"""Shorthand for what gpt-oss writes."""

NEXT = "<|end|><|start|>assistant"


def think(text="Think."):
    return f"<|channel|>analysis<|message|>{text}{NEXT}"


def final(text):
    return f"<|channel|>final<|message|>{text}<|return|>"


def call(name, arguments, end="<|call|>"):
    return f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{arguments}{end}"
