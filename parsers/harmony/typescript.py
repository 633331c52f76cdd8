"""JSON Schema as the TypeScript-like text on which gpt-oss was trained.

The layout, odd indents included, is that of `openai-harmony`. Where that library writes `any` and so loses the
meaning (`$ref`, `anyOf`, `allOf`, `const`, tuples, maps, an enum that is not of strings), the type is written out.
"""

from typing import Any
from urllib.parse import unquote

import orjson

from parsers.conversation import Json
from parsers.errors import InvalidRequestError

# Over all of a request's tools. References are written out in place, which a small schema can make explode.
MAX_TYPES = 100_000
MAX_REFERRED_CHARACTERS = 8_000_000
_MAX_DEPTH = 48
_STEP = "    "
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean"}


def comment(text: str) -> str:
    lines = text.removesuffix("\n").split("\n") if text else []
    return "".join("// " + line.removesuffix("\r") + "\n" for line in lines)


class TypeWriter:
    def __init__(self) -> None:
        self._types_left, self._characters_left = MAX_TYPES, MAX_REFERRED_CHARACTERS
        self._root: Json = {}
        self._place = ""
        self._depth = 0
        self._open_references: dict[str, bool] = {}
        """The references being written out, and whether each has been found inside itself."""

    def write(self, schema: Json, place: str) -> str:
        self._root, self._place = schema, place
        return self._follow("#", schema, "")

    def _type(self, schema: Any, indent: str) -> str:
        self._types_left -= 1
        if self._types_left < 0:
            raise InvalidRequestError(f"the tools' schemas expand to more than {MAX_TYPES} types", self._place)
        if not isinstance(schema, dict) or self._depth >= _MAX_DEPTH:
            return "any"
        self._depth += 1
        written = self._compound(schema, indent) or self._simple(schema, indent)
        self._depth -= 1
        return written

    def _compound(self, schema: Json, indent: str) -> str | None:
        if reference := _field(schema, "$ref", str):
            return self._follow(reference, self._resolve(reference), indent)
        if variants := _field(schema, "oneOf", list):
            return "".join(f"\n{self._variant(variant, indent, _description(variant))}" for variant in variants)
        if "const" in schema:
            return _json(schema["const"])
        if values := _field(schema, "enum", list):
            return " | ".join(f'"{value}"' if isinstance(value, str) else _json(value) for value in values)
        if "properties" in schema:
            return None
        for keyword, joiner in ("anyOf", " | "), ("allOf", " & "):
            if members := _field(schema, keyword, list):
                return joiner.join(dict.fromkeys(self._member(member, indent) for member in members))
        return None

    def _simple(self, schema: Json, indent: str) -> str:
        kind = schema.get("type", "object" if "properties" in schema else None)
        if isinstance(kind, list):
            members = (self._member(schema | {"type": member}, indent) for member in dict.fromkeys(map(str, kind)))
            return " | ".join(members) or "any"
        if kind == "object":
            return self._object(schema, indent)
        if kind == "array":
            return self._array(schema, indent)
        return _SCALARS.get(str(kind), "any")

    def _member(self, schema: Any, indent: str) -> str:
        return "null" if _field(schema, "type", str) == "null" else self._type(schema, indent)

    def _follow(self, reference: str, target: Any, indent: str) -> str:
        name = _field(target, "title", str) or ("Arguments" if reference == "#" else reference.rpartition("/")[2])
        if reference in self._open_references:
            self._open_references[reference] = True
            return name
        self._open_references[reference] = False
        written = self._type(target, indent)
        self._characters_left -= len(written)
        if self._characters_left < 0:
            message = f"the tools' schemas expand to more than {MAX_REFERRED_CHARACTERS} characters"
            raise InvalidRequestError(message, self._place)
        return f"/* {name} */ {written}" if self._open_references.pop(reference) else written

    def _resolve(self, reference: str) -> Any:
        target: Any = self._root if reference.startswith("#") else None
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            target = target.get(key) if isinstance(target, dict) else None
        return target

    def _array(self, schema: Json, indent: str) -> str:
        if members := _field(schema, "prefixItems", list) or _field(schema, "items", list):
            return f"[{', '.join(self._member(member, indent) for member in members)}]"
        if "items" not in schema:
            return "Array<any>"
        item = self._type(schema["items"], indent)
        is_union = isinstance(schema["items"], dict) and schema["items"].keys() & {"anyOf", "$ref"} and " | " in item
        return f"({item})[]" if is_union else f"{item}[]"

    def _object(self, schema: Json, indent: str) -> str:
        description = _description(schema)
        required = {name for name in _field(schema, "required", list) or () if isinstance(name, str)}
        lines = [] if description is None else [f"{indent}// {description}"]
        lines.append("{")
        for name, member in (_field(schema, "properties", dict) or {}).items():
            lines += self._property(name if name in required else f"{name}?", member, indent)
        if values := _field(schema, "additionalProperties", dict):
            lines.append(f"{indent}[key: string]: {self._type(values, indent + _STEP)},")
        return "\n".join([*lines, f"{indent}}}"])

    def _property(self, label: str, schema: Any, indent: str) -> list[str]:
        title, description, variants = _field(schema, "title", str), _description(schema), _field(schema, "oneOf", list)
        notes = [] if title is None else [f" {title}", ""]
        if description is not None and not variants:
            notes.append(f" {description}")
        if examples := _field(schema, "examples", list):
            notes += [" Examples:", *(f' - "{example}"' for example in examples if isinstance(example, str))]
        lines = [f"{indent}//{note}" for note in notes]
        if variants:
            return lines + self._one_of_property(label, schema, indent)
        written = _nullable(schema, self._type(schema, indent + _STEP))
        default = _default(schema)
        return [*lines, f"{indent}{label}: {written},{f' // {default}' if default else ''}"]

    def _one_of_property(self, label: str, schema: Json, indent: str) -> list[str]:
        description, variants = _description(schema), schema["oneOf"]
        described_above = description is not None and description != _description(variants[0])
        lines = [f"{indent}// {description}"] if described_above else []
        if default := _default(schema):
            lines.append(f"{indent}// {default}")
        lines.append(f"{indent}{label}:")
        for index, variant in enumerate(variants):
            repeats = (index == 0 and described_above) or _description(variant) == description
            lines.append(self._variant(variant, indent, None if repeats else _description(variant)))
        return [*lines, f"{indent},"]

    def _variant(self, schema: Any, indent: str, description: str | None) -> str:
        written = _nullable(schema, self._member(schema, indent + "   "))
        notes = [note for note in (description, _default(schema)) if note is not None]
        return f"{indent} | {written}" + (f" // {' '.join(notes)}" if notes else "")


def _field(schema: Any, keyword: str, kind: type) -> Any:
    """A tool that is not strict may have a sloppy schema: a keyword of the wrong type counts as absent."""
    value = schema.get(keyword) if isinstance(schema, dict) else None
    return value if isinstance(value, kind) else None


def _description(schema: Any) -> str | None:
    description: str | None = _field(schema, "description", str)
    return description


def _nullable(schema: Any, written: str) -> str:
    return f"{written} | null" if _field(schema, "nullable", bool) and "null" not in written else written


def _default(schema: Any) -> str | None:
    if not isinstance(schema, dict) or "default" not in schema:
        return None
    value = schema["default"]
    if not isinstance(value, str):
        return f"default: {_json(value)}"
    return f"default: {value}" if schema.get("enum") else f'default: "{value}"'


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()
