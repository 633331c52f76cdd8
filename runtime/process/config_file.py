"""`--config`: a YAML file of flags, turned into the words of a command line.

A value is taken as it is written. Left to itself, YAML would read the key `0123456` as the number 42798, the name
`3.10` as 3.1 and the name `no` as false. Only inside a mapping, which stands for JSON, do YAML's types apply.
"""

import argparse
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import orjson
import yaml

from runtime.errors import StartupError

_NULL = "tag:yaml.org,2002:null"
_BOOLEAN = "tag:yaml.org,2002:bool"
_VARIABLE = re.compile(r"\$\{.*\}|\$\(.*\)|\$[A-Z_]+")


def flags_in_config(file: Path, own_flags: Mapping[str, argparse.Action], secrets: Collection[str]) -> list[str]:
    """`secrets` are the settings that a slip must not switch off. Raises `StartupError`, which quotes no value."""
    words: list[str] = []
    try:
        for flag, node in _entries(file).items():
            if isinstance(node, yaml.ScalarNode) and node.tag == _NULL and not node.value:
                raise StartupError(f"{flag[2:]} has no value; give it one, or leave the line out")
            action = own_flags.get(flag)
            if action is None:
                words += _for_sglang(flag, node)
            elif action.nargs == 0:
                words += _switch(flag, node, own_flags)
            else:
                words += _with_values(flag, node, action, is_secret=action.dest in secrets)
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        raise StartupError(f"{file} is not a readable YAML mapping: {error}") from None
    return words


def _entries(file: Path) -> dict[str, yaml.Node]:
    with file.open("rb") as stream:  # Given the text itself, YAML would quote a faulty line, and the secret in it.
        root = yaml.compose(stream, yaml.SafeLoader)
    if root is None or root.tag == _NULL:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise ValueError("it has no `flag: value` lines")
    written = [_flag(name) for name, _ in root.value]
    for flag in written:
        if flag == "--config":
            raise StartupError("one file can't name another; give --config once for each")
        if written.count(flag) > 1:
            raise StartupError(f"{flag[2:]} is given twice")
    yaml.SafeLoader("").flatten_mapping(root)  # It resolves `<<`.
    return {_flag(name): node for name, node in root.value}


def _flag(name: yaml.Node) -> str:
    return "--" + str(name.value).lstrip("-").replace("_", "-")


def _for_sglang(flag: str, node: yaml.Node) -> list[str]:
    """Whether it is a switch is known only to SGLang, so as in its own files, a boolean is taken for one."""
    if node.tag == _BOOLEAN:
        return [flag] if yaml.SafeLoader.bool_values[node.value.lower()] else []
    values = list(_texts(node))
    return [flag, *values] if values else []


def _switch(flag: str, node: yaml.Node, own_flags: Collection[str]) -> list[str]:
    if node.tag == _NULL:
        return []
    is_on = yaml.SafeLoader.bool_values.get(str(node.value).lower())
    if is_on is None:
        raise StartupError(f"{flag[2:]} takes true or false")
    if is_on:
        return [flag]
    opposite = flag.replace("--no-", "--") if flag.startswith("--no-") else flag.replace("--", "--no-")
    return [opposite] if opposite in own_flags else []


def _with_values(flag: str, node: yaml.Node, action: argparse.Action, is_secret: bool) -> list[str]:
    is_false = node.tag == _BOOLEAN and node.value.lower() == "false"
    values = [] if is_false else list(_texts(node))
    if is_secret:
        if not values or node.tag == _BOOLEAN or isinstance(node, yaml.MappingNode):
            raise StartupError(f"{flag[2:]} needs text; give it some, in quotes, or leave the line out")
        if any(map(_VARIABLE.fullmatch, values)):
            raise StartupError(f"{flag[2:]} names a variable, and variables are not expanded here")
    if len(values) > 1 and action.nargs is None:
        raise StartupError(f"{flag[2:]} takes one value, not a list")
    if len(values) > 1 and not isinstance(action, argparse._ExtendAction):
        return [flag, *values]
    return [f"{flag}={value}" for value in values]  # In this form a value may start with a dash.


def _texts(node: yaml.Node) -> Iterator[str]:
    if node.tag == _NULL:
        return
    for member in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        if member.tag == _NULL:
            yield ""
        elif isinstance(member, yaml.ScalarNode):
            yield member.value.rstrip("\n")
        else:
            data = yaml.SafeLoader("").construct_document(member)
            yield orjson.dumps(data, option=orjson.OPT_NON_STR_KEYS).decode()
