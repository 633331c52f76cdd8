from collections.abc import Collection

from yarl import URL


def is_allowed(url: URL, hosts: Collection[str]) -> bool:
    """Each of `hosts` is `HOST`, for all its ports, or `HOST:PORT`. An IPv6 address is in brackets."""
    host = url.host_subcomponent
    return url.scheme in ("http", "https") and (host in hosts or f"{host}:{url.port}" in hosts)
