"""Notices for people and one JSON line per request, both on standard error. Neither ever holds a prompt."""

import functools
import logging
import sys
import threading

import orjson

from parsers.conversation import Json

log = logging.getLogger("descant")
_notice_lock = threading.Lock()


def configure(level: str) -> None:
    """Descant has a handler of its own, because SGLang replaces the root logger's."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("descant: %(message)s"))
    log.addHandler(handler)
    log.setLevel(level.upper())
    log.propagate = False


def notice_once(message: str) -> None:
    with _notice_lock:  # The cache alone would let in every thread that comes before the first has returned.
        _notice_unless_given(message)


@functools.lru_cache(maxsize=256)
def _notice_unless_given(message: str) -> None:
    log.warning("%s", message)


def log_request(fields: Json) -> None:
    if log.isEnabledFor(logging.INFO):
        sys.stderr.write(orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE).decode())
