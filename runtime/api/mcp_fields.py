"""Checks how a request says to reach an MCP server. No message quotes a URL's path or a header, which may be secret."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated

from pydantic import StringConstraints
from yarl import URL

from parsers.errors import InvalidRequestError
from runtime.hosts import is_allowed

ServerLabel = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_TRANSPORT_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


def allowed_url(text: str, hosts: Collection[str], param: str) -> URL:
    try:
        url = URL(text)
        is_reachable = is_allowed(url, hosts)
    except ValueError:
        raise InvalidRequestError(f"{param}: this is not a URL", param) from None
    if not is_reachable:
        message = f"{param}: it has to be an http(s) URL whose host is in this server's --mcp-host list"
        raise InvalidRequestError(message, param, "host_not_allowed")
    return url


def bearer_header(token: str | None, param: str) -> dict[str, str]:
    if not _HEADER_VALUE.fullmatch(token or ""):
        raise InvalidRequestError(f"{param}: it has to be printable ASCII", param)
    return {"authorization": f"Bearer {token.removeprefix('Bearer ')}".strip()} if token else {}


def checked_headers(headers: Mapping[str, str], param: str) -> dict[str, str]:
    for name, value in headers.items():
        is_valid = _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)
        if not is_valid or name.lower() in _TRANSPORT_HEADERS:
            rule = f"each has to be printable ASCII, and none may be {', '.join(_TRANSPORT_HEADERS)}"
            raise InvalidRequestError(f"{param}: {rule}", param)
    return {name.lower(): value.strip() for name, value in headers.items()}
