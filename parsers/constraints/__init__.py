"""What the formats' grammars share: structural-tag building blocks, and checks on callers' schemas."""
