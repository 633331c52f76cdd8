"""Prints, as JSON, every field that the given SDK types let a request have. It runs beside the SDK, not Descant.

An object with a `type` is a *kind*, named `<type>` wherever it stands. A field is named after its kind, or after the
request, as in `<mcp>.require_approval.never` and `reasoning.effort`. Each entry has the name of what holds it, and a
pair of the smallest bodies that differ only in having it.
"""

import collections.abc
import importlib
import json
import sys
import types
import typing

import typing_extensions as extensions

ABSENT = object()
SEQUENCES = (list, collections.abc.Iterable, collections.abc.Sequence)


def members(annotation):
    """The types that it allows, without unions, aliases, qualifiers and None."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, extensions.TypeAliasType):
        return members(annotation.__value__)
    if origin in (typing.Union, types.UnionType):
        return [member for argument in arguments for member in members(argument)]
    if origin in (extensions.Required, extensions.NotRequired, typing.Annotated):
        return members(arguments[0])
    return [] if annotation is type(None) else [annotation]


def is_list(annotation):
    origin = typing.get_origin(annotation)
    return origin in SEQUENCES or getattr(origin, "__name__", "") == "SequenceNotStr"


def fields_of(typed_dict):
    return extensions.get_type_hints(typed_dict, include_extras=True)


def kinds_of(typed_dict):
    first = members(fields_of(typed_dict).get("type", type(None)))[:1]
    return [kind for each in first if typing.get_origin(each) is typing.Literal for kind in typing.get_args(each)]


def example(annotation, is_filled=False):
    """An object has its required fields, or if it `is_filled` and has none, its first one."""
    annotation = members(annotation)[0]
    if extensions.is_typeddict(annotation):
        fields = fields_of(annotation)
        names = [name for name in fields if name == "type" or typing.get_origin(fields[name]) is extensions.Required]
        names = names or list(fields)[:is_filled]
        return {name: example(fields[name], is_filled) for name in names}
    if is_list(annotation):
        return [example(typing.get_args(annotation)[0], is_filled)]
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)[0]
    return {str: "default", int: 20, float: 0.5, bool: True}.get(annotation, {"type": "object"})


def holding(body, name, value):
    return {key: each for key, each in (body | {name: value}).items() if each is not ABSENT}


def inner(name, annotation, to_body):
    """The objects that a field can hold. `to_body` puts a value of that field into a whole request."""
    for member in members(annotation):
        if is_list(member):
            item = typing.get_args(member)[0]
            yield from inner(name, item, lambda value: to_body([] if value is ABSENT else [value]))
        elif extensions.is_typeddict(member):
            yield name, member, to_body


def list_fields(request_types):
    found, visited = {}, set()
    # Breadth first, so that each kind's example is in the most usual of its places.
    queue = collections.deque(("", each, lambda body: body) for each in request_types)

    def note(name, holder, with_it, without_it):
        entry = found.setdefault(name, {"holders": [], "with": with_it, "without": without_it})
        entry["holders"].append(holder)

    while queue:
        holder, typed_dict, to_body = queue.popleft()
        smallest = example(typed_dict)
        kinds = kinds_of(typed_dict) if holder else []
        for kind in kinds:
            note(f"<{kind}>", holder, to_body(smallest | {"type": kind}), to_body(ABSENT))
        owner = f"<{kinds[0]}>" if kinds else holder
        if (owner, typed_dict) in visited:
            continue
        visited.add((owner, typed_dict))
        # A tool's example is to be among `tools`, and not in `tool_choice`.
        for field, annotation in sorted(fields_of(typed_dict).items(), key=lambda item: item[0] == "tool_choice"):
            if field == "type" and kinds:
                continue
            name = f"{owner}.{field}".removeprefix(".")

            def with_field(value, field=field, smallest=smallest, to_body=to_body):
                return to_body(holding(smallest, field, value))

            note(name, owner, with_field(example(annotation, is_filled=True)), with_field(ABSENT))
            queue.extend(inner(name, annotation, with_field))
    return found


if __name__ == "__main__":
    paths = (argument.rpartition(".") for argument in sys.argv[1:])
    json.dump(list_fields([getattr(importlib.import_module(module), name) for module, _, name in paths]), sys.stdout)
