"""The loop that generates, runs the server's tools and compacts. It knows no API.

An API reads its request into an `Assignment` and gives that to an `AgentLoop`, with a `Writer` for the reply. From
there calls only run downwards: `loop.py` decides what comes next, `reply.py` sorts what the model writes, `calls.py`
runs the tools, and each of them tells the writer.
"""
