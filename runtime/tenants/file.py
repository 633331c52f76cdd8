"""Reads `--tenants`. Every value is read as text, so that the key `0123456` stays what it is."""

import io
import re
from collections.abc import Iterator
from typing import Annotated, Any

import pydantic
import yaml

from runtime.tenants.tenant import Tenant, fingerprint, owner_of_key, owner_of_name

NAME = re.compile(r"[^\x00-\x1f\x7f]{1,128}")
_HASHED = "sha256:"
_Name = Annotated[str, pydantic.StringConstraints(pattern=f"^{NAME.pattern}$")]


class TenantsFileError(Exception):
    """Its message quotes no key."""


class TenantEntry(pydantic.BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    keys: list[str] = []
    weight: Annotated[float, pydantic.Field(ge=0.001, le=1000)] = 1
    max_concurrent_requests: pydantic.PositiveInt | None = None
    max_priority: int | None = None
    label: _Name | None = None
    tenant_header: Annotated[str, pydantic.StringConstraints(pattern=r"^[\w-]{1,128}$", to_lower=True)] | None = None
    """Marks the keys as a gateway's, which names each request's tenant in this header."""

    @pydantic.field_validator("keys", mode="before")
    @classmethod
    def _one_or_several(cls, keys: Any) -> Any:
        return [keys] if isinstance(keys, str) else keys

    @pydantic.field_validator("keys")
    @classmethod
    def _usable(cls, keys: list[str]) -> list[str]:
        keys = [key.strip() for key in keys]
        if any(key in ("", "~", "null") or re.fullmatch(r"\$\{.*\}|\$\(.*\)|\$[A-Z_][A-Z0-9_]*", key) for key in keys):
            raise ValueError("a key is blank, or names a variable, and variables are not expanded here")
        keys = [key.lower() if key.lower().startswith(_HASHED) else key for key in keys]
        if any(key.startswith(_HASHED) and not re.fullmatch(f"{_HASHED}[0-9a-f]{{64}}", key) for key in keys):
            raise ValueError(f"{_HASHED} needs 64 hexadecimal digits")
        if any(re.search(r"[,\s]", key) for key in keys):
            raise ValueError("write several as [KEY, KEY]; give a key that has a comma or a space by its hash")
        if not all(map(str.isprintable, keys)):
            raise ValueError("a key has an invisible character")
        return keys

    def tenant(self, name: str, label: str) -> Tenant:
        return Tenant(owner_of_name(name), name, label, self.weight, self.max_concurrent_requests, self.max_priority)

    def fingerprints(self) -> Iterator[str]:
        for key in self.keys:
            yield key.removeprefix(_HASHED) if key.startswith(_HASHED) else fingerprint(key.encode())

    def former_owners(self) -> Iterator[str]:
        """What its keys were as tenants of their own. A hashed key's is known only once that key is used."""
        return (owner_of_key(key.encode()) for key in self.keys if not key.startswith(_HASHED))


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would keep the last of two entries with one name, and so drop the first one's keys."""
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise TenantsFileError(f"a name is given twice in the mapping at line {node.start_mark.line + 1}")
        return mapping


def read_tenants(content: bytes) -> dict[str, TenantEntry]:
    try:
        written = yaml.load(io.BytesIO(content), _Loader)  # Given the text itself, YAML would quote a faulty line.
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise TenantsFileError(f"line {line} is not YAML; a key that starts with a sign needs quotes") from None
    except (
        yaml.YAMLError,
        RecursionError,
        ValueError,
        OverflowError,
    ):  # The last two come of an escape like \UFFFFFFFF.
        raise TenantsFileError("it is not YAML") from None
    if not isinstance(written, dict) or not written:
        raise TenantsFileError("it names no tenant; write `NAME:`, and under it `keys: [KEY]`")
    entries = {name: _entry(name, fields) for name, fields in written.items()}
    holders: dict[str, str] = {}
    for name, entry in entries.items():
        for key in entry.fingerprints():
            if holders.setdefault(key, name) != name:
                raise TenantsFileError(f"{holders[key]} and {name} have the same key")
    return entries


def _entry(name: str, fields: object) -> TenantEntry:
    if not (NAME.fullmatch(name) and name.isprintable()):
        raise TenantsFileError("a tenant's name needs 1 to 128 characters, on one line")
    if fields and not isinstance(
        fields, dict
    ):  # It may be `KEY: NAME`, or another Secret's file, so neither is quoted.
        raise TenantsFileError("each tenant is written `NAME:`, and under it `keys: [KEY]`")
    try:
        return TenantEntry.model_validate(fields or {})
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"] or fault["type"] == "extra_forbidden":
            raise TenantsFileError(f"{name}: its fields can be {', '.join(TenantEntry.model_fields)}") from None
        raise TenantsFileError(f"{name}: {fault['loc'][0]}: {fault['msg']}") from None
