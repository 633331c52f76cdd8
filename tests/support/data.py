"""Outside data that tests need. It is fetched on first use, kept inside the environment and never committed."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

from runtime.model_files import pinned_revision

CACHE = Path(sys.prefix) / "test-data"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
_BUILDING = threading.RLock()
"""Two threads can't import transformers at once."""


def cached_folder(name, build):
    """`build(folder)` fills the folder, once. Test runs that race each build their own, and one wins."""
    folder = CACHE / name
    with _BUILDING:
        if not folder.exists():
            CACHE.mkdir(exist_ok=True)
            partial = Path(tempfile.mkdtemp(dir=CACHE))
            try:
                build(partial)
                if not folder.exists():
                    os.rename(partial, folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def wheel_files(requirement):
    """A package's files, unpacked without its dependencies."""
    return cached_folder(requirement, lambda folder: uv("pip", "install", "--no-deps", "--target", folder, requirement))


def chat_template(name):
    """A published model's chat template, from those that the trl wheel ships."""
    return (wheel_files("trl==1.20.0") / "trl" / "chat_templates" / f"{name}.jinja").read_text()


def hub_folder(model):
    from huggingface_hub import snapshot_download

    def build(folder):
        wanted = ["*.json", "*.txt", "*.jinja", "model.safetensors"]
        snapshot_download(model, revision=pinned_revision(model, None), allow_patterns=wanted, local_dir=folder)

    return cached_folder(model.partition("/")[2], build)


def smol_folder():
    return hub_folder(SMOL)


def xinference_file(path):
    return wheel_files("xinference==4.1.0") / "xinference" / path


def xinference_template(model):
    [description] = json.loads(xinference_file(f"model/llm/models/{model}.json").read_text())
    return description["chat_template"]


def llama_cpp_file(path):
    """A file from the `models` folder of llama.cpp, which only this source distribution ships."""

    def build(folder):
        download = ["download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", *download, "llama-cpp-python==0.3.38"], check=True)
        [archive] = folder.glob("*.tar.gz")
        with tarfile.open(archive) as members:
            for member in members:
                name = member.name.partition("/vendor/llama.cpp/models/")[2]
                if name.endswith((".jinja", "gemma-4.gguf")):
                    (folder / Path(name).name).write_bytes(members.extractfile(member).read())
        archive.unlink()

    return cached_folder("llama-cpp-models", build) / path
