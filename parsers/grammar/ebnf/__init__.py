"""Writes blocks as xgrammar's EBNF, for an engine that doesn't run llguidance.

xgrammar's own readers of schemas and regular expressions leave out what they can't do, and it takes a control token
for the text that it spells. So it gets only plain rules. `json_values` spells a schema as blocks, and all text under a
condition becomes a finite automaton, in which no control token can be spelled. What can't be written so is refused.
"""
