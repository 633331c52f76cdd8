"""From a conversation to the items of each choice: prompts, stop strings, usage and aborts."""
