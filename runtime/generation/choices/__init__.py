"""One sample's way from the engine's tokens to its items."""
