"""What the model's code can see and do: bubblewrap's command line and its filter of system calls.

The sandbox has namespaces of its own, so no network and no sight of other processes. Its files are the system's
programs and libraries and one Python with its packages, all read-only, and three small disks in memory. There is no
/proc, which a container's runtime would not let it mount.

An ordinary user gets all this through a user namespace. Root doesn't use one, because the kernel exempts root from the
limit on processes even there. Instead each sandbox becomes a user of its own, who owns nothing.
"""

import errno
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import orjson

from runtime.errors import StartupError
from runtime.settings import Settings

WORKING_FOLDER = "/mnt/data"
DISKS = (WORKING_FOLDER, "/tmp", "/dev/shm")

_KERNEL = Path(__file__).with_name("kernel.py")
_SYSTEM_PATHS = "/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share/zoneinfo"
_LINKER_PATHS = "/etc/alternatives", "/etc/ld.so.cache"
_DESCRIBE_PYTHON = """
import json, os, site, sys
print(json.dumps([os.path.realpath(sys.executable), os.path.realpath(sys.base_prefix), site.getsitepackages()]))
"""
_UNUSED_USER_IDS = range(1 << 30, (1 << 30) + (1 << 29))
_MAX_OPEN_FILES = 256
_DENIED_CALLS = (
    # They hold memory that no limit counts.
    *("memfd_create", "memfd_secret", "shmget", "msgget", "semget", "mq_open", "mount", "fsopen"),
    # They reach the server's keyring, or bubblewrap's own process.
    *("add_key", "keyctl", "request_key", "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd"),
    # They open up parts of the kernel that no computation needs.
    *("unshare", "setns", "bpf", "perf_event_open", "userfaultfd", "io_uring_setup"),
)
_CLONE_NEWUSER = 0x10000000


@dataclass(frozen=True)
class _Python:
    executable: str
    prefix: str
    package_folders: list[str]


class Jail:
    def __init__(self, settings: Settings) -> None:
        """Blocks for a moment. Raises `StartupError` if something that it needs is missing."""
        bubblewrap = shutil.which("bwrap")
        if not bubblewrap:
            raise StartupError("the Python sandbox needs bubblewrap, and there is no bwrap on PATH")
        self._settings = settings
        self._bubblewrap = bubblewrap
        self._python = _describe_python(settings.sandbox_interpreter or sys.executable)
        self._call_filter = _call_filter()
        self._kernel_source = _KERNEL.read_text()

    def start_kernel(self, channel: socket.socket) -> subprocess.Popen[bytes]:
        """The kernel's input and both its outputs are `channel`. It dies with the thread that calls this."""
        as_root = os.geteuid() == 0
        with _file_with(self._call_filter) as call_filter:
            command = [self._bubblewrap, "--die-with-parent", "--new-session", "--seccomp", str(call_filter.fileno())]
            command += _namespaces(as_root) + self._files() + self._variables()
            command += [self._python.executable, "-s", "-u", "-c", self._kernel_source, self._limits(as_root)]
            descriptor = channel.fileno()
            return subprocess.Popen(
                command,
                stdin=descriptor,
                stdout=descriptor,
                stderr=descriptor,
                pass_fds=[call_filter.fileno()],
                env={},
                start_new_session=True,
            )

    def _files(self) -> list[str]:
        options = ["--dev", "/dev"]
        for disk in DISKS:
            options += ["--perms", "1777", "--size", str(self._settings.sandbox_disk_mb << 20), "--tmpfs", disk]
        python = self._python
        python_paths = python.executable, f"{python.prefix}/lib", f"{python.prefix}/lib64", *python.package_folders
        for path in dict.fromkeys([*_SYSTEM_PATHS, *_LINKER_PATHS, *python_paths]):
            if os.path.exists(path):
                # Left to itself, bubblewrap makes parent folders that only their owner can enter.
                options += ["--perms", "0755", "--dir", os.path.dirname(path), "--ro-bind", path, path]
        return [*options, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKING_FOLDER]

    def _variables(self) -> list[str]:
        variables = {
            "PATH": f"{os.path.dirname(self._python.executable)}:/usr/bin:/bin",
            "HOME": "/tmp",
            "LANG": "C.UTF-8",
            "LD_LIBRARY_PATH": f"{self._python.prefix}/lib",
            "PYTHONPATH": ":".join(self._python.package_folders),
            "PYTHONIOENCODING": "utf-8:backslashreplace",
            # A thread for each of the host's cores would use up the limits on processes and address space.
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "MALLOC_ARENA_MAX": "2",
        }
        return [word for name, value in variables.items() for word in ("--setenv", name, value)]

    def _limits(self, as_root: bool) -> str:
        settings = self._settings
        resources = {
            "RLIMIT_AS": settings.sandbox_memory_mb << 20,
            "RLIMIT_NPROC": settings.sandbox_processes,
            "RLIMIT_NOFILE": _MAX_OPEN_FILES,
            "RLIMIT_CORE": 0,
        }
        user = secrets.choice(_UNUSED_USER_IDS) if as_root else None
        return orjson.dumps({"user": user, "resources": resources, "seconds": settings.tool_seconds}).decode()


def _namespaces(as_root: bool) -> list[str]:
    options = ["--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try"]
    options += ["--hostname", "sandbox", "--cap-drop", "ALL"]
    if as_root:  # The kernel loses these two as it changes its user.
        return [*options, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    return [*options, "--unshare-user"]


def _describe_python(interpreter: str) -> _Python:
    try:
        described = subprocess.run([interpreter, "-I", "-c", _DESCRIBE_PYTHON], capture_output=True, check=True)
        executable, prefix, package_folders = orjson.loads(described.stdout)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise StartupError(f"--sandbox-interpreter: {interpreter} does not run as Python: {error}") from None
    return _Python(executable, prefix, [folder for folder in package_folders if os.path.isdir(folder)])


def _call_filter() -> bytes:
    try:
        import pyseccomp
    except RuntimeError:
        raise StartupError("the Python sandbox needs the system's libseccomp, which was not found") from None

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    refuse = pyseccomp.ERRNO(errno.EPERM)
    for name in _DENIED_CALLS:
        rules.add_rule(refuse, name)
    rules.add_rule(refuse, "clone", pyseccomp.Arg(0, pyseccomp.MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER))
    # A filter can't read the flags of clone3. Told that there is no such call, libc uses clone.
    rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "clone3")
    # No network namespace holds in the sockets that lead from a virtual machine to its host.
    rules.add_rule(refuse, "socket", pyseccomp.Arg(0, pyseccomp.MASKED_EQ, 0xFFFFFFFF, socket.AF_VSOCK))
    with tempfile.TemporaryFile() as exported:
        rules.export_bpf(exported)
        exported.seek(0)
        return exported.read()


def _file_with(content: bytes) -> IO[bytes]:
    file = os.fdopen(os.memfd_create("seccomp"), "w+b")
    file.write(content)
    file.seek(0)
    return file
