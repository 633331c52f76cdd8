"""All that depends on SGLang's internals. tests/runtime/engine/test_sglang_internals.py notices when they move.

Stock SGLang sends each step's output to a detokenizer process and on to a tokenizer manager, which wakes one task
per request. Here no detokenizer starts. Each scheduler sends a small `Step` to the detokenizer's address, where
Descant listens. The tokenizer manager still admits and aborts requests, and hears of each one's first and last
step, which keeps its metrics, traces and clean-up right.

SGLang is imported inside functions, so that a mistyped flag fails before the slow half of it has loaded.
"""
