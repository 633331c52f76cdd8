"""The programs with which SGLang, FlashInfer and Triton compile CUDA kernels, after the weights have loaded."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from runtime.errors import StartupError
from runtime.telemetry.logs import log


def add_environment_to_path() -> None:
    """Kernel builds run a bare `ninja`, which is beside this Python even when its environment is not activated."""
    folders = os.get_exec_path()
    if sysconfig.get_path("scripts") not in folders:
        os.environ["PATH"] = os.pathsep.join([*folders, sysconfig.get_path("scripts")])


def check_cuda_toolchain(cuda_version: str) -> None:
    """`cuda_version` is the one that torch was built for, such as `13.0`."""
    major = cuda_version.partition(".")[0]
    nvcc = _nvcc()
    missing = []
    if not nvcc.is_file():
        missing.append(f"the CUDA {major} toolkit (there is no {nvcc}; CUDA_HOME names another place)")
    elif (found := _major_version(nvcc)) != major:
        log.warning("%s is for CUDA %s and torch for %s: if a kernel fails to build, install that", nvcc, found, major)
    if not shutil.which(os.environ.get("CXX", "c++")):
        missing.append("a C++ compiler (on Debian and Ubuntu, g++)")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        missing.append(f"Python's headers (on Debian and Ubuntu, python{sysconfig.get_python_version()}-dev)")
    if not shutil.which("ninja"):
        missing.append("ninja")
    if not missing:
        return
    advice = f"SGLang compiles CUDA kernels as it starts. Install {'; '.join(missing)}"
    if not _has_compiled_kernels():
        raise StartupError(advice)
    log.warning("%s. Until then, only the kernels in its cache can run", advice)


def _nvcc() -> Path:
    """Where SGLang and FlashInfer look for it."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(home, "bin", "nvcc")
    return Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")


def _major_version(nvcc: Path) -> str:
    printed = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    release = re.search(r"release (\d+)\.", printed)
    return release[1] if release else "of an unknown version"


def _has_compiled_kernels() -> bool:
    cache = Path(os.environ.get("SGLANG_CACHE_DIR", "~/.cache/sglang")).expanduser()
    return any(cache.rglob("*.so"))
