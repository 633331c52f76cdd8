from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from parsers.conversation import Json
from runtime.store.entries import ItemPage


class Paging(BaseModel):
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None

    @property
    def newest_first(self) -> bool:
        return self.order == "desc"


PagingQuery = Annotated[Paging, Query()]


def item_list(page: ItemPage) -> Json:
    return {
        "object": "list",
        "data": [listed.item for listed in page.items],
        "has_more": page.has_more,
        "first_id": page.items[0].item_id if page.items else None,
        "last_id": page.items[-1].item_id if page.items else None,
    }
