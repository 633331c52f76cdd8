"""All the sandboxes of one server."""

import asyncio

from runtime.errors import StartupError
from runtime.settings import Settings
from runtime.tools.outcome import ToolError
from runtime.tools.pool import Pool
from runtime.tools.sandbox.container import Container
from runtime.tools.sandbox.jail import Jail


class Containers:
    def __init__(self, jail: Jail, settings: Settings) -> None:
        self._jail = jail
        self._settings = settings
        self.pool: Pool[Container] = Pool(settings.sandbox_containers, settings.tool_idle_seconds)

    @classmethod
    async def open(cls, settings: Settings) -> "Containers":
        """Starts one sandbox on trial. There is no other way to run code, so a failure is a `StartupError`."""
        jail = await asyncio.to_thread(Jail, settings)
        trial = Container(jail, settings)
        try:
            await trial.run("pass")
        except ToolError as error:
            reason = str(error).rpartition("\nThe code ")[0].strip() or str(error)
            needs = "It needs bubblewrap 0.8 or later, and user namespaces (as root, CAP_SYS_ADMIN); see docs/tools.md"
            raise StartupError(f"the Python sandbox can't isolate code here: {reason}\n{needs}") from None
        finally:
            await trial.close()
        return cls(jail, settings)

    async def run(self, key: str, code: str, weight: float = 1) -> str:
        async with self.pool.use(key, lambda: Container(self._jail, self._settings), weight) as container:
            return await container.run(code)
