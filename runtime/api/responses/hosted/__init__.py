"""The tools of the Responses API that have a type of their own: those that the server runs, and `shell` and its kin.

The model knows only functions, calls and results. So each such tool is shown as functions (`offer.py`), a call to one
is written as its own kind of item (`listener.py`, `calls.py`), and such items in a history are read back as calls and
results (`history.py`). `runner.py` runs the calls between a response's generations.
"""
