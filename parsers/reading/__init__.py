"""What the `template` and `llama3` formats share: their calls are written as text, so they are read as text."""
