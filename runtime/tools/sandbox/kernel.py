"""The program inside the sandbox. It is passed as `python -c`, so it may import only the standard library.

It takes its limits as an argument and binds itself to them before it reads any code. Then each line of standard input
is a cell, which runs as in a notebook. What the cell prints goes to standard output, followed by the cell's end mark.
Nothing here is trusted: a cell can change all of it, and the server checks time, memory and output from outside.
"""

import ast
import contextlib
import json
import linecache
import os
import resource
import signal
import sys
import traceback
import types
from typing import Any


class CellTimeout(BaseException):
    """Not an `Exception`, which the cell's own handlers would catch."""


def confine(limits: dict[str, Any]) -> None:
    if user := limits["user"]:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    for name, value in limits["resources"].items():
        resource.setrlimit(getattr(resource, name), (value, value))
    os.nice(19)


def execute(code: str, filename: str, variables: dict[str, Any]) -> None:
    """Prints the value of a last expression."""
    linecache.cache[filename] = (len(code), None, code.splitlines(keepends=True), filename)
    module = compile(code, filename, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(module, ast.Module)
    last = module.body[-1] if module.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(module, filename, "exec"), variables)
        return
    module.body.pop()
    exec(compile(module, filename, "exec"), variables)
    sys.displayhook(eval(compile(ast.Expression(last.value), filename, "eval"), variables))


def run_cell(code: str, filename: str, variables: dict[str, Any], seconds: float) -> None:
    def time_out(*_: object) -> None:
        raise CellTimeout(f"the code was interrupted after {seconds:g} seconds")

    signal.signal(signal.SIGALRM, time_out)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            execute(code, filename, variables)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except BaseException as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if frame.filename != "<string>"]  # Those are this file's.
        print("".join(report.format()), end="", file=sys.__stderr__)


def main() -> None:
    limits = json.loads(sys.argv.pop())
    confine(limits)
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    notebook = sys.modules["__main__"] = types.ModuleType("__main__")  # So that pickle finds a cell's functions.
    kernel_pid = os.getpid()
    for number, line in enumerate(requests):
        cell = json.loads(line)
        run_cell(cell["code"], f"<cell {number}>", vars(notebook), limits["seconds"])
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        if os.getpid() != kernel_pid:  # The cell forked, and this is the child.
            os._exit(0)
        os.write(replies, cell["end_mark"].encode())


if __name__ == "__main__":
    main()
