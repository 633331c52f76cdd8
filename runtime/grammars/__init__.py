"""Turns what a request asks for into the engine's grammar, without letting a client's schema harm the server."""
