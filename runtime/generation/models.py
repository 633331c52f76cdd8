"""The names under which the model is served, and the choice of a LoRA adapter by name."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from runtime.engine.base import Engine
from runtime.errors import ApiError


class ChosenModel(NamedTuple):
    name: str
    """What the reply calls it."""
    adapter: str | None = None


class ServedModels:
    def __init__(self, names: Sequence[str], path: str, engine: Engine) -> None:
        self.names = list(dict.fromkeys([name for name in names if name] or [path]))
        """The first stands for the model where a request names none of them."""
        self._engine = engine
        self._aliases = ["default", path]  # SGLang's own clients say `default`.
        self._adapters: Mapping[str, str] = {}

    async def adapters(self) -> Mapping[str, str]:
        """Each one's path, by its name. An attached engine may gain and lose them at any time."""
        self._adapters = await self._engine.list_adapters()
        return self._adapters

    async def choose(self, model: str | None) -> ChosenModel:
        """`model` is a served name, `NAME:ADAPTER` as at SGLang, or an adapter's name alone as at vLLM.

        Whether the adapter of `NAME:ADAPTER` exists is left to the engine: it loads an evicted one again, though it
        doesn't list it, and a router lists none.
        """
        if model in self.names:
            return ChosenModel(model)
        if not model or model in self._aliases:
            return ChosenModel(self.names[0])
        for base in sorted([*self.names, *self._aliases], key=len, reverse=True):  # A name may have colons itself.
            if model.startswith(f"{base}:") and (adapter := model[len(base) + 1 :].strip()):
                return ChosenModel(model, adapter)
        if model in self._adapters or model in await self.adapters():
            return ChosenModel(model, model)
        raise self.not_served(model)

    def not_served(self, model: str) -> ApiError:
        served = ", ".join(map(repr, [*self.names, *self._adapters]))
        message = f"the model {model[:200]!r} is not served here; this server has {served}"
        return ApiError(404, "model_not_found", message, "model")
