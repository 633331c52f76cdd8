import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from runtime.engine.internals.collector import collecting_afterwards
from runtime.engine.internals.hub import accept_missing_hub_files


class _BriefParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """SGLang's own parser would bury the message under hundreds of lines of usage."""
        raise ValueError(message)


@collecting_afterwards()
def parse_engine_flags(argv: Sequence[str]) -> Any:
    """Raises `ValueError` for a flag that SGLang doesn't take."""
    from sglang.srt.plugins import load_plugins
    from sglang.srt.server_args import ServerArgs, prepare_server_args

    load_plugins()
    parser = _BriefParser()
    ServerArgs.add_cli_args(parser)
    parser.parse_args(argv)
    server_args = prepare_server_args(list(argv))
    accept_missing_hub_files()
    return server_args
