"""Requests on a bare socket to a test's own server, for what an HTTP client would not do."""

import http.client
import json
import socket

from yarl import URL


def connect(server, receive_buffer=None):
    connection = socket.socket()
    if receive_buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", URL(server.url).port))
    return connection


def post_bytes(path, body, *headers):
    content = json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(content)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + content


def read_reply(connection):
    """The status and the body."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, reply.read()
