"""The processes in which a client's schemas and grammars are read and tried.

One *parent* process imports the libraries, and then only forks. Each fork, a *worker*, runs one list of tasks under
limits on CPU time and memory, and exits. So a worker that crashes costs the next one nothing, and leaves it nothing.

The server asks for a worker by sending the parent one end of a new connection. On that connection the worker sends its
process id, receives its tasks, and answers each with the result and the CPU time that it has used so far.
"""

import os
import pickle
import resource
import signal
import socket
import sys
import time
import traceback
from multiprocessing.connection import Connection

import psutil

from runtime import limits


def main() -> None:
    """The parent. It ends when the server does, since its socket then closes."""
    requests = socket.socket(fileno=int(sys.argv[1]))
    load = pickle.load(sys.stdin.buffer)
    load()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the workers.
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with Connection(descriptors[0]) as connection:
            if os.fork() == 0:
                requests.close()
                _work_and_exit(connection)


def _work_and_exit(connection: Connection) -> None:
    try:
        _work(connection)
    except (EOFError, ConnectionError, MemoryError):
        pass
    except Exception as error:  # Its message may quote the request, so that is left out of the log.
        print(f"A grammar's worker failed with {type(error).__name__}:", file=sys.stderr)
        traceback.print_tb(error.__traceback__)
    finally:
        os._exit(0)


def _work(connection: Connection) -> None:
    connection.send(os.getpid())
    tasks, seconds_each = connection.recv()
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    most_bytes = psutil.Process().memory_info().vms + limits.MAX_GRAMMAR_MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The libraries' own messages quote the grammar too.
    for task in tasks:
        signal.setitimer(signal.ITIMER_PROF, seconds_each)  # Its signal ends the process, even inside a library.
        connection.send((task(), time.process_time()))


if __name__ == "__main__":
    main()
