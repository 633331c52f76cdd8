"""Model formats: a conversation to token ids, and token ids to events. No I/O, asyncio, torch or sglang."""
