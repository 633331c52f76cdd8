"""The command line: Descant's own flags, and the rest, which are SGLang's."""

import argparse
import dataclasses
import datetime
import os
import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlsplit

import orjson

from parsers.conversation import Json
from parsers.llama.options import ToolPromptFormat
from parsers.registry import FORMATS
from runtime.engine.parameters import PREFERABLE
from runtime.engine.sglang_flags import sort_flags
from runtime.errors import StartupError
from runtime.hosts import host_entry, is_loopback
from runtime.process.config_file import flags_in_config
from runtime.settings import ReasoningEvents, ReasoningField, Settings

FROM_ENVIRONMENT = {
    "api_keys": "DESCANT_API_KEYS",
    "encryption_keys": "DESCANT_ENCRYPTION_KEYS",
    "engine_api_key": "DESCANT_ENGINE_API_KEY",
    "admin_api_key": "DESCANT_ADMIN_API_KEY",
    "engine_admin_api_key": "DESCANT_ENGINE_ADMIN_API_KEY",
    "sandbox_key": "DESCANT_SANDBOX_KEY",
    "store": "DESCANT_STORE",
}
_PROTECTIONS = {"tenants", *FROM_ENVIRONMENT, "ssl_certfile"}
"""Left empty by a slip, one of these would leave the server open, or put its state where nobody expects it."""
MIN_ENCRYPTION_KEY_LENGTH = 32


def parse_flags(argv: Sequence[str]) -> tuple[Settings, list[str]]:
    """The settings, and a notice for each flag that won't do what it says. Exits with a message on a mistake."""
    parser = build_parser()
    argv = _with_spaced_values_apart(argv)
    on_command_line, _ = parser.parse_known_args(argv)
    files = getattr(on_command_line, "config", [])
    argv = [*(word for file in files for word in _flags_in_config(file, parser)), *argv]
    known, unknown = parser.parse_known_args(argv)
    try:
        engine_flags, notices = sort_flags(unknown)
    except StartupError as refusal:
        parser.error(str(refusal))
    given = _environment() | vars(known)
    notices += _take_out_ignored(given, parser)
    names = {field.name for field in dataclasses.fields(Settings)}
    settings = Settings(**{name: value for name, value in given.items() if name in names}, engine_flags=engine_flags)
    if problem := _abbreviation(unknown, parser) or _problem(settings):
        parser.error(problem)
    return settings, notices


def _with_spaced_values_apart(argv: Sequence[str]) -> list[str]:
    """argparse takes an unknown `--flag=a b` for a value, which a flag before it that takes several would swallow."""
    words = []
    for word in argv:
        words += word.split("=", 1) if re.match(r"--[\w-]+=.* ", word, re.DOTALL) else [word]
    return words


def _take_out_ignored(given: Json, parser: argparse.ArgumentParser) -> list[str]:
    """For values that SGLang's server takes and Descant doesn't. Returns a notice for each."""
    notices: list[str] = []
    if "chat_template" in given and not given["chat_template"].is_file():
        if given["chat_template"].suffix:
            parser.error(f"--chat-template: there is no file {given['chat_template']}")
        notices.append(f"--chat-template {given.pop('chat_template')} is ignored: it takes a Jinja file, not a name")
    if given.get("grammar_backend", "llguidance") not in ("llguidance", "xgrammar"):
        notices.append(f"--grammar-backend {given.pop('grammar_backend')} is ignored: it takes llguidance or xgrammar")
    given["tool_servers"] = _tool_server_urls(given.get("tool_servers", ()), notices)
    preferred = given.get("preferred_sampling_params", {})
    for name in sorted(preferred.keys() - PREFERABLE):
        notices.append(f"{name} in --preferred-sampling-params is ignored: it takes {', '.join(PREFERABLE)}")
        del preferred[name]
    return notices


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="descant",
        usage="%(prog)s [--model-path MODEL] [Descant's flags] [SGLang's engine flags]",
        description="Serves a model over OpenAI's Chat Completions and Responses, and Anthropic's Messages.",
        epilog="Every other flag goes to SGLang: see `python -m sglang.launch_server --help`.",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--version", action="version", version=version("descant"))
    parser.add_argument("--config", type=Path, action="append", metavar="FILE", help="a YAML file of flags")
    for title, add_flags in (
        ("model", _model_flags),
        ("engine", _engine_flags),
        ("server", _server_flags),
        ("state", _state_flags),
        ("tools", _tool_flags),
    ):
        add_flags(_with_defaults(parser.add_argument_group(title).add_argument))
    return parser


def parse_sandbox_flags(argv: Sequence[str]) -> Settings:
    """For `python -m runtime.sandbox_server`."""
    description = "Serves the Python sandbox over MCP, at /mcp, for Descant's --tool-server."
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    add = _with_defaults(parser.add_argument)
    add("--host", help="the address to listen on")
    add("--port", type=_port, required=True, help="the port to listen on")
    _sandbox_flags(add)
    given: Json = {"sandbox_key": _environment().get("sandbox_key")}
    settings = Settings(**given | vars(parser.parse_args(argv)))
    if not settings.sandbox_key and not is_loopback(settings.host):
        parser.error("off loopback this would run code for anyone; give it and Descant the same DESCANT_SANDBOX_KEY")
    if problem := _problem(settings):
        parser.error(problem)
    return settings


_Add = Callable[..., Any]


def _model_flags(add: _Add) -> None:
    add(
        "--model-path", "--model", metavar="MODEL", help="a folder or a Hugging Face name (default: one for the device)"
    )
    add(
        "--served-model-name",
        dest="served_model_names",
        nargs="+",
        metavar="NAME",
        help="the model's names in the API (default: its path)",
    )
    add("--tokenizer-path", metavar="MODEL", help="where the tokenizer is, if not with the model")
    add("--revision", help="the model's revision on Hugging Face")
    add("--format", choices=list(FORMATS), help="the prompt and output format (default: detected)")
    add("--chat-template", type=Path, metavar="FILE", help="a Jinja template in place of the model's own")
    add("--default-chat-template-kwargs", type=_json_object, metavar="JSON", help="defaults for chat_template_kwargs")
    add("--identity", metavar="TEXT", help="the first line of harmony's system message")
    add("--date", type=_date, metavar="YYYY-MM-DD", help="the date in prompts (default: the session's first, in UTC)")
    add("--strict-headers", action="store_true", help="hold all harmony output to valid headers and declared tools")
    add("--tool-prompt-format", choices=get_args(ToolPromptFormat), help="for Llama 3 (default: by family)")
    add("--max-output-tokens", type=_positive(int), metavar="N", help="the most that any reply may have")
    add("--max-reasoning-tokens", type=_not_negative(int), metavar="N", help="after this many, the model has to answer")
    add("--strict-tools", action="store_true", help="hold every function's arguments to its schema, where that can be")
    add(
        "--prompt-control-tokens",
        action=argparse.BooleanOptionalAction,
        help="whether those that a completion's string prompt spells are read as tokens",
    )
    add("--sampling-defaults", choices=["model", "openai"], help="whether generation_config.json sets the defaults")
    add(
        "--preferred-sampling-params",
        type=_json_object,
        metavar="JSON",
        help=f"defaults for any of {', '.join(PREFERABLE)}",
    )


def _engine_flags(add: _Add) -> None:
    add("--engine-url", type=_http_url, metavar="URL", help="attach to this SGLang server or router, and embed none")
    add("--engine-api-key", metavar="KEY", help="that server's API key")
    add("--engine-admin-api-key", metavar="KEY", help="its admin key, if it has one, for /flush_cache")
    add("--grammar-backend", metavar="NAME", help="llguidance or xgrammar (default: llguidance; a router's: xgrammar)")
    add(
        "--engine-stall-seconds",
        type=_positive(float),
        metavar="S",
        help="how long a scheduler may not answer; it has to outlast the compiling of a kernel",
    )


def _server_flags(add: _Add) -> None:
    several = {"action": "extend", "nargs": "+"}
    add("--host", help="the address to listen on; 0.0.0.0 is every IPv4 one, and :: every one")
    add("--port", type=_port, help="the port to listen on; 0 takes a free one")
    add("--ssl-certfile", metavar="FILE", help="serve HTTPS with this certificate")
    add("--ssl-keyfile", metavar="FILE", help="its private key")
    add("--ssl-keyfile-password", metavar="TEXT", help="that key's password")
    add("--api-key", dest="api_keys", metavar="KEY", help="require one of these keys", **several)
    add("--tenants", type=Path, metavar="FILE", help="a YAML file of tenants and their keys, read again as it changes")
    add("--admin-api-key", metavar="KEY", help="the only key for /flush_cache; it also reads all recorded sessions")
    add(
        "--share-cache", action="store_true", help="let API keys share cached prefixes, and so learn of others' prompts"
    )
    add(
        "--cors-origin",
        dest="cors_origins",
        type=_origin,
        metavar="ORIGIN",
        help="let browsers call from these, or * for all",
        **several,
    )
    add("--disable-playground", action="store_true", help="serve no page at /")
    add("--max-body-mb", type=_positive(int), metavar="MIB", help="the largest request body")
    add("--max-concurrent-requests", type=_positive(int), metavar="N", help="past this many, answer 429")
    add("--reasoning-field", choices=get_args(ReasoningField), help="the field that has the reasoning on Chat")
    add("--keep-alive-seconds", type=_positive(float), metavar="S", help="the longest that a stream stays silent")
    add(
        "--drain-seconds",
        type=_not_negative(float),
        metavar="S",
        help="how long requests may run on after SIGTERM or Ctrl-C; a second Ctrl-C ends them",
    )
    add(
        "--image-host",
        dest="image_hosts",
        type=_host,
        metavar="HOST",
        help="fetch images from these, each HOST or HOST:PORT",
        **several,
    )
    add("--image-folder", type=Path, metavar="FOLDER", help="allow file: images under this folder")
    levels = ["debug", "info", "warning", "error", "critical"]
    add("--log-level", type=str.lower, choices=levels, help="for both (default: Descant info, SGLang error)")


def _state_flags(add: _Add) -> None:
    add("--store", metavar="URL", help="sqlite:///FILE or postgresql://… (default: SQLite under XDG_DATA_HOME)")
    add("--retention-days", type=_positive(float), metavar="DAYS", help="how long a response is kept")
    add(
        "--conversation-retention-days",
        type=_positive(float),
        metavar="DAYS",
        help="how long a conversation is kept after its last change (default: until it is deleted)",
    )
    add("--record-sessions", action="store_true", help="store each step's prompt, output and timings, on every API")
    add("--record-days", type=_positive(float), metavar="DAYS", help="how long recorded steps are kept")
    add("--record-mb", type=_positive(int), metavar="MIB", help="the most room that they take in the store")
    help_text = "seal reasoning with the first, open it with any (default: one is made and kept)"
    add("--encryption-key", dest="encryption_keys", action="extend", nargs="+", metavar="KEY", help=help_text)
    add("--reasoning-events", choices=get_args(ReasoningEvents), help="how Responses shows reasoning")
    add(
        "--call-record-mb",
        type=_not_negative(int),
        metavar="MIB",
        help="memory for recent tool calls' reasoning and exact ids, for clients that drop them; 0 is off",
    )
    add(
        "--session-admission",
        action=argparse.BooleanOptionalAction,
        help="whether sessions take turns when they outgrow the engine's cache",
    )
    add(
        "--max-session-wait-seconds",
        type=_positive(float),
        metavar="S",
        help="how long a session may wait for its turn before it gets 429",
    )
    add("--prefill-ahead", action="store_true", help="after a final answer, prefill the next turn's history")
    add("--token-cache-mb", type=_not_negative(int), metavar="MIB", help="memory for messages' tokens; 0 is off")


def _tool_flags(add: _Add) -> None:
    several = {"action": "extend", "nargs": "+"}
    add("--mcp-host", dest="mcp_hosts", type=_host, metavar="HOST", help="let mcp tools reach these", **several)
    add("--tool-server", dest="tool_servers", metavar="URL", help="MCP servers with a browser or Python", **several)
    add("--python-sandbox", action="store_true", help="serve code_interpreter here, under bubblewrap")
    add("--max-tool-calls", type=_positive(int), metavar="N", help="the most calls that the server runs for a response")
    add("--tool-output-characters", type=_positive(int), metavar="N", help="a longer result is cut")
    _sandbox_flags(add)


def _sandbox_flags(add: _Add) -> None:
    add("--sandbox-key", metavar="KEY", help="the key between Descant and runtime.sandbox_server")
    add("--tool-seconds", type=_positive(float), metavar="S", help="how long one call may run")
    add("--tool-idle-seconds", type=_positive(float), metavar="S", help="when an idle container or browser expires")
    add("--sandbox-interpreter", metavar="FILE", help="the sandbox's Python, with its packages (default: the server's)")
    add("--sandbox-containers", type=_positive(int), metavar="N", help="past this many, the idlest expires")
    add("--sandbox-memory-mb", type=_positive(int), metavar="MIB", help="a container's memory")
    add("--sandbox-disk-mb", type=_positive(int), metavar="MIB", help="each of a container's three disks, in memory")
    add("--sandbox-processes", type=_positive(int), metavar="N", help="a container's processes and threads")


def _tool_server_urls(values: Sequence[str], notices: list[str]) -> Sequence[str]:
    """SGLang's form is `HOST:PORT,HOST:PORT`, for servers at `/sse`. Its `demo` needs a browser, which is not here."""
    urls = []
    for value in ",".join(values).split(",") if values else ():
        url = value if "://" in value else f"http://{value}/sse"
        try:
            urls.append(_http_url("" if value == "demo" else url))
        except ValueError:
            notices.append(f"--tool-server {value} is ignored: it takes the URL or HOST:PORT of an MCP server")
    return tuple(urls)


def _with_defaults(add_argument: _Add) -> _Add:
    defaults = Settings()

    def add(*flags: str, **options: Any) -> None:
        action = add_argument(*flags, **options)
        if default := getattr(defaults, action.dest):
            action.help += f" (default: {default})"
        if variable := FROM_ENVIRONMENT.get(action.dest):
            action.help += f" [{variable}]"

    return add


def _environment() -> Json:
    given: Json = {}
    for name, variable in FROM_ENVIRONMENT.items():
        value = os.environ.get(variable)
        # An empty variable counts as unset, except that an empty key must not leave the server open.
        if value is None or (not value and name not in ("api_keys", "admin_api_key")):
            continue
        given[name] = [key.strip() for key in value.split(",")] if name.endswith("keys") else value.strip()
    return given


def _flags_in_config(file: Path, parser: argparse.ArgumentParser) -> list[str]:
    try:
        return flags_in_config(file, parser._option_string_actions, _PROTECTIONS)
    except StartupError as fault:
        parser.error(f"--config: {fault}")


def _abbreviation(engine_flags: Sequence[str], parser: argparse.ArgumentParser) -> str | None:
    """SGLang would take `--api KEY` for its own `--api-key`, and the server would run with no key."""
    for flag in (word.partition("=")[0] for word in engine_flags if word.startswith("--")):
        if meant := [own for own in parser._option_string_actions if own.startswith(flag)]:
            return f"{flag}: write Descant's flags in full ({', '.join(meant)})"
    return None


def _problem(settings: Settings) -> str | None:
    if settings.engine_url:
        if settings.engine_flags:
            return f"unrecognized arguments: {' '.join(settings.engine_flags)} (with --engine-url none go to SGLang)"
        if urlsplit(settings.engine_url).path.rstrip("/").endswith("/v1"):
            return "--engine-url: leave out the /v1, since Descant uses SGLang's own API at the server's root"
        if not settings.model_path:
            return "--engine-url needs --model-path, for the model's tokenizer and config"
    elif not find_spec("sglang"):
        return (
            "SGLang is not installed, so --engine-url has to name a running SGLang server. To run the engine here, "
            "install Descant whole, with `pip install --constraint constraints.txt .`, or use the full image"
        )
    if not all(key.strip() for key in settings.api_keys):
        return "--api-key: an API key is empty"
    for name in sorted(_PROTECTIONS):
        if getattr(settings, name) == "":
            return f"--{name.replace('_', '-')} is empty; give it a value, or leave it out"
    if not all(isinstance(value, int | float) for value in settings.preferred_sampling_params.values()):
        return "--preferred-sampling-params: each value must be a number or a boolean"
    if any(len(key) < MIN_ENCRYPTION_KEY_LENGTH for key in settings.encryption_keys):
        return f"an encryption key needs {MIN_ENCRYPTION_KEY_LENGTH} characters or more: try `openssl rand -hex 32`"
    if settings.image_folder and not settings.image_folder.is_dir():
        return f"--image-folder: there is no folder {settings.image_folder}"
    if settings.ssl_keyfile and not settings.ssl_certfile:
        return "--ssl-keyfile needs --ssl-certfile"
    return None


def _checked(convert: Callable[[str], Any], holds: Callable[[Any], bool], name: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = convert(text)
        if not holds(value):
            raise ValueError(text)
        return value

    parse.__name__ = name  # argparse says "invalid NAME value".
    return parse


def _positive(kind: type) -> Callable[[str], Any]:
    return _checked(kind, lambda value: 0 < value < 1e9, f"positive {kind.__name__}")


def _not_negative(kind: type) -> Callable[[str], Any]:
    return _checked(kind, lambda value: 0 <= value < 1e9, f"non-negative {kind.__name__}")


def _as_browsers_send_it(origin: str) -> str:
    return origin.lower() if origin.endswith("://") else origin.lower().removesuffix("/")


def _is_origin(text: str) -> bool:
    return bool(re.fullmatch(r"\*|null|[a-z][\w+.-]*://[^/*]*", text))


def _is_http_url(text: str) -> bool:
    url = urlsplit(text)
    return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0


_http_url = _checked(str, _is_http_url, "http(s) URL")
_host = _checked(host_entry, bool, "HOST or HOST:PORT")
_origin = _checked(_as_browsers_send_it, _is_origin, "SCHEME://HOST[:PORT]")
_date = _checked(datetime.date.fromisoformat, bool, "YYYY-MM-DD")
_port = _checked(int, lambda value: 0 <= value < 65536, "port")
_json_object = _checked(orjson.loads, lambda value: isinstance(value, dict), "JSON object")
