"""The syntaxes in which models write tool calls as text. Each one reads, writes and constrains."""
