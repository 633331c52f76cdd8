"""Declares tools as the TypeScript that Kimi K2.5 was trained on.

The checkpoint's own code makes this text and hands it to the template, which otherwise falls back on JSON. So it does
here too, for tools whose schemas say something that this notation can't.
"""

from typing import Any

from parsers.calls.functions import dump
from parsers.conversation import Json

_INDENT = "  "
_TYPES = {"integer": "number", "object": "{}", "array": "Array<any>"}
_BOUNDS = {
    "string": ("maxLength", "minLength", "pattern"),
    "number": ("maximum", "minimum"),
    "integer": ("maximum", "minimum"),
    "array": ("maxItems", "minItems"),
}
_DEFINITIONS = "#/$defs/"


class _NoNotationError(Exception):
    pass


def kimi_tool_variables(declarations: list[Json]) -> Json:
    try:
        functions = "\n".join(map(_function, declarations))
    except (_NoNotationError, AttributeError, TypeError, RecursionError):  # A schema need not even be valid.
        return {}
    return {"tools_ts_str": f"# Tools\n\n## functions\nnamespace functions {{\n{functions}\n}}\n"}


def _function(declaration: Json) -> str:
    parameters = declaration["parameters"]
    argument = _object(parameters, "")
    lines = []
    if '"$ref": "#"' in dump(parameters):
        lines.append(f"interface parameters {argument}")
        argument = "parameters"
    for name, definition in parameters.get("$defs", {}).items():
        lines += _comment(definition.get("description", ""), "")
        lines.append(f"interface {name} {_type(definition, '')}")
    lines += _comment(declaration["description"], "")
    lines.append(f"type {declaration['name']} = (_: {argument}) => any;")
    return "\n".join(lines)


def _type(schema: Any, indent: str) -> str:
    if isinstance(schema, bool):
        return "any" if schema else "null"
    if "$ref" in schema:
        return _reference(schema["$ref"])
    if "anyOf" in schema:
        return " | ".join(_type(branch, indent) for branch in schema["anyOf"])
    if "enum" in schema:
        return " | ".join(f'"{value}"' if isinstance(value, str) else str(value) for value in schema["enum"])
    kind = schema.get("type")
    if kind == "object":
        return _object(schema, indent)
    if kind == "array":
        return _array(schema, indent)
    if kind:
        names = [kind] if isinstance(kind, str) else kind
        return " | ".join(_TYPES.get(name, name) for name in names)
    if schema.keys() - {"description", "default", "title"}:
        raise _NoNotationError
    return "any"


def _reference(pointer: str) -> str:
    if pointer == "#":
        return "parameters"
    if not pointer.startswith(_DEFINITIONS):
        raise _NoNotationError
    return pointer.removeprefix(_DEFINITIONS)


def _object(schema: Json, indent: str) -> str:
    """Required properties come first, and each group is sorted."""
    inner = indent + _INDENT
    properties, required = schema.get("properties", {}), set(schema.get("required", ()))
    names = sorted(properties, key=lambda name: (name not in required, name))
    members = [_property(name, properties[name], name in required, inner) for name in names]
    if "additionalProperties" in schema:
        others = schema["additionalProperties"]
        members.append(f"{inner}[k: string]: {'never' if others is False else _type(others, inner)}")
    if not members:
        return "{}"
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def _property(name: str, schema: Any, is_required: bool, indent: str) -> str:
    lines = _notes(schema, indent)
    default = schema.get("default") if isinstance(schema, dict) else None
    if default is not None:
        lines.append(f"{indent}// Default: {default if isinstance(default, int | float) else dump(default)}")
    lines.append(f"{indent}{name}{'' if is_required else '?'}: {_type(schema, indent)}")
    return "\n".join(lines)


def _array(schema: Json, indent: str) -> str:
    inner = indent + _INDENT
    item = schema.get("items") or {}
    if notes := _notes(item, inner):
        return "\n".join(["Array<", *notes, inner + _type(item, inner), f"{indent}>"])
    return f"Array<{_type(item, indent)}>"


def _notes(schema: Any, indent: str) -> list[str]:
    if isinstance(schema, bool):
        return []
    lines = _comment(schema.get("description", ""), indent)
    keywords = () if "enum" in schema else _BOUNDS.get(str(schema.get("type")), ())
    if bounds := [f"{keyword}: {schema[keyword]}" for keyword in keywords if keyword in schema]:
        lines.append(f"{indent}// {', '.join(bounds)}")
    return lines


def _comment(text: str, indent: str) -> list[str]:
    if not text:
        return []
    return [f"{indent}// {line}" if line else "" for line in text.split("\n")]
