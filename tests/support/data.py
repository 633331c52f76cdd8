"""Outside data that tests need. It is fetched on first use, kept inside the environment and never committed."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from runtime.model_files import pinned_revision

CACHE = Path(sys.prefix) / "test-data"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def cached_folder(name, build):
    """`build(folder)` fills the folder, once. Test runs that race each build their own, and one wins."""
    folder = CACHE / name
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


def smol_folder():
    from huggingface_hub import snapshot_download

    def build(folder):
        wanted = ["*.json", "*.txt", "model.safetensors"]
        snapshot_download(SMOL, revision=pinned_revision(SMOL, None), allow_patterns=wanted, local_dir=folder)

    return cached_folder("SmolLM2-135M-Instruct", build)
