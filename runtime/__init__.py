"""The Descant server. Its public surface is the `descant` command, its flags and its HTTP routes."""
