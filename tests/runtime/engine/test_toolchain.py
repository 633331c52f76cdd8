"""What a CUDA host is told before any weights load. The programs here are scripts that the test writes."""

import os
import shutil
import sys
import sysconfig
import warnings
from types import SimpleNamespace

import pytest

from runtime.engine import devices, toolchain
from runtime.errors import StartupError


def program(file, printed=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\necho '{printed}'\n")
    file.chmod(0o755)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """It has all that is needed."""
    program(tmp_path / "cuda/bin/nvcc", "Cuda compilation tools, release 13.0, V13.0.88")
    program(tmp_path / "bin/c++")
    program(tmp_path / "scripts/ninja")
    program(tmp_path / "include/Python.h")
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path / name))
    monkeypatch.delenv("CXX", raising=False)
    for variable, folder in {"PATH": "bin", "CUDA_HOME": "cuda", "SGLANG_CACHE_DIR": "cache"}.items():
        monkeypatch.setenv(variable, str(tmp_path / folder))
    toolchain.add_environment_to_path()
    return tmp_path


def test_the_environments_ninja_is_found_without_activating_it(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    toolchain.add_environment_to_path()
    assert shutil.which("ninja") == os.path.join(os.path.dirname(sys.executable), "ninja")


def test_a_complete_host_hears_nothing(host, caplog):
    toolchain.check_cuda_toolchain("13.0")
    assert not caplog.text


@pytest.mark.parametrize(
    ("file", "advice"),
    [
        ("cuda/bin/nvcc", "CUDA 13 toolkit"),
        ("bin/c++", r"g\+\+"),
        ("include/Python.h", "-dev"),
        ("scripts/ninja", "ninja"),
    ],
)
def test_what_is_missing_is_named(host, file, advice):
    (host / file).unlink()
    with pytest.raises(StartupError, match=f"Install .*{advice}"):
        toolchain.check_cuda_toolchain("13.0")


def test_a_host_that_has_compiled_kernels_starts_with_a_warning(host, caplog):
    (host / "bin/c++").unlink()
    program(host / "cache/jit/kernel.so")
    toolchain.check_cuda_toolchain("13.0")
    assert "Install a C++ compiler" in caplog.text


def test_a_toolkit_of_another_version_gets_a_warning(host, caplog):
    program(host / "cuda/bin/nvcc", "Cuda compilation tools, release 12.8, V12.8.61")
    toolchain.check_cuda_toolchain("13.0")
    assert "is for CUDA 12 and torch for 13" in caplog.text


def test_the_reason_for_falling_back_to_the_cpu_is_logged(monkeypatch, caplog):
    def is_available():
        warnings.warn("CUDA initialization: the driver is too old", stacklevel=1)
        return False

    torch = SimpleNamespace(cuda=SimpleNamespace(is_available=is_available), version=SimpleNamespace(cuda="13.0"))
    monkeypatch.setitem(sys.modules, "torch", torch)
    with warnings.catch_warnings(action="ignore"):
        assert devices.detect_device() == "cpu"
    assert "CUDA 13.0: CUDA initialization: the driver is too old" in caplog.text
