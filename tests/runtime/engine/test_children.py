import sys

import pytest

from runtime.engine.children import in_parent_thread
from runtime.errors import StartupError


async def test_an_exit_in_the_loading_thread_ends_the_start_up():
    with pytest.raises(StartupError, match="exited with 3"):
        await in_parent_thread(lambda: sys.exit(3))
