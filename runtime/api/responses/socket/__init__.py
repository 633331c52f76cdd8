"""Responses over WebSocket.

A `SocketSession` reads a connection's messages and hands each to a `Lane`. A lane runs its creates one after another,
each as an ordinary response. `Memory` holds the latest of each lane, so that the next create sends only its new items.
"""
