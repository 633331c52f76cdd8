from runtime.api.responses.socket.messages import LaneName
from runtime.api.responses.socket.response import SocketResponse


class Memory:
    """The latest response of each lane. Past the connection's capacity, those that ended first are forgotten."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._latest: dict[LaneName, SocketResponse] = {}
        """In the order in which they ended."""

    def latest_of(self, lane: LaneName) -> SocketResponse | None:
        return self._latest.get(lane)

    def find(self, response_id: object) -> SocketResponse | None:
        return next((response for response in self._latest.values() if response.id == response_id), None)

    def keep(self, lane: LaneName, response: SocketResponse) -> None:
        self.forget(lane, "its lane has gone on without it")
        self._latest[lane] = response
        while len(self._latest) > 1 and sum(kept.size for kept in self._latest.values()) > self._capacity:
            self.forget(next(iter(self._latest)), "the connection has no more room for the response")

    def forget(self, lane: LaneName, reason: str) -> None:
        if response := self._latest.pop(lane, None):
            response.return_steers(reason)

    def forget_all(self, reason: str) -> None:
        for lane in list(self._latest):
            self.forget(lane, reason)
