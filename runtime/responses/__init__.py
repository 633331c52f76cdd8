"""The life of a response: its loop of generations, its events and its commit. Nothing here knows HTTP."""
