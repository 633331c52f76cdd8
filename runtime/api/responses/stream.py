from fastapi import Response

from runtime.responses.background import Relay
from runtime.transport.sse import EventStream


class ResponseStream(EventStream):
    async def send_relayed(self, relay: Relay, start: int) -> Response:
        await self.relay(relay(self, start))
        return await self.close()

    async def close(self) -> Response:
        """Open Responses demands this last line, which OpenAI's own streams don't have."""
        if self._exchange.settings.reasoning_events == "open-responses":
            self.send_data(b"[DONE]")
        return await super().close()
