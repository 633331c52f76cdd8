"""What only the Responses API has: numbered events, the commit, and background work. Nothing here knows HTTP."""
