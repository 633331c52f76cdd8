"""`python -m runtime.launch`, also installed as `descant`."""

import gc
import os
import sys
from collections.abc import Sequence

from runtime.engine.children import die_with_parent_if_spawned

# Each of SGLang's processes imports this module first, so it imports little itself.
die_with_parent_if_spawned()


def main(argv: Sequence[str] | None = None) -> None:
    from runtime.process.flags import parse_flags
    from runtime.telemetry import logs

    settings, notices = parse_flags(sys.argv[1:] if argv is None else argv)
    logs.configure(settings.log_level or "info")
    for notice in notices:
        logs.log.warning("%s", notice)

    gc.disable()  # What imports make lasts, and looking through it again and again would take a quarter of their time.
    import uvloop

    from runtime.process.server import serve

    gc.freeze()
    gc.enable()
    status = uvloop.run(serve(settings))
    sys.stderr.flush()
    # A normal exit would wait for, or crash in, a thread that is still importing torch or loading weights.
    os._exit(status)


if __name__ == "__main__":
    main()
