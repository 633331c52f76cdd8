"""Stored responses and conversations, in SQLite or PostgreSQL. Every query is scoped to an owner."""
