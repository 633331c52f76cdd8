"""Recorded sessions.

A step's prompt is packed against that of its `base`, an earlier step, so it can't be read without that one. Steps that
rest on each other form a *chain*, which is deleted whole. A session is all the chains that have its id.

An `owner` of None stands for the admin, who sees every tenant's sessions.
"""

import asyncio
import hashlib
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson
import sqlalchemy as sa

from parsers.conversation import Json
from runtime.errors import ApiError
from runtime.store.adoptions import is_owned_by
from runtime.store.database import Database, Store, insert_if_new, is_identifier, transaction
from runtime.store.schema import recorded_chains as chains
from runtime.store.schema import recorded_steps as steps
from runtime.tenants.tenant import Tenant

_ROW_BYTES = 300
"""About what a row's other columns and its index entries take."""
_CHAINS_PER_DELETION = 32
"""Responses wait while a deletion has SQLite's lock."""
_CHAINS_PER_RETENTION = 8
"""A chain expires with its last step, so it takes steps only for this part of the time for which they are kept."""
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(slots=True)
class ChainSize:
    steps: int = 0
    bytes: int = 0


@dataclass(slots=True)
class RecordedStep:
    tenant: Tenant
    session: str
    chain: str
    """The id of the chain's first step."""
    base: str | None
    ended_at: float
    summary: Json
    """What a list of steps shows of it."""
    prompt: bytes
    outputs: bytes


@dataclass(slots=True)
class StoredStep:
    summary: Json
    prompts: list[bytes]
    """From the chain's first step to this one."""
    outputs: bytes


def _one_at_a_time(
    read: "Callable[Concatenate[RecordingStore, P], Coroutine[Any, Any, T]]",
) -> "Callable[Concatenate[RecordingStore, P], Coroutine[Any, Any, T]]":
    """For a read that may go through all of a tenant's chains. Responses need the database's other connections."""

    async def run(store: "RecordingStore", /, *args: P.args, **kwargs: P.kwargs) -> T:
        async with store.reading:
            return await read(store, *args, **kwargs)

    return run


class RecordingStore(Store):
    def __init__(self, database: Database, retention_seconds: float, most_bytes: int) -> None:
        self.database = database
        self.most_bytes = most_bytes
        self.reading = asyncio.Lock()
        self._retention_seconds = retention_seconds

    @transaction("read")
    def open_chains(self, connection: sa.Connection, chain_ids: Collection[str]) -> dict[str, ChainSize]:
        """Those that still exist, and are young enough to take steps."""
        is_young = chains.c.started_at > time.time() - self._retention_seconds / _CHAINS_PER_RETENTION
        query = sa.select(chains.c.id, chains.c.steps, chains.c.bytes).where(chains.c.id.in_(chain_ids), is_young)
        return {row.id: ChainSize(row.steps, row.bytes) for row in connection.execute(query)}

    @transaction("write")
    def add(self, connection: sa.Connection, recorded: Sequence[RecordedStep]) -> int:
        """Returns the bytes added. A step whose chain has just been deleted goes with it."""
        added = 0
        for step in recorded:
            summary = orjson.dumps(step.summary)
            size = len(summary) + len(step.prompt) + len(step.outputs) + _ROW_BYTES
            if step.base is None:
                insert_if_new(connection, chains, [_empty_chain(step)])
            grown = {
                "ended_at": step.ended_at,
                "steps": chains.c.steps + 1,
                "misses": chains.c.misses + int(step.summary["miss"] is not None),
                "bytes": chains.c.bytes + size,
            }
            if connection.execute(sa.update(chains).filter_by(id=step.chain).values(grown)).rowcount:
                row = {"id": step.summary["id"], "chain": step.chain, "base": step.base, "summary": summary}
                row |= {"started_at": step.summary["started_at"], "prompt": step.prompt, "outputs": step.outputs}
                connection.execute(sa.insert(steps), row)
                added += size
        return added

    @_one_at_a_time
    @transaction("read")
    def list_sessions(
        self, connection: sa.Connection, owner: str | None, name: str | None, after: str | None, count: int
    ) -> list[Json]:
        """By their start, which doesn't change between two pages."""
        query = self._sessions(owner)
        order = sa.func.min(chains.c.started_at), chains.c.session_id
        if name is not None:
            query = query.where(chains.c.session == name if is_identifier(name) else sa.false())
        if after is not None:
            query = query.having(sa.tuple_(*order) < (self._session(connection, owner, after)["started_at"], after))
        return [_described(row) for row in connection.execute(query.order_by(*map(sa.desc, order)).limit(count))]

    @_one_at_a_time
    @transaction("read")
    def list_steps(
        self, connection: sa.Connection, owner: str | None, session_id: str, after: str | None, count: int
    ) -> tuple[Json, list[Json]]:
        session = self._session(connection, owner, session_id)
        order = steps.c.started_at, steps.c.id
        query = sa.select(steps.c.summary).join(chains).where(self._is_visible(owner, session_id))
        if after is not None:
            query = query.where(
                sa.tuple_(*order) > (self._step(connection, owner, session_id, after).started_at, after)
            )
        return session, [orjson.loads(summary) for summary in connection.scalars(query.order_by(*order).limit(count))]

    @transaction("read")
    def get_step(self, connection: sa.Connection, owner: str | None, session_id: str, step_id: str) -> StoredStep:
        step = self._step(connection, owner, session_id, step_id)
        query = sa.select(steps.c.id, steps.c.base, steps.c.prompt).filter_by(chain=step.chain)
        chain = {row.id: row for row in connection.execute(query)}
        if step_id not in chain:  # Another transaction has just deleted it.
            raise _not_found("step", step_id)
        path = [chain[step_id]]
        while path[-1].base:
            path.append(chain[path[-1].base])
        return StoredStep(orjson.loads(step.summary), [row.prompt for row in reversed(path)], step.outputs)

    async def delete_session(self, owner: str | None, session_id: str) -> None:
        await self._delete_in_parts(await self._chains_of(owner, session_id))

    async def purge(self) -> None:
        await self._delete_in_parts(await self._surplus_chains())

    async def _delete_in_parts(self, chain_ids: Sequence[str]) -> None:
        for start in range(0, len(chain_ids), _CHAINS_PER_DELETION):
            await self._delete_chains(chain_ids[start : start + _CHAINS_PER_DELETION])

    @_one_at_a_time
    @transaction("read")
    def _chains_of(self, connection: sa.Connection, owner: str | None, session_id: str) -> list[str]:
        self._session(connection, owner, session_id)
        return list(connection.scalars(sa.select(chains.c.id).filter_by(session_id=session_id)))

    @transaction("read")
    def _surplus_chains(self, connection: sa.Connection) -> list[str]:
        """The expired ones. Then, while too much is left, the oldest of the tenant that has the most."""
        is_expired = chains.c.ended_at < time.time() - self._retention_seconds
        surplus = list(connection.scalars(sa.select(chains.c.id).where(is_expired)))
        by_owner = sa.select(chains.c.owner, sa.func.sum(chains.c.bytes)).where(~is_expired).group_by(chains.c.owner)
        sizes = Counter({owner: int(size) for owner, size in connection.execute(by_owner)})
        excess = sizes.total() - self.most_bytes
        oldest: dict[str, deque[sa.Row[Any]]] = {}
        while excess > 0:
            owner = max(sizes, key=sizes.__getitem__)
            if owner not in oldest:
                query = sa.select(chains.c.id, chains.c.bytes).where(chains.c.owner == owner, ~is_expired)
                enough = excess // _ROW_BYTES + 1
                oldest[owner] = deque(connection.execute(query.order_by(chains.c.ended_at).limit(enough)))
            if not oldest[owner]:  # Another replica is purging too.
                break
            chain = oldest[owner].popleft()
            surplus.append(chain.id)
            sizes[owner] -= chain.bytes
            excess -= chain.bytes
        return surplus

    @transaction("exclusive")
    def _delete_chains(self, connection: sa.Connection, chain_ids: Sequence[str]) -> None:
        connection.execute(sa.delete(chains).where(chains.c.id.in_(chain_ids)))

    def _is_visible(self, owner: str | None, session_id: str | None = None) -> sa.ColumnElement[bool]:
        conditions = [chains.c.ended_at >= time.time() - self._retention_seconds]
        if owner is not None:
            conditions.append(is_owned_by(chains, owner))
        if session_id is not None:
            conditions.append(chains.c.session_id == session_id if is_identifier(session_id) else sa.false())
        return sa.and_(*conditions)

    def _sessions(self, owner: str | None, session_id: str | None = None) -> sa.Select[Any]:
        columns = [
            chains.c.session_id.label("id"),
            *(sa.func.max(chains.c[name]).label(name) for name in ("session", "tenant", "model", "ended_at")),
            sa.func.min(chains.c.started_at).label("started_at"),
            *(sa.func.sum(chains.c[name]).label(name) for name in ("steps", "misses")),
        ]
        return sa.select(*columns).where(self._is_visible(owner, session_id)).group_by(chains.c.session_id)

    def _session(self, connection: sa.Connection, owner: str | None, session_id: str) -> Json:
        row = connection.execute(self._sessions(owner, session_id)).first()
        if row is None:
            raise _not_found("session", session_id)
        return _described(row)

    def _step(self, connection: sa.Connection, owner: str | None, session_id: str, step_id: str) -> Any:
        query = sa.select(steps.c.chain, steps.c.started_at, steps.c.summary, steps.c.outputs).join(chains)
        query = query.where(self._is_visible(owner, session_id), steps.c.id == step_id)
        row = connection.execute(query).first() if is_identifier(step_id) else None
        if row is None:
            raise _not_found("step", step_id)
        return row


def _empty_chain(step: RecordedStep) -> Json:
    """Two tenants may give their sessions the same name, so a session's id is made from both."""
    digest = hashlib.sha256(f"{step.tenant.owner} {step.session}".encode()).hexdigest()
    return {
        "id": step.chain,
        "session_id": f"rec_{digest[:32]}",
        "owner": step.tenant.owner,
        "tenant": step.tenant.name,
        "session": step.session,
        "model": step.summary["model"].replace("\0", ""),  # PostgreSQL refuses it, and a client names the adapter.
        "started_at": step.summary["started_at"],
        "ended_at": step.ended_at,
        "steps": 0,
        "misses": 0,
        "bytes": _ROW_BYTES,
    }


def _described(session: sa.Row[Any]) -> Json:
    return {str(name): value for name, value in session._mapping.items()} | {"tenant": session.tenant or None}


def _not_found(kind: str, asked_id: str) -> ApiError:
    return ApiError(404, "not_found", f"there is no recorded {kind} with the id {asked_id[:200]!r}")
