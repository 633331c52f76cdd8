"""The life of the process: its flags, the stages of its start, and its drain."""
