"""Token ids in, token ids out: SGLang, embedded or over HTTP."""
