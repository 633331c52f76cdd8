"""The fields with which every API chooses its model and adapter, and its place in the engine's queue."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from runtime.api.body import Shape
from runtime.generation.caller import Caller
from runtime.generation.models import ServedModels
from runtime.generation.service import Service
from runtime.limits import MAX_CHOICES, MAX_MODEL_NAME_LENGTH

_Name = Annotated[str, Field(max_length=MAX_MODEL_NAME_LENGTH)]


def _integer_or_none(value: Any) -> int | None:
    """Some gateways send a word under this name, which is not meant for the engine."""
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


class ModelFields(Shape):
    model: _Name | None = None
    """A served name, the model's path or `default`. `NAME:ADAPTER`, or the adapter's name, chooses a LoRA adapter."""
    lora_path: _Name | Annotated[list[_Name | None], Field(max_length=MAX_CHOICES)] | None = None
    """An adapter's name, or a list with one for each prompt. An adapter in `model` overrides it."""
    priority: Annotated[int | None, BeforeValidator(_integer_or_none)] = None
    """For an engine with --enable-priority-scheduling. What is not an integer is ignored."""

    def asked_model(self, models: ServedModels) -> str | None:
        return self.model

    async def choose_model(self, caller: Caller, service: Service) -> None:
        """Notes the choice in the caller, so that it holds for every generation of the request."""
        chosen = await service.models.choose(self.asked_model(service.models))
        caller.model_name = chosen.name
        caller.adapter = chosen.adapter or self.lora_path or None
        caller.priority = self.priority
