from collections.abc import Iterable
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from parsers.conversation import Json
from runtime.errors import not_found
from runtime.store.history import Entry


class Paging(BaseModel):
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None

    def page(self, entries: Iterable[Entry]) -> Json:
        items = [entry.item for entry in entries][:: 1 if self.order == "asc" else -1]
        if self.after:
            # The last match, so that paging ends even where a client gave two items one id.
            start = {item["id"]: position for position, item in enumerate(items, 1)}.get(self.after)
            if start is None:
                raise not_found("item", self.after, "after")
            items = items[start:]
        return item_list(items[: self.limit], has_more=len(items) > self.limit)


PagingQuery = Annotated[Paging, Query()]


def item_list(items: list[Json], has_more: bool = False) -> Json:
    ends = {"first_id": items[0]["id"] if items else None, "last_id": items[-1]["id"] if items else None}
    return {"object": "list", "data": items, "has_more": has_more} | ends
