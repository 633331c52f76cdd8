import contextlib
import ctypes
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collecting_afterwards() -> Iterator[None]:
    """For importing SGLang and loading a tokenizer, which make millions of objects that last.

    Python's garbage collector would walk those again and again, which takes a fifth of the time. And glibc would keep
    the hundreds of megabytes that reading a vocabulary takes and frees.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()
        ctypes.CDLL(None).malloc_trim(0)
