"""Descant with its cycle collector off, so that a test can ask which of its objects only that collector would free."""

import gc
import json
import re
import signal
import sys
from collections import Counter

from runtime.launch import main
from tests.support.servers import eventually

COMMAND = (sys.executable, "-m", "tests.support.garbage")
_REPORT = re.compile(r"^Garbage: (.*)$", re.MULTILINE)


def collect(server):
    """Counts, by class, since the last call."""
    before = len(_REPORT.findall(server.log()))
    server.process.send_signal(signal.SIGUSR2)
    return json.loads(eventually(lambda: _REPORT.findall(server.log())[before:])[0])


def _report(*_):
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(0)
    own = (type(each) for each in gc.garbage if str(type(each).__module__).startswith(("runtime.", "parsers.")))
    counts = Counter(kind.__name__ for kind in own)
    gc.garbage.clear()
    gc.collect()
    print(f"Garbage: {json.dumps(counts)}", flush=True)


if __name__ == "__main__":
    gc.disable()
    signal.signal(signal.SIGUSR2, _report)
    main()
