"""Holds a model to what a request asks for, with llguidance.

A format describes its reply in `blocks`, by filling in a `reply.ReplyGrammar`. `contents` supplies what the caller
wrote: a schema, after the pre-pass in `schema`, or a custom tool's grammar. `lark` writes the whole for the engine.
"""
