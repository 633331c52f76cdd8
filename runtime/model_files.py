"""Finds and reads a checkpoint's tokenizer and configuration, never its weights."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from parsers.conversation import Json
from parsers.errors import UnsupportedModelError
from parsers.format import ModelFiles
from parsers.tokens.tiktoken_model import kimi_tokenizer_json
from parsers.tokens.vocabulary import DEFAULT_CACHE_BYTES, Vocabulary

_WANTED = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "tiktoken.model",
    "chat_template.*",
]


def read_model_files(
    model_path: str,
    tokenizer_path: str | None = None,
    revision: str | None = None,
    chat_template: Path | None = None,
    cache_bytes: int = DEFAULT_CACHE_BYTES,
) -> ModelFiles:
    model_folder = _folder(model_path, revision, "config.json")
    folder = _folder(tokenizer_path, revision, "tokenizer_config.json") if tokenizer_path else model_folder
    tokenizer_config = read_json(folder / "tokenizer_config.json")
    return ModelFiles(
        name=model_path,
        vocabulary=Vocabulary(tokenizer_json(folder, tokenizer_path or model_path), cache_bytes),
        config=read_json(model_folder / "config.json"),
        generation_config=read_json(model_folder / "generation_config.json"),
        tokenizer_config=tokenizer_config,
        chat_template=chat_template.read_text("utf-8") if chat_template else _chat_template(folder, tokenizer_config),
    )


def small_files_folder(path: str, revision: str | None) -> Path:
    """Where a checkpoint's tokenizer and configuration are, once they have been fetched if need be."""
    if (local := Path(path).expanduser()).is_dir():
        return local
    with _hub(path) as hub, hub.utils.disable_progress_bars():
        # Given a commit, it would ask the hub for the list of files even when it is offline.
        options = {"revision": revision, "allow_patterns": _WANTED, "local_files_only": hub.is_offline_mode()}
        return Path(hub.snapshot_download(path, **options))


def tokenizer_json(folder: Path, name: str) -> bytes:
    if (folder / "tokenizer.json").exists():
        return (folder / "tokenizer.json").read_bytes()
    if (folder / "tiktoken.model").exists():
        return kimi_tokenizer_json(
            (folder / "tiktoken.model").read_bytes(), read_json(folder / "tokenizer_config.json")
        )
    raise UnsupportedModelError(f"{name} has no tokenizer.json")


def pinned_revision(model_path: str, revision: str | None) -> str | None:
    """The commit that a hub model's revision names now, so that its tokenizer and its weights come from one."""
    if (local := Path(model_path).expanduser()).is_dir():
        _check_not_gguf(local, "config.json")
        return revision
    with _hub(model_path) as hub:
        return Path(hub.hf_hub_download(model_path, "config.json", revision=revision)).parent.name


def _folder(path: str, revision: str | None, required_file: str) -> Path:
    if (local := Path(path).expanduser()).is_dir():
        _check_not_gguf(local, required_file)
        return local
    with _hub(path) as hub:
        commit = Path(hub.hf_hub_download(path, required_file, revision=revision)).parent.name
    return small_files_folder(path, commit)


@contextlib.contextmanager
def _hub(path: str) -> Iterator[Any]:
    _check_could_be_on_hub(path)
    import huggingface_hub.utils

    try:
        yield huggingface_hub
    except (OSError, ValueError) as error:
        raise UnsupportedModelError(f"{path} is no folder, and Hugging Face did not supply it: {error}") from error


def _check_could_be_on_hub(path: str) -> None:
    """For a path that is no folder. The hub would only say that it is not a valid name."""
    if path.lower().endswith(".gguf"):
        raise _gguf_error(path)
    if Path(path).expanduser().is_file():
        raise UnsupportedModelError(f"{path} is a file; give the folder that holds the model")
    if path.startswith(("/", ".", "~")) or path.count("/") > 1:
        raise UnsupportedModelError(f"there is no folder {path}")


def _check_not_gguf(folder: Path, required_file: str) -> None:
    if not (folder / required_file).exists() and any(folder.glob("*.gguf")):
        raise _gguf_error(str(folder))


def _gguf_error(path: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"{path} is in GGUF, which Descant doesn't read; give the original checkpoint")


def read_json(file: Path) -> Json:
    return dict(orjson.loads(file.read_bytes())) if file.exists() else {}


def _chat_template(folder: Path, tokenizer_config: Json) -> str | None:
    if (file := folder / "chat_template.jinja").exists():
        return file.read_text("utf-8")
    template = read_json(folder / "chat_template.json").get("chat_template") or tokenizer_config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    return template
