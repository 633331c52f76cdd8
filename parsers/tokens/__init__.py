"""Between text and token ids: vocabularies, their encoders, and prompts that keep control tokens apart from text."""
