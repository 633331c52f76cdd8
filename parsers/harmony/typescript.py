"""JSON Schema as the TypeScript-like text on which gpt-oss was trained.

The layout, odd indents included, is that of `openai-harmony`. Where that library writes `any` and so loses the
meaning (`$ref`, `anyOf`, `allOf`, `const`, tuples, maps, an enum that is not of strings), the type is written out.

`TypeWriter` walks the schema and returns each type as text. A description goes in a comment above its property. Those
from deeper inside the property's type, as in `anyOf` or behind `$ref`, are gathered during the walk and join it there.
Only an object and a variant of `oneOf` have a place for their own.
"""

from typing import Any

import orjson

from parsers.conversation import Json
from parsers.errors import InvalidRequestError
from parsers.json_pointer import target_of

# Over all of a request's tools. References are written out in place, which a small schema can make explode.
MAX_TYPES = 100_000
MAX_REFERRED_CHARACTERS = 8_000_000
_MAX_DEPTH = 48
_INDENT = "    "
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean"}


def comment(text: str) -> str:
    return "".join(line + "\n" for line in _comment_lines(text))


def _comment_lines(text: str) -> list[str]:
    lines = text.removesuffix("\n").split("\n") if text else []
    return ["// " + line.removesuffix("\r") for line in lines]


class TypeWriter:
    def __init__(self) -> None:
        self._types_left = MAX_TYPES
        self._characters_left = MAX_REFERRED_CHARACTERS
        self._inner_descriptions: list[str] = []
        """Those gathered for the property that is being written."""
        self._root: Json = {}
        self._place = ""
        self._depth = 0
        self._open_references: dict[str, bool] = {}
        """The references being written out, and whether each has been found inside itself."""

    def write(self, schema: Json, place: str) -> str:
        self._root = schema
        self._place = place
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
            return self._follow(reference, target_of(reference, self._root), indent)
        if variants := _field(schema, "oneOf", list):
            return "".join(f"\n{self._variant(variant, indent, _description(variant))}" for variant in variants)
        if "const" in schema:
            return _json(schema["const"])
        if values := _field(schema, "enum", list):
            return " | ".join(map(_enum_value, values))
        if "properties" in schema:
            return None
        for keyword, joiner in ("anyOf", " | "), ("allOf", " & "):
            if members := _field(schema, keyword, list):
                return joiner.join(dict.fromkeys(self._members(members, indent)))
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

    def _members(self, members: list[Any], indent: str) -> list[str]:
        """Where several have a description, each is labelled with its type, to tell them apart."""
        types = [self._member(member, indent) for member in members]
        described = [member for member in members if _description(member)]
        for member, written in zip(members, types, strict=True):
            has_label = len(described) > 1 and "\n" not in written
            self._gather_description(member, written, label=f"{written}: " if has_label else "")
        return types

    def _gather_description(self, schema: Any, written: str, label: str = "") -> None:
        description = _description(schema)
        if description and f"// {description}\n" not in written:  # An object has written its own.
            self._count_characters(len(description))
            self._inner_descriptions.append(label + description)

    def _count_characters(self, count: int) -> None:
        self._characters_left -= count
        if self._characters_left < 0:
            message = f"the tools' schemas expand to more than {MAX_REFERRED_CHARACTERS} characters"
            raise InvalidRequestError(message, self._place)

    def _follow(self, reference: str, target: Any, indent: str) -> str:
        """Writes a reference out in place. One that is found inside itself is named, and known there by its name."""
        last_segment = "Arguments" if reference == "#" else reference.rpartition("/")[2]
        name = _field(target, "title", str) or last_segment
        if reference in self._open_references:
            self._open_references[reference] = True
            return name
        self._open_references[reference] = False
        written = self._type(target, indent)
        self._count_characters(len(written))
        self._gather_description(target, written)
        is_recursive = self._open_references.pop(reference)
        return f"/* {name} */ {written}" if is_recursive else written

    def _array(self, schema: Json, indent: str) -> str:
        if members := _field(schema, "prefixItems", list) or _field(schema, "items", list):
            return f"[{', '.join(self._members(members, indent))}]"
        if "items" not in schema:
            return "Array<any>"
        items = schema["items"]
        written = self._type(items, indent)
        if not (_field(items, "anyOf", list) or _field(items, "$ref", str)):
            return f"{written}[]"  # Exactly as the library writes it, which is without the items' description.
        self._gather_description(items, written)
        return f"({written})[]" if " | " in written else f"{written}[]"

    def _object(self, schema: Json, indent: str) -> str:
        description = _description(schema)
        required = {name for name in _field(schema, "required", list) or () if isinstance(name, str)}
        lines = [] if description is None else [f"{indent}// {description}"]
        lines.append("{")
        for name, member in (_field(schema, "properties", dict) or {}).items():
            label = name if name in required else f"{name}?"
            lines += self._property(label, member, indent)
        if values := _field(schema, "additionalProperties", dict):
            lines += self._property("[key: string]", values, indent)
        return "\n".join([*lines, f"{indent}}}"])

    def _property(self, label: str, schema: Any, indent: str) -> list[str]:
        outer_descriptions = self._inner_descriptions
        self._inner_descriptions = []
        if _field(schema, "oneOf", list):
            declaration = self._one_of_declaration(label, schema, indent)
        else:
            declaration = [self._declaration(label, schema, indent)]
        inner = [text for text in dict.fromkeys(self._inner_descriptions) if text != _description(schema)]
        self._inner_descriptions = outer_descriptions
        comments = _comments_above(schema) + _comment_lines("\n".join(inner))
        return [indent + line for line in comments] + declaration

    def _declaration(self, label: str, schema: Any, indent: str) -> str:
        written = _nullable(schema, self._type(schema, indent + _INDENT))
        line = f"{indent}{label}: {written},"
        default = _default(schema)
        return f"{line} // {default}" if default else line

    def _one_of_declaration(self, label: str, schema: Json, indent: str) -> list[str]:
        description = _description(schema)
        variants = schema["oneOf"]
        described_above = description is not None and description != _description(variants[0])
        lines = [f"{indent}// {description}"] if described_above else []
        if default := _default(schema):
            lines.append(f"{indent}// {default}")
        lines.append(f"{indent}{label}:")
        for index, variant in enumerate(variants):
            own = _description(variant)
            # The library gives the first variant no comment when the property has one, and none that would repeat it.
            is_left_out = (index == 0 and described_above) or own == description
            lines.append(self._variant(variant, indent, None if is_left_out else own))
        return [*lines, f"{indent},"]

    def _variant(self, schema: Any, indent: str, description: str | None) -> str:
        written = _nullable(schema, self._member(schema, indent + "   "))
        notes = [note for note in (description, _default(schema)) if note is not None]
        line = f"{indent} | {written}"
        return f"{line} // {' '.join(notes)}" if notes else line


def _comments_above(schema: Any) -> list[str]:
    lines = []
    title = _field(schema, "title", str)
    if title is not None:
        lines += [f"// {title}", "//"]
    description = _description(schema)
    if description is not None and not _field(schema, "oneOf", list):
        lines.append(f"// {description}")
    if examples := _field(schema, "examples", list):
        lines.append("// Examples:")
        lines += [f'// - "{example}"' for example in examples if isinstance(example, str)]
    return lines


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


def _enum_value(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()
