"""Responses over WebSocket.

A `Session` reads a connection's messages and hands each to a `Lane`. A lane runs its creates one after another, each as
an ordinary response, and `Memory` holds the latest of each lane so that the next create can send only its new items.
"""
