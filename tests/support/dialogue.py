"""A client that sends its whole history with each request, on any API, and reads what the server logged of it."""

import json
import secrets

from tests.support import messages, servers, wire

APIS = "chat", "responses", "messages"


def long_text(words=300):
    return " ".join(secrets.token_hex(2) for _ in range(words))


def logged(server, request_id):
    def find():
        lines = (json.loads(line) for line in server.log().split("\n")[:-1] if request_id in line)
        return next(lines, None)

    return servers.eventually(find)


class Dialogue:
    def __init__(self, server, api, question, headers=None):
        self.server, self.api, self.headers = server, api, headers or {}
        self.system = "Be brief."
        self.turns = [{"role": "user", "content": question}]

    def step(self, **fields):
        """Sends a request, answers the reply, and returns the request's log line."""
        http = self.server.http
        if self.api == "messages":
            fields |= {"system": self.system, "tools": [messages.FIND]}
            response = messages.send(http, self.turns, self.headers, **fields)
        else:
            turns = [{"role": "system", "content": self.system}, *self.turns]
            path, body = wire.request_for(self.api, turns, tools=wire.tools(self.api, "find"), **fields)
            response = http.post(path, json=body, headers=self.headers)
        assert response.status_code == 200, response.text
        self.reply = response.json()
        added, results = self._reply_and_results()
        self.turns += [*added, *(results or [{"role": "user", "content": "Go on."}])]
        return logged(self.server, response.headers["x-request-id"])

    def _reply_and_results(self):
        if self.api == "chat":
            message = self.reply["choices"][0]["message"]
            calls = message.get("tool_calls") or []
            return [message], [{"role": "tool", "tool_call_id": call["id"], "content": "Found."} for call in calls]
        if self.api == "responses":
            ids = [item["call_id"] for item in self.reply["output"] if "call_id" in item]
            return self.reply["output"], [
                {"type": "function_call_output", "call_id": i, "output": "Found."} for i in ids
            ]
        reply, results = messages.answered(self.reply)
        return [reply], [results] if results["content"] else []
