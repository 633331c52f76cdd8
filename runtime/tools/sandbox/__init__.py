"""Stateful CPython under bubblewrap."""
