"""The operator's lists of hosts that a request may make the server contact, and the address that it listens on."""

import ipaddress
import socket
from collections.abc import Collection

from yarl import URL


def host_entry(text: str) -> str:
    """`HOST` or `HOST:PORT`, spelled as `is_allowed` compares it. Raises `ValueError` if it is neither."""
    is_bare_ipv6 = text.count(":") > 1 and "[" not in text
    url = URL(f"http://[{text}]" if is_bare_ipv6 else f"http://{text}")
    if not url.host or set("/*@?#, ") & set(text):
        raise ValueError(text)
    port = "" if url.explicit_port is None else f":{url.explicit_port}"
    return f"{url.host_subcomponent}{port}"


def is_allowed(url: URL, hosts: Collection[str]) -> bool:
    """Each of `hosts` is a `host_entry`. One without a port allows all its ports."""
    host = url.host_subcomponent
    return url.scheme in ("http", "https") and (host in hosts or f"{host}:{url.port}" in hosts)


def is_loopback(listening_host: str) -> bool:
    """Whether only this machine can reach a server that listens there."""
    try:
        addresses = [address[0] for *_, address in socket.getaddrinfo(listening_host, None)]
    except socket.gaierror:
        return False
    return all(ipaddress.ip_address(address).is_loopback for address in addresses)
