"""What outlasts a request: the stores, the sealer, the tools, the responses running here, and their upkeep."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from runtime.generation.recorder import Recorder
from runtime.prompting.sealing import Sealer, key_id
from runtime.responses.run import Run
from runtime.settings import Settings
from runtime.store.adoptions import AdoptionStore
from runtime.store.approvals import ApprovalStore
from runtime.store.conversations import ConversationStore
from runtime.store.database import Database, StoreUnavailableError
from runtime.store.keys import KeyStore, data_folder, own_key
from runtime.store.recordings import RecordingStore
from runtime.store.responses import LEASE_SECONDS, ResponseStore
from runtime.telemetry.logs import log
from runtime.telemetry.metrics import Metrics
from runtime.tenants.registry import Tenants
from runtime.tools.toolbox import Toolbox

POLL_SECONDS = 0.25
_RETRY_SECONDS = 1
_ADOPTIONS_SECONDS = 2
_PURGE_SECONDS = 600
_RECORDING_SECONDS = 0.5
_LAST_RECORDING_SECONDS = 5
_DAY = 86400


class Backend:
    def __init__(self, settings: Settings, toolbox: Toolbox, tenants: Tenants, metrics: Metrics) -> None:
        self._database = Database(settings.store or f"sqlite:///{data_folder() / 'responses.db'}")
        retention = settings.retention_days * _DAY
        conversation_retention = settings.conversation_retention_days and settings.conversation_retention_days * _DAY
        record_retention = settings.record_days * _DAY
        self._purge_seconds = min(_PURGE_SECONDS, retention, record_retention, conversation_retention or retention)
        self._keys = KeyStore(self._database)
        self._tenants = tenants
        self._adoptions = AdoptionStore(self._database)
        self._unpublished_key = None if settings.encryption_keys else own_key()
        self._tasks: set[asyncio.Task[None]] = set()
        self.responses = ResponseStore(self._database, retention)
        self.conversations = ConversationStore(self._database, conversation_retention)
        self.approvals = ApprovalStore(self._database, retention)
        self.recordings = RecordingStore(self._database, record_retention, settings.record_mb << 20)
        self.recorder = Recorder(self.recordings, metrics) if settings.record_sessions else None
        secrets = settings.encryption_keys or [str(self._unpublished_key)]
        self.sealer = Sealer(secrets, self._keys.find, tenants.former_owners)
        self.toolbox = toolbox
        self.running: dict[str, Run] = {}

    @classmethod
    async def open(cls, settings: Settings, metrics: Metrics, tenants: Tenants) -> "Backend":
        toolbox = Toolbox(settings, metrics)
        await toolbox.open()
        backend = cls(settings, toolbox, tenants, metrics)
        with contextlib.suppress(StoreUnavailableError):
            await backend._database.migrate()
            await backend._publish_key()
            await backend.share_adoptions()
        tenants.check_own_keys()
        if tenants.file:
            backend._repeat(backend.share_adoptions, _ADOPTIONS_SECONDS)
        if backend.recorder:
            backend._repeat(backend.recorder.write_waiting, _RECORDING_SECONDS)
        backend._repeat(backend._publish_key, _RETRY_SECONDS)
        backend._repeat(backend._renew_leases, LEASE_SECONDS / 4)
        backend._repeat(backend._serve_other_replicas, POLL_SECONDS)
        backend._repeat(backend._purge, backend._purge_seconds)
        return backend

    def track(self, run: Run) -> None:
        """Until it has concluded, its lease is renewed, and it can be followed and cancelled."""
        self.running[run.id] = run
        run.concluded.add_done_callback(lambda _: self.running.pop(run.id))

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def share_adoptions(self) -> None:
        """Tells the other replicas which keys the tenants have adopted here, and learns theirs."""
        unsaved, untried = dict(self._tenants.unsaved_adoptions), list(self._tenants.untried_adoptions)
        try:
            if unsaved:
                await self._adoptions.add(unsaved)
            self._tenants.note_adoptions(await self._adoptions.all())
        finally:
            for former_owner in untried:
                self._tenants.untried_adoptions.pop(former_owner, None)

    async def close(self) -> None:
        if self.recorder:
            with contextlib.suppress(StoreUnavailableError, TimeoutError):
                await asyncio.wait_for(self.recorder.write_waiting(), _LAST_RECORDING_SECONDS)
        for task in self._tasks:
            task.cancel()
        await self.toolbox.close()
        await self._database.close()

    def _repeat(self, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
        async def forever() -> None:
            while True:
                pause = seconds
                try:
                    await chore()
                except StoreUnavailableError:  # The database has logged it.
                    pause = _RETRY_SECONDS
                except Exception:
                    log.exception("The store's upkeep failed")
                await asyncio.sleep(pause)

        self.spawn(forever())

    async def _publish_key(self) -> None:
        if self._unpublished_key:
            await self._keys.publish(key_id(self._unpublished_key), self._unpublished_key)
            self._unpublished_key = None

    async def _renew_leases(self) -> None:
        if self.running:
            await self.responses.renew_leases(list(self.running))

    async def _serve_other_replicas(self) -> None:
        """A replica that is asked to cancel or stream a response that runs here leaves a note in the store."""
        background = {run.id: run for run in self.running.values() if run.log}
        if not background:
            return
        requests = await self.responses.replica_requests(list(background))
        for response_id, request in requests.items():
            if request.cancel:
                background[response_id].loop.cancel("cancelled")
            elif request.events:
                await background[response_id].store_events()

    async def _purge(self) -> None:
        await self.responses.purge()
        await self.conversations.purge()
        await self.approvals.purge()
        await self.recordings.purge()
