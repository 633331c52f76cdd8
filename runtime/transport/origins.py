"""Keeps web pages from using a server that their visitor's browser can reach.

A page needs no permission to POST plain text to another origin, or to open a WebSocket there. It can't read the reply
to the POST, but the tools would run. So a request that a browser marks as coming from elsewhere is refused.

A page can also become the server's own origin, if its owner points the page's name at the server's address. That is DNS
rebinding, and it shows in `Host`. So a server without a key trusts only names that no stranger's DNS can answer for.

Neither gives a page the key, so with one only WebSockets are checked, in case a proxy adds the key to them.
"""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from runtime.errors import ApiError
from runtime.hosts import is_loopback
from runtime.settings import Settings

_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa")


class Origins:
    def __init__(self, settings: Settings, has_keys: bool) -> None:
        self._listed = set(settings.cors_origins)
        self._own_names = {settings.host.lower(), *(_name_in(origin) for origin in settings.cors_origins)}
        self._has_keys = has_keys
        self._is_on_loopback = is_loopback(settings.host)

    def check(self, headers: Mapping[bytes, bytes], is_public: bool = False) -> None:
        """Any page may link to a route that `is_public`."""
        if "*" in self._listed or (self._has_keys and b"sec-websocket-key" not in headers):
            return
        origin, host, site = (_text(headers, name) for name in (b"origin", b"host", b"sec-fetch-site"))
        if origin in self._listed:
            return
        if origin and origin.partition("://")[2] != host and site != "same-origin":  # A proxy may have changed `Host`.
            raise ApiError(403, "origin_not_allowed", f"pages from {origin[:200]!r} need a --cors-origin on the server")
        if not origin and site in ("cross-site", "same-site") and not is_public:
            raise ApiError(403, "origin_not_allowed", "a page from another site can't load this, or link to it")
        # A page's GET looks like any client's. Off loopback, clients use public names as a matter of course.
        may_be_rebound = not self._has_keys and (self._is_on_loopback or origin)
        if may_be_rebound and not self._is_trusted(_name_in(f"//{host}")):
            advice = "give the server an --api-key, or that name in a --cors-origin"
            raise ApiError(403, "origin_not_allowed", f"the Host {host[:200]!r} may be a stranger's; {advice}")

    def _is_trusted(self, name: str) -> bool:
        if name in self._own_names or name.endswith(_PRIVATE_DOMAINS) or "." not in name:
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _text(headers: Mapping[bytes, bytes], name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1").lower()


def _name_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return url
